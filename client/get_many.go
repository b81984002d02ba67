package client

import (
	"cmp"
	"context"
	"errors"
	"time"

	"trestle/proto/tablepb"
)

// Key names an entity.
type Key struct{ PartitionKey, RowKey string }

// maxKeyBytesPerCall leaves room in a request for all but the keys.
const maxKeyBytesPerCall = 3 << 20

// GetMany returns those of the entities that exist, from any partitions, in one call for each 1,000 keys.
// If any properties are named, it returns only those. Each is as [Table.Get] would give it, but they are not one snapshot.
func (t *Table) GetMany(ctx context.Context, keys []Key, properties ...string) (map[Key]Entity, error) {
	return t.GetManyAsOf(ctx, time.Time{}, keys, properties...)
}

// GetManyAsOf is [Table.GetMany] for the entities as they were at a time, which is one snapshot. See [Query.AsOf].
func (t *Table) GetManyAsOf(ctx context.Context, at time.Time, keys []Key, properties ...string) (map[Key]Entity, error) {
	if err := t.checkNames(properties); err != nil {
		return nil, err
	}
	found := make(map[Key]Entity, len(keys))
	request := &tablepb.GetEntitiesRequest{Table: t.name, Select: properties, AsOf: timestampOf(at)}
	size := 0
	for i, key := range keys {
		if err := checkText("key", key.PartitionKey, key.RowKey); err != nil {
			return nil, err
		}
		request.Keys = append(request.Keys, &tablepb.GetEntitiesRequest_Key{PartitionKey: key.PartitionKey, RowKey: key.RowKey})
		if size += len(key.PartitionKey) + len(key.RowKey); len(request.Keys) < MaxPageSize && size < maxKeyBytesPerCall && i < len(keys)-1 {
			continue
		}
		if err := t.getEntities(ctx, request, found); err != nil {
			if refusal, ok := errors.AsType[*Error](err); ok && refusal.Operation != NoOperation {
				refusal.Operation += i + 1 - len(request.Keys)
			}
			return nil, err
		}
		request.Keys, size = nil, 0
	}
	return found, nil
}

func (t *Table) getEntities(ctx context.Context, request *tablepb.GetEntitiesRequest, found map[Key]Entity) error {
	for e, err := range follow("", func(token string) ([]Entity, string, error) {
		request.PageToken = token
		var reply entityReply
		err := t.client.read(ctx, tablepb.TableService_GetEntities_FullMethodName, request, &reply)
		return reply.Entities, reply.Next, cmp.Or(explainOldNode(err), reply.unreadable)
	}) {
		if err != nil {
			return err
		}
		found[Key{e.PartitionKey, e.RowKey}] = e
	}
	return nil
}

// GetMany is [Table.GetMany] for a T.
func (t *Typed[T]) GetMany(ctx context.Context, keys []Key) (map[Key]T, error) {
	entities, err := t.table.GetMany(ctx, keys)
	if err != nil {
		return nil, err
	}
	values := make(map[Key]T, len(entities))
	for key, e := range entities {
		if values[key], err = t.decode(e); err != nil {
			return nil, err
		}
	}
	return values, nil
}
