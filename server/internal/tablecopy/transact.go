package tablecopy

import (
	"errors"
	"iter"
	"slices"

	"trestle/client"
	stored "trestle/proto/entity"
	"trestle/server/internal/odata"
	"trestle/server/internal/sdkvalue"
)

// A writer's changes are all over a table, and a batch holds only one partition's. So a mirror sends them to Trestle in
// transactions, which cost a small part of a request for each. If one fails, REST makes the same writes, and explains any refusal.

// batches joins those of several partitions, if the target takes transactions.
func (m *mirror) batches(entities []entity) iter.Seq2[[]entity, int] {
	if m.job.trestles.clients[targetSide] == nil || m.restOnly.Load() {
		return batches(entities)
	}
	return func(yield func([]entity, int) bool) {
		count, bytes := 0, 0
		// The batches are the sorted entities, in order.
		rest := entities
		for batch, size := range batches(entities) {
			if count > 0 && (count+len(batch) > client.MaxTransactionOperations || bytes+size > maxBatchBytes) {
				if !yield(rest[:count], bytes) {
					return
				}
				rest, count, bytes = rest[count:], 0, 0
			}
			count, bytes = count+len(batch), bytes+size
		}
		if count > 0 {
			yield(rest, bytes)
		}
	}
}

// transact reports whether it has made a batch's writes, and returns their ETags unless they are deletes.
func (m *mirror) transact(batch []entity) (etags []string, done bool) {
	if batch[0].key.Partition == batch[len(batch)-1].key.Partition || m.restOnly.Load() {
		return nil, false
	}
	operations := make([]client.Operation, len(batch))
	for i, e := range batch {
		operation, err := e.operation()
		if err != nil {
			return nil, false
		}
		operations[i] = operation.In(m.table.target)
	}
	result, err := m.job.trestles.clients[targetSide].Transact(m.writing, operations...)
	if err != nil && !errors.Is(err, client.ErrEntityNotFound) {
		m.restOnly.Store(true)
	}
	if err != nil || batch[0].action == drop {
		return nil, err == nil
	}
	return slices.Repeat([]string{string(result.ETag)}, len(batch)), true
}

// operation reads the entity's JSON as the target's REST would.
func (e entity) operation() (client.Operation, error) {
	if e.action == drop {
		return client.Delete(e.key.Partition, e.key.Row, client.AnyETag), nil
	}
	decoded, err := odata.DecodeEntity(e.body, func(rule stored.Rules) (bool, error) {
		if rule.IgnoreCase {
			return false, errors.New("its meaning depends on the table")
		}
		// A table without extended types refuses them itself.
		return true, nil
	})
	return client.InsertOrReplace(sdkvalue.Entity(&decoded)), err
}
