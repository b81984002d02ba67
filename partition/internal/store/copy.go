package store

import (
	"context"
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"trestle/partition/internal/records"
	"trestle/proto/keys"
)

// copyBatchBytes bounds the memory that copying a replica takes.
const copyBatchBytes = 4 << 20

// CopyFrom replaces the keys in a span with those of another store.
func (s *Store) CopyFrom(ctx context.Context, from pebble.Reader, span keys.Span) error {
	if err := s.Write(pebble.NoSync, func(batch *pebble.Batch) error { return records.Clear(batch, span) }); err != nil {
		return err
	}
	batch := s.State.NewBatch()
	err := records.Each(from, span, func(key, value []byte) error {
		if err := batch.Set(key, value, nil); err != nil || batch.Len() < copyBatchBytes {
			return err
		}
		defer batch.Reset()
		return errors.Join(batch.Commit(pebble.NoSync), ctx.Err())
	})
	if err == nil {
		err = batch.Commit(pebble.NoSync)
	}
	return errors.Join(err, batch.Close())
}
