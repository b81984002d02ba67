package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"trestle/proto/tablepb"
)

// RunTransaction lets run read entities and queue operations. It then applies those as one transaction, provided that
// nothing that was read has changed. If something has, it starts again, so run may be called several times and should have
// no other effects. After [MaxUpdateTries] it fails with [ErrConflict].
//
// An error from run, or the failure of one of its own conditions, ends it with nothing written. Separate reads may show
// run a state that never existed, but whatever comes of that, even an error or a panic, is dropped, and it starts again.
// The result has the operations in the order in which they were queued, and is zero if there were none.
func (c *Client) RunTransaction(ctx context.Context, run func(*Tx) error) (Result, error) {
	backoff := conflictBackoff
	for tries := 1; ; tries++ {
		tx := &Tx{ctx: ctx, client: c, seen: map[TableKey]*Entity{}}
		result, err := tx.try(run)
		switch {
		case tx.changed == nil:
			return result, err
		case tries == MaxUpdateTries:
			return Result{}, fmt.Errorf("%w in each of %d tries; in the last, %v did", ErrConflict, tries, tx.changed)
		case !backoff.Pause(ctx):
			return Result{}, ctx.Err()
		}
	}
}

// Tx is one try of [Client.RunTransaction]. It may read and write [MaxTransactionOperations] entities in all.
// It is not safe for concurrent use.
type Tx struct {
	ctx    context.Context
	client *Client

	// read has the keys in the order of their reading. seen has their entities, or nil, by canonical key.
	read []TableKey
	seen map[TableKey]*Entity
	// moments counts the calls that read them.
	moments    int
	operations []Operation
	// changed is set once an entity is known to be no longer as it was read.
	changed *TableKey
}

// canonical is the same for every spelling of a table's name.
func (k TableKey) canonical() TableKey {
	k.Table = strings.ToLower(k.Table)
	return k
}

// Get returns an entity, or fails with [ErrEntityNotFound]. The transaction then depends on that, even on its absence.
// A second read of an entity gives the same as the first. Queued operations don't show, so their entities can't be read.
func (tx *Tx) Get(table, partitionKey, rowKey string) (Entity, error) {
	key := TableKey{table, partitionKey, rowKey}
	found, err := tx.GetMany(key)
	if err != nil {
		return Entity{}, err
	}
	if found[0] == nil {
		return Entity{}, fmt.Errorf("%w: there is no %v", ErrEntityNotFound, key)
	}
	return *found[0], nil
}

// GetMany is [Tx.Get] for several entities in one call, as in [Client.ReadTransaction]. It gives nil for one that is missing.
func (tx *Tx) GetMany(keys ...TableKey) ([]*Entity, error) {
	var unread []TableKey
	for _, key := range keys {
		same := func(other TableKey) bool { return other.canonical() == key.canonical() }
		if slices.ContainsFunc(tx.operations, func(o Operation) bool { return same(o.Key()) }) {
			return nil, invalid("InvalidInput", "The %v has an operation queued, which a read would not show. Read it first.", key)
		}
		if _, seen := tx.seen[key.canonical()]; !seen && !slices.ContainsFunc(unread, same) {
			unread = append(unread, key)
		}
		if len(tx.read)+len(unread) > MaxTransactionOperations {
			return nil, tooManyEntities()
		}
	}
	if len(unread) > 0 {
		fetched, err := tx.fetch(unread)
		if err != nil {
			return nil, err
		}
		for i, key := range unread {
			tx.seen[key.canonical()] = fetched[i]
		}
		tx.read, tx.moments = append(tx.read, unread...), tx.moments+1
	}
	found := make([]*Entity, len(keys))
	for i, key := range keys {
		if e := tx.seen[key.canonical()]; e != nil {
			found[i] = new(e.clone())
		}
	}
	return found, nil
}

func (tx *Tx) fetch(keys []TableKey) ([]*Entity, error) {
	if len(keys) > 1 {
		return tx.client.ReadTransaction(tx.ctx, keys...)
	}
	e, err := tx.client.Table(keys[0].Table).Get(tx.ctx, keys[0].PartitionKey, keys[0].RowKey)
	if errors.Is(err, ErrEntityNotFound) {
		return []*Entity{nil}, nil
	}
	return []*Entity{&e}, err
}

// Queue adds operations to the transaction, each with [Operation.In], and at most one for an entity.
// They need no ETags: one on an entity that was read is held to the version that was read.
// It copies their entities, so the caller may go on changing those.
func (tx *Tx) Queue(operations ...Operation) {
	for _, o := range operations {
		o.entity = o.entity.clone()
		tx.operations = append(tx.operations, o)
	}
}

func tooManyEntities() *Error {
	return invalid("InvalidInput", "A transaction may read and write at most %d entities in all.", MaxTransactionOperations)
}

// try sets tx.changed if its results are to be dropped.
func (tx *Tx) try(run func(*Tx) error) (result Result, err error) {
	returned := false
	defer func() {
		if !returned && tx.moments > 1 && tx.validate() != nil && tx.changed != nil {
			_ = recover()
		}
	}()
	err = run(tx)
	returned = true

	suspect := tx.moments > 1
	if err == nil && len(tx.operations) > 0 {
		if result, err = tx.commit(); err == nil || tx.changed != nil {
			return result, err
		}
		// Only one failure is reported, and it may be of an operation that was made from a stale read.
		suspect = suspect || tx.moments > 0 && isRangeVerdict(err)
	}
	if suspect && !errors.Is(err, ErrOutcomeUnknown) && !errors.Is(err, ErrUnavailable) {
		err = cmp.Or(tx.validate(), err)
	}
	return result, err
}

// commit puts the checks of what was only read after the caller's operations, which so keep their indexes.
func (tx *Tx) commit() (Result, error) {
	operations, written := slices.Clone(tx.operations), map[TableKey]bool{}
	for i, operation := range tx.operations {
		key := operation.Key().canonical()
		written[key] = true
		if read, seen := tx.seen[key]; seen {
			var err *Error
			if operations[i], err = operation.heldTo(read); err != nil {
				return Result{}, err.at(i, operation.Key())
			}
		}
	}
	for _, key := range tx.read {
		if !written[key.canonical()] {
			operations = append(operations, tx.unchanged(key))
		}
	}
	if len(operations) > MaxTransactionOperations {
		return Result{}, tooManyEntities()
	}
	result, err := tx.client.Transact(tx.ctx, operations...)
	result.Entities = result.Entities[:min(len(result.Entities), len(tx.operations))]
	return result, tx.noteChange(err)
}

// validate fails unless all that was read still holds, at one moment.
func (tx *Tx) validate() error {
	checks := make([]Operation, len(tx.read))
	for i, key := range tx.read {
		checks[i] = tx.unchanged(key)
	}
	_, err := tx.client.transact(tx.ctx, new(tablepb.TransactRequest), checks)
	return tx.noteChange(err)
}

func (tx *Tx) unchanged(key TableKey) Operation {
	check := Check(key.PartitionKey, key.RowKey).In(key.Table)
	if read := tx.seen[key.canonical()]; read != nil {
		return check.IfMatch(read.ETag)
	}
	return check.IfAbsent()
}

// noteChange returns err, which is that of operations that are held to what was read.
func (tx *Tx) noteChange(err error) error {
	if refusal, ok := errors.AsType[*Error](err); ok && refusal.Key != nil && isOtherVersion(err) {
		if _, seen := tx.seen[refusal.Key.canonical()]; seen {
			tx.changed = refusal.Key
		}
	}
	return err
}

// heldTo returns an operation that does the same, but only to the version that was read, or only if that is nil and the
// entity is absent. It fails as the servers would if the operation asks for another.
func (o Operation) heldTo(read *Entity) (Operation, *Error) {
	ifPresent, upserts := kindsIfPresent[o.kind]
	switch {
	case o.mistake != nil:
		return o, asRefusal(o.mistake)
	case read == nil && o.ifMatch != "":
		return o, refused("ResourceNotFound", ErrEntityNotFound, "The specified resource does not exist.")
	case read == nil && upserts:
		o.kind = tablepb.Operation_KIND_INSERT
	case read == nil:
		o.ifAbsent = o.kind == tablepb.Operation_KIND_UPDATE || o.kind == tablepb.Operation_KIND_CHECK
	case o.kind == tablepb.Operation_KIND_INSERT || o.ifAbsent:
		return o, refused("EntityAlreadyExists", ErrEntityExists, "The specified entity already exists.")
	case o.ifMatch != "" && o.ifMatch != AnyETag && o.ifMatch != read.ETag:
		return o, refused("UpdateConditionNotSatisfied", ErrETagMismatch, "The entity has another ETag.")
	default:
		o.kind, o.ifMatch = cmp.Or(ifPresent, o.kind), read.ETag
	}
	return o, nil
}

// kindsIfPresent has what each upsert does to an entity that exists.
var kindsIfPresent = map[tablepb.Operation_Kind]tablepb.Operation_Kind{
	tablepb.Operation_KIND_INSERT_OR_REPLACE: tablepb.Operation_KIND_REPLACE,
	tablepb.Operation_KIND_INSERT_OR_MERGE:   tablepb.Operation_KIND_MERGE,
}

// GetIn is [Tx.Get] for a T.
func (t *Typed[T]) GetIn(tx *Tx, partitionKey, rowKey string) (value T, err error) {
	e, err := tx.Get(t.table.name, partitionKey, rowKey)
	if err != nil {
		return value, err
	}
	return t.decode(e)
}

// PutIn queues what [Typed.Put] does. It reads the entity, unless the transaction already has.
func (t *Typed[T]) PutIn(tx *Tx, value T) error {
	e, err := t.encode(value)
	if err != nil {
		return err
	}
	stored, err := tx.Get(t.table.name, e.PartitionKey, e.RowKey)
	if err == nil || errors.Is(err, ErrEntityNotFound) {
		err = t.overlay(&stored, e)
	}
	if err == nil {
		tx.Queue(InsertOrReplace(stored).In(t.table.name))
	}
	return err
}
