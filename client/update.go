package client

import (
	"context"
	"errors"
	"fmt"
	"time"

	"trestle/proto/wait"
)

// MaxUpdateTries is how often an update tries before it gives up with [ErrETagMismatch], and [Client.RunTransaction] with [ErrConflict].
const MaxUpdateTries = 100

// conflictBackoff spaces the tries of a read and then a write, when other writes come between.
var conflictBackoff = wait.Backoff{First: 2 * time.Millisecond, Longest: 250 * time.Millisecond, Jitter: 1}

// Update reads an entity, lets change alter it, and writes it back unless another write came between.
// If one did, it starts again, so change may run several times. An error from change ends it with nothing written.
// It returns the entity as it wrote it. A write whose outcome is unknown is never repeated.
func (t *Table) Update(ctx context.Context, partitionKey, rowKey string, change func(*Entity) error) (Entity, error) {
	return t.update(ctx, partitionKey, rowKey, false, change)
}

// InsertOrUpdate is [Table.Update], but if the entity is missing it starts from one with the keys and no ETag.
func (t *Table) InsertOrUpdate(ctx context.Context, partitionKey, rowKey string, change func(*Entity) error) (Entity, error) {
	return t.update(ctx, partitionKey, rowKey, true, change)
}

func (t *Table) update(ctx context.Context, partitionKey, rowKey string, mayInsert bool, change func(*Entity) error) (Entity, error) {
	backoff := conflictBackoff
	for tries := 1; ; tries++ {
		e, err := t.Get(ctx, partitionKey, rowKey)
		if mayInsert && errors.Is(err, ErrEntityNotFound) {
			e = Entity{PartitionKey: partitionKey, RowKey: rowKey}
		} else if err != nil {
			return Entity{}, err
		}
		read := e.ETag
		if err := change(&e); err != nil {
			return Entity{}, err
		}
		if e.PartitionKey != partitionKey || e.RowKey != rowKey {
			return Entity{}, invalid("InvalidInput", "An update cannot change the keys of %s.", nameEntity(partitionKey, rowKey))
		}

		operation := Replace(e, read)
		if read == "" {
			operation = Insert(e)
		}
		written, err := t.Batch(ctx, operation)
		switch {
		case err == nil:
			e.Timestamp, e.ETag = written.Timestamp, written.ETag
			return e, nil
		case !isOtherVersion(err):
			return Entity{}, err
		case tries == MaxUpdateTries:
			return Entity{}, fmt.Errorf("%w: %s changed during each of %d tries", ErrETagMismatch, nameEntity(partitionKey, rowKey), tries)
		}
		if !backoff.Pause(ctx) {
			return Entity{}, ctx.Err()
		}
	}
}

// isOtherVersion reports whether a write failed because its entity was not the version that it named, or not absent.
func isOtherVersion(err error) bool {
	return errors.Is(err, ErrETagMismatch) || errors.Is(err, ErrEntityExists) || errors.Is(err, ErrEntityNotFound)
}
