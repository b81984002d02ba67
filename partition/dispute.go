package partition

import (
	"context"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"

	"trestle/partition/integrity"
	"trestle/partition/internal/records"
	"trestle/partition/internal/replica"
	"trestle/partition/internal/store"
	"trestle/proto/clusterpb"
	"trestle/proto/keys"
)

// Once a range's replicas are known to differ, any of them may be the only one that is right. Each is told so, and
// remembers it until all agree again. A snapshot or a removal may then still take its place, as when the others have
// moved on while its node was down, but only after it has been copied to where nothing deletes it.

const (
	// copyMemory is the budget of the store that takes such a copy.
	copyMemory = 64 << 20
	// countedCopyBytes is how much of a replica is counted, before the room that its copy needs is estimated from its files.
	countedCopyBytes = 16 << 20
)

// retireState comes between a replica's stop and the end of its state. If it fails, the state must stay.
func (n *Node) retireState(ctx context.Context, r *replica.Replica) error {
	if r.Disputed() {
		if err := n.setAsideSparingReserve(ctx, r.RangeID); err != nil {
			return err
		}
	}
	n.must(n.store.State.Delete(keys.Scrubs(r.RangeID), pebble.NoSync))
	return nil
}

// storedDispute returns how a range's replicas are known to differ, whether or not this node's is running.
func (n *Node) storedDispute(rangeID uint64) []*clusterpb.Copy {
	scrubs := new(clusterpb.Scrubs)
	_, err := records.Get(n.store.State, keys.Scrubs(rangeID), scrubs)
	n.must(err)
	return scrubs.Disputed
}

// passOnDispute comes before the commit of a split whose child this node keeps.
func (n *Node) passOnDispute(batch *pebble.Batch, parentID, childID uint64) error {
	if copies := n.storedDispute(parentID); len(copies) > 0 {
		return records.Put(batch, keys.Scrubs(childID), &clusterpb.Scrubs{Disputed: copies})
	}
	return nil
}

// setAsideBeforeSplit comes before the commit of a split that deletes its child's keys from this node.
// A split can't wait for room, so the copy may use the disk's reserve.
func (n *Node) setAsideBeforeSplit(parentID uint64) error {
	if len(n.storedDispute(parentID)) == 0 {
		return nil
	}
	return n.setAside(context.WithoutCancel(n.ctx), parentID)
}

// setAsideSparingReserve is for callers that can try again when there is room.
func (n *Node) setAsideSparingReserve(ctx context.Context, rangeID uint64) error {
	if n.store.Low() {
		return store.ErrDiskLow
	}
	return n.setAside(ctx, rangeID)
}

func (n *Node) setAside(ctx context.Context, rangeID uint64) error {
	held := keys.SpanOf(n.storedState(rangeID).GetRange().GetSpan())
	spans := append(store.SpansOf(rangeID, held), keys.RangeRecords(keys.CatalogID))
	// A copy that filled the disk would end the process, and leave it full.
	size, err := n.store.SizeOf(spans, countedCopyBytes)
	if err != nil {
		return err
	}
	if usage := n.store.Usage(); usage.TotalBytes > 0 && usage.AvailBytes < uint64(size) {
		return fmt.Errorf("range %d differs from its other replicas, and keeping a copy needs %d free bytes: %w", rangeID, size, store.ErrDiskLow)
	}
	path, err := n.cfg.SetAside(rangeID, func(path string) error { return n.copyReplica(ctx, rangeID, spans, path) })
	if err == nil {
		n.cfg.Logger.Warn("set aside a replica that differed from the others, before replacing or removing it", "range", rangeID, "set_aside", path)
	}
	return err
}

// copyReplica makes a store that a recovery can read, with the replica and whatever the node has of the catalog.
func (n *Node) copyReplica(ctx context.Context, rangeID uint64, spans keys.Spans, path string) error {
	to, err := store.Open(store.Config{FS: n.cfg.FS, Path: path, Logger: n.cfg.Logger, Memory: copyMemory})
	if err != nil {
		return err
	}
	for _, span := range spans {
		err = errors.Join(err, to.CopyFrom(ctx, n.store.State, span))
	}
	mark := integrity.Damaged("this is only a copy of range %d, whose replicas differed", rangeID)
	return errors.Join(err, to.Close(), integrity.Mark(n.cfg.FS, path, mark))
}
