package client

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"trestle/proto/tablepb"
)

// Version is what a write gave to the entities that it wrote.
type Version struct {
	Timestamp time.Time
	ETag      ETag
}

// Insert adds an entity, or fails with [ErrEntityExists].
func (t *Table) Insert(ctx context.Context, e Entity) (Version, error) {
	return t.Batch(ctx, Insert(e))
}

// Replace gives an entity e's properties and no others. It fails with [ErrEntityNotFound] or [ErrETagMismatch]
// unless the entity exists and has the ETag ifMatch, which may be [AnyETag].
func (t *Table) Replace(ctx context.Context, e Entity, ifMatch ETag) (Version, error) {
	return t.Batch(ctx, Replace(e, ifMatch))
}

// Merge sets e's properties on an entity and keeps its others. It has the same conditions as [Table.Replace].
func (t *Table) Merge(ctx context.Context, e Entity, ifMatch ETag) (Version, error) {
	return t.Batch(ctx, Merge(e, ifMatch))
}

// InsertOrReplace stores e, whatever was there.
func (t *Table) InsertOrReplace(ctx context.Context, e Entity) (Version, error) {
	return t.Batch(ctx, InsertOrReplace(e))
}

// InsertOrMerge merges e into the entity with its keys, or inserts it if there is none.
func (t *Table) InsertOrMerge(ctx context.Context, e Entity) (Version, error) {
	return t.Batch(ctx, InsertOrMerge(e))
}

// Delete removes an entity. It has the same conditions as [Table.Replace].
func (t *Table) Delete(ctx context.Context, partitionKey, rowKey string, ifMatch ETag) error {
	_, err := t.Batch(ctx, Delete(partitionKey, rowKey, ifMatch))
	return err
}

// DeletePartition removes all of a partition's entities at one moment. It succeeds if there are none.
func (t *Table) DeletePartition(ctx context.Context, partitionKey string) error {
	if err := cmp.Or(checkText("table name", t.name), checkText("key", partitionKey)); err != nil {
		return err
	}
	request := &tablepb.DeletePartitionRequest{Table: t.name, PartitionKey: partitionKey}
	return t.client.write(ctx, tablepb.TableService_DeletePartition_FullMethodName, request, &tablepb.DeletePartitionResponse{})
}

// Truncate removes all the table's entities at one moment, and keeps its settings and access policies, or fails with
// [ErrTableProtected]. The servers may keep the entities for a while, as a deleted table.
//
// A cluster of version 3 empties one range after another, so after [ErrOutcomeUnknown] some partitions may be left.
func (t *Table) Truncate(ctx context.Context) error {
	_, err := t.TruncateWith(ctx, DeleteOptions{})
	return err
}

// MaxBatchOperations is the most operations that a batch may hold.
const MaxBatchOperations = 100

// Batch applies operations on different entities of one partition: all of them, or none.
// When one is at fault, [Error.Operation] says which.
func (t *Table) Batch(ctx context.Context, operations ...Operation) (Version, error) {
	result, err := t.Apply(ctx, operations...)
	return result.Version, err
}

// Result is what [Table.Apply] and [Client.Transact] give.
type Result struct {
	Version
	// Entities has, for each operation, the entity that it asked for, or nil if it asked for none or that is missing.
	// It is empty if no operation asked.
	Entities []*Entity
}

// Apply is [Table.Batch], and also gives what [Operation.ReturnOld] and [Operation.ReturnNew] ask for.
func (t *Table) Apply(ctx context.Context, operations ...Operation) (Result, error) {
	if err := checkText("table name", t.name); err != nil {
		return Result{}, err
	}
	request := &tablepb.WriteRequest{Table: t.name, Operations: make([]*tablepb.Operation, len(operations))}
	for i, operation := range operations {
		var err *Error
		if request.Operations[i], err = operation.encodeFor(t.name); err != nil {
			err.Operation = i
			return Result{}, err
		}
	}
	var reply writeReply
	if err := t.send(ctx, request, &reply); err != nil {
		if refusal, ok := errors.AsType[*Error](err); ok && blamesOneOf(refusal, len(operations)) {
			refusal.nameMissing(operations[refusal.Operation].In(t.name).Key())
		}
		return Result{}, err
	}
	if !slices.ContainsFunc(request.Operations, returnsEntity) {
		return reply.result(nil)
	}
	entities := make([]*Entity, len(operations))
	for _, returned := range reply.entities {
		if i := slices.IndexFunc(operations, func(o Operation) bool { return o.entity.RowKey == returned.RowKey }); i >= 0 {
			entities[i] = returned
		}
	}
	return reply.result(entities)
}
