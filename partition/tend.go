package partition

import (
	"time"

	"trestle/partition/internal/outcomes"
	"trestle/partition/internal/replica"
	"trestle/proto/clusterpb"
	"trestle/proto/wait"
)

// sweepOutcomes sweeps the ranges that this node leads. A range must have gone a whole interval
// without a sweep from anyone, or a change of leader could bring two sweeps close together.
func (n *Node) sweepOutcomes() {
	lastSweep := make(map[uint64]uint64)
	for wait.Pause(n.ctx, n.cfg.SweepInterval) {
		n.sweepAbsorbed()
		for _, r := range n.replicas() {
			before, seen := lastSweep[r.RangeID]
			if state := r.State(); seen && r.Group.IsLeader() && before == state.GetSweepNext() && outcomes.Any(state) {
				r.ProposeUpkeep(&clusterpb.Command{Kind: &clusterpb.Command_Sweep{Sweep: &clusterpb.Sweep{}}})
			}
			lastSweep[r.RangeID] = r.State().GetSweepNext()
		}
	}
}

// events acts on what a replica's group reports.
type events struct {
	*Node
	of *replica.Replica
}

func (e events) Elected() {
	e.cfg.Elected(e.of.RangeID)
	e.dataRanges.UpkeepDue.Raise()
	e.dataRanges.Locked.Raise()
}

func (e events) Leaderless() { e.tend(e.removeIfLeftOut) }
func (e events) Wedged()     { e.tend(e.reopen) }

// tend works in the background, since it may have to stop the group that has called.
func (e events) tend(work func(*replica.Replica)) { e.shared.Go(func() { work(e.of) }) }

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
