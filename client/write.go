package client

import (
	"cmp"
	"context"
	"crypto/rand"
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
	if err := checkText("table name", t.name); err != nil {
		return Version{}, err
	}
	request := &tablepb.WriteRequest{Table: t.name, Operations: make([]*tablepb.Operation, len(operations))}
	for i, operation := range operations {
		var err *Error
		if request.Operations[i], err = operation.encode(); err != nil {
			err.Operation = i
			return Version{}, err
		}
	}
	var reply tablepb.WriteResponse
	if err := t.writeToLeader(ctx, request, &reply); err != nil {
		return Version{}, err
	}
	return Version{Timestamp: reply.Timestamp.AsTime(), ETag: ETag(reply.Etag)}, nil
}

// maxRoutingBytes is the most that routing adds to a request.
const maxRoutingBytes = 256

// writeToLeader gives a write an id if its route is known. It can then go to another node if the leader fails to answer.
func (t *Table) writeToLeader(ctx context.Context, request *tablepb.WriteRequest, reply *tablepb.WriteResponse) error {
	c := t.client
	if len(request.Operations) == 0 || len(request.Operations) > 1 && request.SizeVT() > tablepb.MaxWriteBytes-maxRoutingBytes {
		return c.write(ctx, tablepb.TableService_Write_FullMethodName, request, reply)
	}
	partitionKey := request.Operations[0].Entity.PartitionKey
	var known *route
	if known, request.Routing = t.routeOf(partitionKey); known != nil {
		request.Routing.Index, request.Routing.WriteId = known.index.Load(), make([]byte, tablepb.WriteIDBytes)
		rand.Read(request.Routing.WriteId)
		leader := c.nodes.leader(known)
		err := c.invoke(ctx, &call{
			method: tablepb.TableService_Write_FullMethodName, request: request, reply: reply, writes: true,
			first: leader, leads: leader != nil, identity: request.Routing,
		})
		if err != nil {
			return err
		}
		if !reply.Misrouted {
			known.index.Store(reply.Index)
			c.routes.learn(t.name, partitionKey, reply.Route)
			return nil
		}
		c.routes.forget(t.name, partitionKey, known)
		request.Routing = new(tablepb.Routing)
	}
	err := c.write(ctx, tablepb.TableService_Write_FullMethodName, request, reply)
	if err == nil {
		c.routes.learn(t.name, partitionKey, reply.Route)
	}
	return err
}

// Operation is one write within a batch.
type Operation struct {
	kind    tablepb.Operation_Kind
	entity  Entity
	ifMatch ETag
}

// Insert is [Table.Insert] for a batch.
func Insert(e Entity) Operation { return Operation{tablepb.Operation_KIND_INSERT, e, ""} }

// Replace is [Table.Replace] for a batch.
func Replace(e Entity, ifMatch ETag) Operation {
	return Operation{tablepb.Operation_KIND_REPLACE, e, ifMatch}
}

// Merge is [Table.Merge] for a batch.
func Merge(e Entity, ifMatch ETag) Operation {
	return Operation{tablepb.Operation_KIND_MERGE, e, ifMatch}
}

// InsertOrReplace is [Table.InsertOrReplace] for a batch.
func InsertOrReplace(e Entity) Operation {
	return Operation{tablepb.Operation_KIND_INSERT_OR_REPLACE, e, ""}
}

// InsertOrMerge is [Table.InsertOrMerge] for a batch.
func InsertOrMerge(e Entity) Operation {
	return Operation{tablepb.Operation_KIND_INSERT_OR_MERGE, e, ""}
}

// Delete is [Table.Delete] for a batch.
func Delete(partitionKey, rowKey string, ifMatch ETag) Operation {
	return Operation{tablepb.Operation_KIND_DELETE, Entity{PartitionKey: partitionKey, RowKey: rowKey}, ifMatch}
}

func (o Operation) encode() (*tablepb.Operation, *Error) {
	if err := checkText("ETag", string(o.ifMatch)); err != nil {
		return nil, err
	}
	encoded, err := encodeEntity(o.entity)
	if err != nil {
		return nil, err
	}
	return &tablepb.Operation{Kind: o.kind, Entity: encoded, IfMatch: string(o.ifMatch)}, nil
}
