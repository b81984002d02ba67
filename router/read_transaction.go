package router

import (
	"cmp"
	"context"
	"sync"

	"golang.org/x/sync/errgroup"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
)

// maxParallelValues bounds the memory that a read transaction takes before it finds that it is over its limit.
const maxParallelValues = 16

// TableKey names an entity of an account.
type TableKey struct {
	Table string
	Key
}

// ReadTransaction returns entities as they were at one moment during the call, with nil for each that was missing.
func (r *Router) ReadTransaction(ctx context.Context, account string, wanted []TableKey) ([]*entity.Entity, error) {
	var t Transaction
	for _, key := range wanted {
		read := entity.Op{Kind: entity.Check, Entity: entity.Entity{PartitionKey: key.PartitionKey, RowKey: key.RowKey}, Returns: entity.ReturnsOld}
		t.Tables, t.Ops = append(t.Tables, key.Table), append(t.Ops, read)
	}
	done, err := r.Transact(ctx, account, t)
	if errcode.Is(err, errcode.OperationTimedOut) {
		err = errcode.New(errcode.ServerBusy, "The entities could not be read in time. Try again later.")
	}
	return done.Entities, err
}

// readTwice is a read transaction's first attempt, which takes no lock and adds nothing to a log. If no entity has changed
// between two rounds of gets, they were all as they are at a moment between the two. Otherwise it is a conflict.
func (tx *transaction) readTwice(ctx context.Context) (*clusterpb.Outcome, error) {
	var before []*clusterpb.CallResponse
	var err error
	if len(tx.steps) > 1 {
		if before, err = tx.getAll(ctx, []string{entity.RowKey}, len(tx.steps)); err != nil {
			return nil, err
		}
	}
	after, err := tx.getAll(ctx, nil, maxParallelValues)
	if err != nil {
		return nil, err
	}
	outcome := &clusterpb.Outcome{Returned: make([][]byte, len(tx.steps))}
	for i, s := range tx.steps {
		if isDropped(after[i]) {
			return &clusterpb.Outcome{Conflict: true, RefusedTable: s.layout.Id}, nil
		}
		outcome.Returned[s.place], outcome.Conflict = after[i].GetGet().GetValue(), outcome.Conflict || before != nil && !isUnchanged(before[i], after[i])
	}
	return outcome, nil
}

func (tx *transaction) getAll(ctx context.Context, selected []string, atOnce int) ([]*clusterpb.CallResponse, error) {
	found := make([]*clusterpb.CallResponse, len(tx.steps))
	var mu sync.Mutex
	size := 0
	getting, ctx := errgroup.WithContext(ctx)
	getting.SetLimit(atOnce)
	for i, s := range tx.steps {
		getting.Go(func() error {
			get := &clusterpb.GetRequest{TableId: s.layout.Id, Key: s.Key, Select: selected, IgnoreCase: s.layout.IgnoreCase, Epoch: s.layout.Epoch}
			resp, err := tx.router.ranges.SendToKey(ctx, s.Key, getRequest(get))
			mu.Lock()
			defer mu.Unlock()
			if size += len(resp.GetGet().GetValue()); size > entity.MaxReturnedBytes {
				return entity.ErrReturnsTooMuch
			}
			if err = cmp.Or(err, keepGathered(ctx, size)); err == nil {
				found[i] = resp
			}
			return err
		})
	}
	return found, getting.Wait()
}

// isUnchanged goes by Timestamps. An entity that is missing twice may have come and gone, unless its range has applied nothing meanwhile.
func isUnchanged(before, after *clusterpb.CallResponse) bool {
	was, is := entity.Row{Value: before.GetGet().GetValue()}, entity.Row{Value: after.GetGet().GetValue()}
	if len(was.Value) == 0 || len(is.Value) == 0 {
		return len(was.Value) == len(is.Value) && before.Range.GetId() == after.Range.GetId() && before.Index == after.Index
	}
	return was.Timestamp() == is.Timestamp()
}
