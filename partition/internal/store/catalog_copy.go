package store

import (
	"context"
	"errors"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"trestle/partition/internal/records"
	"trestle/proto/clusterpb"
	"trestle/proto/keys"
	"trestle/proto/wait"
)

const (
	catalogCopyInterval = time.Second
	// After copying the catalog, the node rests this many times as long as that took.
	catalogCopyRest = 100
)

// keepCatalogCopy keeps a second copy of the node's replica of the catalog in the logs' store, under the same keys, which
// no log has. Only a recovery reads it. The catalog is a few blocks among the entities' thousands, but without
// it none of them can be read.
func (s *Store) keepCatalogCopy(ctx context.Context) {
	copied := ^uint64(0)
	for pause := time.Duration(0); wait.Pause(ctx, pause); {
		began, state := time.Now(), new(clusterpb.RangeState)
		_, err := records.Get(s.State, keys.State(keys.CatalogID), state)
		if s.Must(err); state.Revision != copied {
			s.Must(s.copyCatalog())
			copied = state.Revision
		}
		pause = max(catalogCopyInterval, catalogCopyRest*time.Since(began))
	}
}

func (s *Store) copyCatalog() error {
	span, batch := keys.RangeRecords(keys.CatalogID), s.Log.NewIndexedBatch()
	err := errors.Join(records.Clear(batch, span), records.Each(s.State, span, func(key, value []byte) error { return batch.Set(key, value, nil) }))
	if err == nil && !batch.Empty() {
		err = batch.Commit(pebble.NoSync)
	}
	return errors.Join(err, batch.Close())
}
