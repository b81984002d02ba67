package partition

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"slices"
	"time"

	"trestle/partition/internal/replica"
	"trestle/partition/internal/store"
	"trestle/proto/clusterpb"
)

// Report says how the node's disk and replicas are.
func (n *Node) Report(ctx context.Context) (*clusterpb.NodeReport, error) {
	_, leave, err := n.shared.Enter(ctx)
	if err != nil {
		return nil, err
	}
	defer leave()
	usage := n.store.Usage()
	report := &clusterpb.NodeReport{
		Node: n.cfg.ID, Cores: uint32(runtime.GOMAXPROCS(0)), Time: int64(n.shared.WallTime()), BelievedTime: int64(n.clock.Believed()),
		DiskBytes: usage.TotalBytes, DiskFreeBytes: usage.AvailBytes, DiskReserveBytes: store.ReserveOf(usage), DiskLow: n.store.Low(),
	}
	if checked := n.store.FilesChecked(); checked != nil {
		report.FilesCheckedAgo = new(int64(time.Since(*checked)))
	}
	replicas := n.replicas()
	report.SplitBytes, report.SplitLoad = cmp.Or(n.cfg.SplitBytes, grownSplitBytes(len(replicas))), uint32(n.cfg.SplitLoad)
	for _, r := range replicas {
		// To the balancer, a node that can't write is as good as down.
		if r.Group.Stalled() {
			return nil, errors.New("the disk has stalled")
		}
		scrubs, scrubbing := r.Scrubs()
		of := &clusterpb.ReplicaReport{
			RangeId: r.RangeID, Replica: r.Self.Replica, State: r.State(), Scrubbing: scrubbing, Scrubs: scrubs.Latest, Disputed: scrubs.Disputed,
		}
		of.AtRest = r.Group.Committed() == of.State.GetIndex()
		if r.Group.IsLeader() {
			of.Leader = n.leaderReport(r, of.State, report.SplitBytes)
		}
		report.Replicas = append(report.Replicas, of)
	}
	return report, nil
}

// grownSplitBytes keeps a small cluster's ranges easy to spread, and a large one's few: 2 TiB is about 430 replicas of 5 GiB.
func grownSplitBytes(replicas int) int64 { return max(256<<20, int64(replicas)*(16<<20)) }

func (n *Node) leaderReport(r *replica.Replica, state *clusterpb.RangeState, splitBytes int64) *clusterpb.LeaderReport {
	report := &clusterpb.LeaderReport{Term: r.Group.Term(), Followers: r.Group.Followers(), Load: r.Load.LastRate(), Busiest: r.Load.LastBusiest()}
	var splitKey []byte
	if splitKey, report.HotPartition = r.Load.Verdict(); splitKey != nil {
		report.Split = clusterpb.SplitReason_SPLIT_REASON_LOAD
	}
	// After a split, a guess would have both halves of a lopsided range split again.
	if state.Size > splitBytes && (state.SizeGuessedAt == 0 || state.Size > 2*splitBytes) {
		if report.LargePartition = n.store.SolePartition(r.Span()); report.LargePartition == nil {
			report.Split = clusterpb.SplitReason_SPLIT_REASON_SIZE
		}
	}
	return report
}

// Disk returns the size and the free space of the node's disk, which are 0 in memory, and whether a write to it has stalled.
func (n *Node) Disk() (bytes, free uint64, stalled bool) {
	usage := n.store.Usage()
	return usage.TotalBytes, usage.AvailBytes, slices.ContainsFunc(n.replicas(), func(r *replica.Replica) bool { return r.Group.Stalled() })
}

// Ranges describes those that the node has a replica of.
func (n *Node) Ranges() (ranges []*clusterpb.RangeDescriptor) {
	for _, r := range n.replicas() {
		if state := r.State(); state != nil {
			ranges = append(ranges, state.Range)
		}
	}
	return ranges
}

// StaleBytes returns the size of the files that are known not to be under the first encryption key yet.
func (n *Node) StaleBytes() int64 { return n.store.StaleBytes() }

// Leads reports whether this node believes that it leads a range.
func (n *Node) Leads(rangeID uint64) bool {
	r := n.replica(rangeID)
	return r != nil && r.Group.IsLeader()
}

// AwaitApplied waits until this node's replica of a range has applied the entry at an index.
func (n *Node) AwaitApplied(ctx context.Context, rangeID, index uint64) error {
	r := n.replica(rangeID)
	if r == nil {
		return errors.New("the replica is not running")
	}
	return r.Group.AwaitApplied(ctx, index)
}

// TableSizes shares out the size of each range that this node leads among its tables.
func (n *Node) TableSizes(ctx context.Context) (*clusterpb.TableSizesResponse, error) {
	ctx, leave, err := n.shared.Enter(ctx)
	if err != nil {
		return nil, err
	}
	defer leave()
	resp := new(clusterpb.TableSizesResponse)
	for _, r := range n.ledDataRanges() {
		tables, err := n.store.TableSizes(ctx, r.RangeID)
		if err != nil {
			return nil, err
		}
		resp.Ranges = append(resp.Ranges, &clusterpb.TableSizesResponse_Range{Id: r.RangeID, Tables: tables})
	}
	return resp, nil
}
