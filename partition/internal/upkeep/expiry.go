package upkeep

import (
	"context"
	"time"

	"trestle/partition/internal/datarange"
	"trestle/partition/internal/table"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/wait"
)

// After looking through a range for expired entities, the node rests this many times as long as that took.
const sweepingRest = 9

// sweep is what the last look through a range's table found.
type sweep struct {
	settingsVersion uint64
	// due is when the next entity expires.
	due entity.Ticks
}

// sweepExpired deletes what reads already hide. Deleting can't be undone, so it takes only entities that had
// expired a whole interval ago, by the node's time both then and now.
func (u Upkeep) sweepExpired(ctx context.Context) {
	type sweptTable struct {
		in      *datarange.Range
		tableID uint64
	}
	var before entity.Ticks
	var sweeps map[sweptTable]sweep
	for wait.Pause(ctx, u.SweepInterval) {
		now, err := u.Clock.Now(ctx, false)
		cutoff := min(before, now.Earliest)
		if before = now.Earliest; err != nil || cutoff == 0 {
			continue
		}
		next := make(map[sweptTable]sweep)
		u.eachLedTable(func(r *datarange.Range, s table.State) {
			at := sweptTable{r, s.Layout.Id}
			last := sweeps[at]
			if last.due = min(last.due, r.Tables.TakeSoonest(at.tableID)); last.settingsVersion == s.Settings.Version && cutoff < last.due {
				next[at] = last
			} else if s.Expires() {
				next[at] = sweep{s.Settings.Version, sweepTable(r, s, cutoff)}
			}
		})
		sweeps = next
	}
}

// sweepTable returns when the table is next due.
func sweepTable(r *datarange.Range, s table.State, cutoff entity.Ticks) entity.Ticks {
	// The view must hold every write that the state and TakeSoonest have told of.
	if r.Group.Read(r.Ctx) != nil {
		return 0
	}
	// The cutoff was taken with no witness.
	if now, err := r.Now(r.Ctx); err != nil || now.Earliest < cutoff {
		return 0
	}
	started := time.Now()
	due, finished, err := s.FindExpired(r.Store.State, r.Span(), cutoff, func(expire *clusterpb.Expire) bool {
		return r.ProposeUpkeep(&clusterpb.Command{Kind: &clusterpb.Command_Expire{Expire: expire}})
	})
	r.Store.Must(err)
	if wait.Pause(r.Ctx, sweepingRest*time.Since(started)); !finished {
		return 0
	}
	return due
}
