package partition

import (
	"errors"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"trestle/partition/internal/records"
	"trestle/proto/keys"
	"trestle/proto/wait"
)

const (
	catalogCopyInterval = time.Second
	// After copying the catalog, the node rests this many times as long as that took.
	catalogCopyRest = 100
)

// copyCatalog keeps a second copy of the node's replica of the catalog in the logs' store, under the same keys, which
// no log has. Only a recovery reads it. The catalog is a few blocks among the entities' thousands, but without
// it none of them can be read.
func (n *Node) copyCatalog() {
	copied := ^uint64(0)
	for pause := time.Duration(0); wait.Pause(n.ctx, pause); {
		began, revision := time.Now(), uint64(0)
		if r := n.replica(keys.CatalogID); r != nil {
			revision = r.state.Load().GetRevision()
		}
		if revision != copied {
			n.must(n.store.copyCatalog())
			copied = revision
		}
		pause = max(catalogCopyInterval, catalogCopyRest*time.Since(began))
	}
}

func (s *store) copyCatalog() error {
	span, batch := keys.RangeRecords(keys.CatalogID), s.log.NewIndexedBatch()
	err := errors.Join(records.Clear(batch, span), records.Each(s.state, span, func(key, value []byte) error { return batch.Set(key, value, nil) }))
	if err == nil && !batch.Empty() {
		err = batch.Commit(pebble.NoSync)
	}
	return errors.Join(err, batch.Close())
}
