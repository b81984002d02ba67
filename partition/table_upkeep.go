package partition

import (
	"time"

	"trestle/partition/internal/table"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/wait"
)

const (
	indexCheckInterval = 100 * time.Millisecond
	// After looking through a range for expired entities, the node rests this many times as long as that took.
	sweepingRest = 9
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

// tendIndexes builds and purges them, one step at a time on the whole node, so that writes get their turns between steps.
func (n *Node) tendIndexes() {
	for pause := indexCheckInterval; wait.Pause(n.ctx, pause); {
		pause = indexCheckInterval
		n.eachLedTable(func(r *replica, s table.State) {
			if s.NeedsUpkeep() && !r.group.ShortOfRoom() &&
				r.proposeUpkeep(&clusterpb.Command{Kind: &clusterpb.Command_BuildIndexes{BuildIndexes: s.Layout.Id}}) {
				pause = 0
			}
		})
	}
}

// sweep is what the last look through a range's table found.
type sweep struct {
	settingsVersion uint64
	// due is when the next entity expires.
	due entity.Ticks
}

// sweepExpired deletes what reads already hide. Deleting can't be undone, so it takes only entities that had
// expired a whole interval ago, by the node's time both then and now.
func (n *Node) sweepExpired() {
	type place struct {
		replica *replica
		tableID uint64
	}
	var before entity.Ticks
	var sweeps map[place]sweep
	for wait.Pause(n.ctx, n.cfg.SweepInterval) {
		now, err := n.clock.Now(n.ctx, false)
		cutoff := min(before, now.Earliest)
		if before = now.Earliest; err != nil || cutoff == 0 {
			continue
		}
		next := make(map[place]sweep)
		n.eachLedTable(func(r *replica, s table.State) {
			at := place{r, s.Layout.Id}
			last := sweeps[at]
			if last.due = min(last.due, r.table.TakeSoonest(at.tableID)); last.settingsVersion == s.Settings.Version && cutoff < last.due {
				next[at] = last
			} else if s.Expires() {
				next[at] = sweep{s.Settings.Version, r.sweepTable(s, cutoff)}
			}
		})
		sweeps = next
	}
}

// sweepTable returns when the table is next due.
func (r *replica) sweepTable(s table.State, cutoff entity.Ticks) entity.Ticks {
	// The view must hold every write that the state and TakeSoonest have told of.
	if r.group.Read(r.node.ctx) != nil {
		return 0
	}
	// The cutoff was taken with no witness.
	if now, err := r.now(r.node.ctx); err != nil || now.Earliest < cutoff {
		return 0
	}
	started := time.Now()
	due, finished, err := s.FindExpired(r.node.store.state, r.span(), cutoff, func(expire *clusterpb.Expire) bool {
		return r.proposeUpkeep(&clusterpb.Command{Kind: &clusterpb.Command_Expire{Expire: expire}})
	})
	r.node.must(err)
	if wait.Pause(r.node.ctx, sweepingRest*time.Since(started)); !finished {
		return 0
	}
	return due
}
