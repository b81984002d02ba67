package partition

import (
	"time"

	"trestle/partition/internal/outcomes"
	"trestle/partition/internal/replica"
	"trestle/proto/clusterpb"
	"trestle/proto/wait"
)

const (
	tendInterval = 500 * time.Millisecond
	// A replica that has had no leader for this long asks whether it is still a member.
	leaderlessAfter = 2 * time.Second
)

// sweepOutcomes sweeps the ranges that this node leads. A range must have gone a whole interval
// without a sweep from anyone, or a change of leader could bring two sweeps close together.
func (n *Node) sweepOutcomes() {
	lastSweep := make(map[uint64]uint64)
	for wait.Pause(n.ctx, n.cfg.SweepInterval) {
		for _, r := range n.replicas() {
			before, seen := lastSweep[r.RangeID]
			if state := r.State(); seen && r.Group.IsLeader() && before == state.GetSweepNext() && outcomes.Any(state) {
				r.ProposeUpkeep(&clusterpb.Command{Kind: &clusterpb.Command_Sweep{Sweep: &clusterpb.Sweep{}}})
			}
			lastSweep[r.RangeID] = r.State().GetSweepNext()
		}
	}
}

// tendReplicas looks after replicas that are stuck, or that their range has left behind.
func (n *Node) tendReplicas() {
	var nextCheck map[*replica.Replica]time.Time
	for wait.Pause(n.ctx, tendInterval) {
		leaderless := make(map[*replica.Replica]time.Time)
		for _, r := range n.replicas() {
			if r.Group.Wedged() {
				n.reopen(r)
			}
			if r.Group.Leader() != "" {
				continue
			}
			switch due, known := nextCheck[r]; {
			case !known:
				leaderless[r] = time.Now().Add(leaderlessAfter)
			case time.Now().Before(due):
				leaderless[r] = due
			default:
				leaderless[r] = time.Now().Add(replica.UpkeepTimeout)
				n.background.Go(func() { n.removeIfLeftOut(r) })
			}
		}
		nextCheck = leaderless
	}
}

func (n *Node) reopen(r *replica.Replica) {
	s := n.slot(r.RangeID)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.replica.Load() == r {
		n.cfg.Logger.Warn("reopening a replica whose handover of leadership has stuck", "range", r.RangeID)
		n.must(s.stop())
		n.must(n.open(s))
	}
}

// measureLoad ends each window. It counts only for a replica that led the same span throughout.
func (n *Node) measureLoad() {
	type tenure struct{ term, generation uint64 }
	var before map[*replica.Replica]tenure
	for started := time.Now(); wait.Pause(n.ctx, n.cfg.LoadWindow); started = time.Now() {
		leading := make(map[*replica.Replica]tenure)
		for _, r := range n.replicas() {
			if r.Group.IsLeader() {
				leading[r] = tenure{r.Group.Term(), r.State().GetRange().GetGeneration()}
			}
			if now, leads := leading[r]; leads && now == before[r] {
				r.Load.EndWindow(time.Since(started), n.cfg.SplitLoad)
			} else {
				r.Load.Reset()
			}
		}
		before = leading
	}
}
