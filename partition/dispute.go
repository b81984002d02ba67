package partition

import (
	"context"
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"trestle/partition/integrity"
	"trestle/proto/clusterpb"
	"trestle/proto/keys"
)

// Once a range's replicas are known to differ, any of them may be the only one that is right. Each is told so, and
// remembers it until all agree again. A snapshot or a removal may then still take its place, as when the others have
// moved on while its node was down, but only after it has been copied to where nothing deletes it.

// copyMemory is the budget of the store that takes such a copy.
const copyMemory = 64 << 20

// dispute stores what the balancer has found. With no copies, the replicas agree again.
func (r *replica) dispute(copies []*clusterpb.Copy) {
	r.changeScrubs(func(scrubs *clusterpb.Scrubs) { scrubs.Disputed = copies })
}

// retireState comes between a replica's stop and the end of its state. If it fails, the state must stay.
func (r *replica) retireState(ctx context.Context) error {
	n := r.node
	// A change that began before the stop is stored first.
	r.checksums.storing.Lock()
	defer r.checksums.storing.Unlock()
	if len(r.checksums.scrubs.Load().Disputed) > 0 {
		if n.disk.low() {
			return errDiskLow
		}
		path, err := n.cfg.SetAside(r.rangeID, func(path string) error { return r.copyTo(ctx, path) })
		if err != nil {
			return err
		}
		n.cfg.Logger.Warn("set aside a replica that differed from the others, before replacing or removing it", "range", r.rangeID, "set_aside", path)
	}
	n.must(n.store.state.Delete(keys.Scrubs(r.rangeID), pebble.NoSync))
	return nil
}

// copyTo makes a store that a recovery can read, with the replica and whatever the node has of the catalog.
func (r *replica) copyTo(ctx context.Context, path string) error {
	cfg := offlineConfig(r.node.cfg.FS, path, r.node.cfg.Logger)
	cfg.Memory = copyMemory
	to, err := openStore(cfg, exitOnError(cfg.Logger))
	if err != nil {
		return err
	}
	for _, span := range append(spansOf(r.rangeID, r.span()), keys.RangeRecords(keys.CatalogID)) {
		err = errors.Join(err, copySpan(ctx, r.node.store.state, to, span))
	}
	return errors.Join(err, to.close(), integrity.Mark(cfg.FS, path, integrity.Damaged("this is only a copy of range %d, whose replicas differed", r.rangeID)))
}
