package partition

import (
	"cmp"
	"context"
	"slices"
	"time"

	"trestle/partition/internal/replica"
	"trestle/partition/internal/table"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/wait"
)

const (
	journalCheckInterval = 5 * time.Second
	// Unless it is given a size, the journal may take this part of the disk, or of a disk in memory this many bytes.
	journalShare, journalBytesInMemory = 4, 256 << 20
	// On a disk that is nearly full, it may take no more than this.
	journalBytesWhenLow = 64 << 20
)

// limitJournal keeps a reader that is away, or too slow, from filling the node's disk.
func (n *Node) limitJournal() {
	for wait.Pause(n.ctx, min(journalCheckInterval, n.cfg.SweepInterval)) {
		var size uint64
		var oldest *clusterpb.Lease
		pinned := slices.DeleteFunc(n.replicas(), func(r *replica.Replica) bool { return len(r.State().GetPins()) == 0 })
		for _, r := range pinned {
			bytes, err := table.JournalBytes(n.store.State, r.Span())
			if n.must(err); bytes == 0 {
				continue
			}
			size += bytes
			if pin := table.OldestPin(r.State()); pin != nil && (oldest == nil || pin.Since < oldest.Since) {
				oldest = pin
			}
		}
		if n.metrics.journalBytes.Set(float64(size)); size > n.journalLimit() && oldest != nil {
			n.dropPin(oldest, pinned, size)
		}
	}
}

func (n *Node) journalLimit() uint64 {
	limit := cmp.Or(uint64(n.cfg.JournalBytes), n.store.Usage().TotalBytes/journalShare, journalBytesInMemory)
	if n.store.Low() {
		return min(limit, journalBytesWhenLow)
	}
	return limit
}

func (n *Node) dropPin(pin *clusterpb.Lease, from []*replica.Replica, size uint64) {
	n.cfg.Logger.Warn("the journal is too large, so the standby or continuous backup that is furthest behind will have to start afresh",
		"journal_bytes", size, "read_through", entity.Ticks(pin.Since).Time())
	n.metrics.pinsDropped.Inc()
	for _, r := range from {
		ctx, cancel := context.WithTimeout(n.ctx, replica.UpkeepTimeout)
		release := &clusterpb.JournalPin{Id: pin.Id, Release: true}
		// The next round tries again.
		_, _ = n.cfg.CallLeader(ctx, r.RangeID, &clusterpb.CallRequest{Kind: &clusterpb.CallRequest_Command{Command: release.Command()}})
		cancel()
	}
}
