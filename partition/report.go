package partition

import (
	"context"
	"errors"
	"runtime"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
)

// Report says how the node's disk and replicas are.
func (n *Node) Report(ctx context.Context) (*clusterpb.NodeReport, error) {
	_, leave, err := n.enter(ctx)
	if err != nil {
		return nil, err
	}
	defer leave()
	usage := n.disk.reading()
	report := &clusterpb.NodeReport{
		Node: n.cfg.ID, Cores: uint32(runtime.GOMAXPROCS(0)), Time: int64(entity.TicksOf(n.cfg.Clock())), BelievedTime: int64(n.believedTime()),
		DiskBytes: usage.TotalBytes, DiskFreeBytes: usage.AvailBytes, DiskReserveBytes: reserveOf(usage), DiskLow: n.disk.low(),
	}
	for _, r := range n.replicas() {
		// To the balancer, a node that can't write is as good as down.
		if r.group.Stalled() {
			return nil, errors.New("the disk has stalled")
		}
		replica := &clusterpb.ReplicaReport{RangeId: r.rangeID, Replica: r.self.Replica, State: r.state.Load()}
		replica.Scrubbing = r.checksums.running.Load() > 0
		scrubs := r.checksums.scrubs.Load()
		replica.Scrubs, replica.Disputed = scrubs.Latest, scrubs.Disputed
		replica.AtRest = r.group.Committed() == replica.State.GetIndex()
		if r.group.IsLeader() {
			replica.Leader = r.leaderReport(replica.State)
		}
		report.Replicas = append(report.Replicas, replica)
	}
	return report, nil
}

func (r *replica) leaderReport(state *clusterpb.RangeState) *clusterpb.LeaderReport {
	report := &clusterpb.LeaderReport{Term: r.group.Term(), Followers: r.group.Followers(), Load: r.load.lastRate(), Busiest: r.load.lastBusiest()}
	var splitKey []byte
	if splitKey, report.HotPartition = r.load.verdict(); splitKey != nil {
		report.Split = clusterpb.SplitReason_SPLIT_REASON_LOAD
	}
	// After a split, a guess would have both halves of a lopsided range split again.
	if state.Size > r.node.cfg.SplitBytes && (state.SizeGuessedAt == 0 || state.Size > 2*r.node.cfg.SplitBytes) {
		if report.LargePartition = r.solePartition(); report.LargePartition == nil {
			report.Split = clusterpb.SplitReason_SPLIT_REASON_SIZE
		}
	}
	return report
}

// Leads reports whether this node believes that it leads a range.
func (n *Node) Leads(rangeID uint64) bool {
	r := n.replica(rangeID)
	return r != nil && r.group.IsLeader()
}

// AwaitApplied waits until this node's replica of a range has applied the entry at an index.
func (n *Node) AwaitApplied(ctx context.Context, rangeID, index uint64) error {
	r := n.replica(rangeID)
	if r == nil {
		return errors.New("the replica is not running")
	}
	return r.group.AwaitApplied(ctx, index)
}
