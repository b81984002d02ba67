package partition

import (
	"time"

	"trestle/partition/entity"
	"trestle/partition/rounds"
	"trestle/partition/table"
	"trestle/proto/clusterpb"
)

const (
	buildCheckInterval = 100 * time.Millisecond
	// After looking through a range for expired entities, the node rests this many times as long as that took.
	sweepingRest = 4
)

// eachLedTable visits the tables with a state in the ranges that this node leads.
func (n *Node) eachLedTable(visit func(*replica, table.State)) {
	for _, r := range n.replicas() {
		if r.table != nil && r.group.IsLeader() {
			for _, s := range r.table.States() {
				visit(r, s)
			}
		}
	}
}

// buildIndexes takes one step at a time on the whole node, so that a range's writes get their turns between steps.
func (n *Node) buildIndexes() {
	for pause := buildCheckInterval; rounds.Pause(n.ctx, pause); {
		pause = buildCheckInterval
		n.eachLedTable(func(r *replica, s table.State) {
			if len(s.Builds) > 0 && !r.group.ShortOfRoom() &&
				r.proposeUpkeep(&clusterpb.Command{Kind: &clusterpb.Command_BuildIndexes{BuildIndexes: s.Layout.Id}}) {
				pause = 0
			}
		})
	}
}

// sweep is what one look through a range's table found.
type sweep struct {
	state table.State
	// clock is the range's, which any write raises.
	clock int64
	// due is when the next entity expires, unless the state or the clock has changed.
	due entity.Ticks
}

// sweepExpired deletes what reads already hide. Deleting can't be undone, so it takes only entities that had
// expired a whole interval ago, by a clock that most nodes agreed with both then and now.
func (n *Node) sweepExpired() {
	type place struct{ rangeID, tableID uint64 }
	var before entity.Ticks
	var sweeps map[place]sweep
	for rounds.Pause(n.ctx, n.cfg.SweepInterval) {
		wanted := false
		n.eachLedTable(func(_ *replica, s table.State) { wanted = wanted || s.Expires() })
		now := n.now()
		if !wanted || !n.cfg.ClockAgrees(n.ctx) {
			now = 0
		}
		cutoff := min(before, now)
		if before = now; cutoff == 0 {
			continue
		}
		next := make(map[place]sweep)
		n.eachLedTable(func(r *replica, s table.State) {
			at, clock := place{r.rangeID, s.Layout.Id}, r.state.Load().Clock
			if last := sweeps[at]; last.state == s && last.clock == clock && cutoff < last.due {
				next[at] = last
			} else if s.Expires() {
				next[at] = sweep{s, clock, r.sweepTable(s, cutoff)}
			}
		})
		sweeps = next
	}
}

// sweepTable returns when the table is next due.
func (r *replica) sweepTable(s table.State, cutoff entity.Ticks) entity.Ticks {
	// Everything that was written before the state was must be in the view, or a retired rule could be spent too soon.
	if r.group.Read(r.node.ctx) != nil {
		return 0
	}
	started := time.Now()
	due, finished, err := s.FindExpired(r.node.store.state, r.span(), cutoff, func(expire *clusterpb.Expire) bool {
		return r.proposeUpkeep(&clusterpb.Command{Kind: &clusterpb.Command_Expire{Expire: expire}})
	})
	r.node.must(err)
	if rounds.Pause(r.node.ctx, sweepingRest*time.Since(started)); !finished {
		return 0
	}
	return due
}

func (n *Node) now() entity.Ticks { return entity.TicksOf(n.cfg.Clock()) }
