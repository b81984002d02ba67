package partition

import (
	"context"
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"trestle/partition/integrity"
	"trestle/partition/internal/replica"
	"trestle/partition/internal/store"
	"trestle/proto/keys"
)

// Once a range's replicas are known to differ, any of them may be the only one that is right. Each is told so, and
// remembers it until all agree again. A snapshot or a removal may then still take its place, as when the others have
// moved on while its node was down, but only after it has been copied to where nothing deletes it.

// copyMemory is the budget of the store that takes such a copy.
const copyMemory = 64 << 20

// retireState comes between a replica's stop and the end of its state. If it fails, the state must stay.
func (n *Node) retireState(ctx context.Context, r *replica.Replica) error {
	if r.Disputed() {
		if n.store.Low() {
			return store.ErrDiskLow
		}
		path, err := n.cfg.SetAside(r.RangeID, func(path string) error { return n.copyReplica(ctx, r, path) })
		if err != nil {
			return err
		}
		n.cfg.Logger.Warn("set aside a replica that differed from the others, before replacing or removing it", "range", r.RangeID, "set_aside", path)
	}
	n.must(n.store.State.Delete(keys.Scrubs(r.RangeID), pebble.NoSync))
	return nil
}

// copyReplica makes a store that a recovery can read, with the replica and whatever the node has of the catalog.
func (n *Node) copyReplica(ctx context.Context, r *replica.Replica, path string) error {
	to, err := store.Open(store.Config{FS: n.cfg.FS, Path: path, Logger: n.cfg.Logger, Memory: copyMemory})
	if err != nil {
		return err
	}
	for _, span := range append(store.SpansOf(r.RangeID, r.Span()), keys.RangeRecords(keys.CatalogID)) {
		err = errors.Join(err, to.CopyFrom(ctx, n.store.State, span))
	}
	mark := integrity.Damaged("this is only a copy of range %d, whose replicas differed", r.RangeID)
	return errors.Join(err, to.Close(), integrity.Mark(n.cfg.FS, path, mark))
}
