package partition

import (
	"context"
	"time"

	"trestle/partition/internal/outcomes"
	"trestle/proto/clusterpb"
	"trestle/proto/wait"
)

const (
	tendInterval = 500 * time.Millisecond
	// A replica that has had no leader for this long asks whether it is still a member.
	leaderlessAfter = 2 * time.Second
	upkeepTimeout   = 3 * time.Second
)

// proposeUpkeep proposes a command that a later round would propose again, and reports only whether it was applied.
func (r *replica) proposeUpkeep(cmd *clusterpb.Command) bool {
	ctx, cancel := context.WithTimeout(r.node.ctx, upkeepTimeout)
	defer cancel()
	_, err := r.proposeInTurn(ctx, cmd)
	return err == nil
}

// sweepOutcomes sweeps the ranges that this node leads. A range must have gone a whole interval
// without a sweep from anyone, or a change of leader could bring two sweeps close together.
func (n *Node) sweepOutcomes() {
	lastSweep := make(map[uint64]uint64)
	for wait.Pause(n.ctx, n.cfg.SweepInterval) {
		for _, r := range n.replicas() {
			before, seen := lastSweep[r.rangeID]
			if state := r.state.Load(); seen && r.group.IsLeader() && before == state.GetSweepNext() && outcomes.Any(state) {
				r.proposeUpkeep(&clusterpb.Command{Kind: &clusterpb.Command_Sweep{Sweep: &clusterpb.Sweep{}}})
			}
			lastSweep[r.rangeID] = r.state.Load().GetSweepNext()
		}
	}
}

// tendReplicas looks after replicas that are stuck, or that their range has left behind.
func (n *Node) tendReplicas() {
	var nextCheck map[*replica]time.Time
	for wait.Pause(n.ctx, tendInterval) {
		leaderless := make(map[*replica]time.Time)
		for _, r := range n.replicas() {
			if r.group.Wedged() {
				n.reopen(r)
			}
			if r.group.Leader() != "" {
				continue
			}
			switch due, known := nextCheck[r]; {
			case !known:
				leaderless[r] = time.Now().Add(leaderlessAfter)
			case time.Now().Before(due):
				leaderless[r] = due
			default:
				leaderless[r] = time.Now().Add(upkeepTimeout)
				n.background.Go(func() { n.removeIfLeftOut(r) })
			}
		}
		nextCheck = leaderless
	}
}

func (n *Node) reopen(r *replica) {
	s := n.seat(r.rangeID)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.replica.Load() == r {
		n.cfg.Logger.Warn("reopening a replica whose handover of leadership has stuck", "range", r.rangeID)
		n.must(s.stop())
		n.must(n.open(s))
	}
}
