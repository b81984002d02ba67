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

const (
	// After looking through a range for expired entities, the node rests this many times as long as that took.
	sweepingRest = 9
	// While sweeps are quick, there are this many in each SweepInterval, so that space soon comes back.
	quickSweeps = 5
)

// sweep is what the last look through a range's table found.
type sweep struct {
	settingsVersion uint64
	// due is when the next entity expires.
	due entity.Ticks
}

// sweepExpired deletes what reads already hide. Deleting can't be undone, so it takes only entities that had
// expired by the sweep before, by the node's time both then and now.
func (u Upkeep) sweepExpired(ctx context.Context) {
	type sweptTable struct {
		in      *datarange.Range
		tableID uint64
	}
	var before entity.Ticks
	var sweeps map[sweptTable]sweep
	for pause := u.SweepInterval / quickSweeps; wait.Pause(ctx, pause); {
		now, err := u.Clock.Now(ctx, false)
		cutoff := min(before, now.Earliest)
		if before = now.Earliest; err != nil || cutoff == 0 {
			continue
		}
		next, began := make(map[sweptTable]sweep), time.Now()
		u.eachLedTable(func(r *datarange.Range, s table.State) {
			at := sweptTable{r, s.Layout.Id}
			last := sweeps[at]
			if last.due = min(last.due, r.Tables.TakeSoonest(at.tableID)); last.settingsVersion == s.Settings.Version && cutoff < last.due {
				next[at] = last
			} else if s.Expires() {
				next[at] = sweep{s.Settings.Version, sweepTable(r, s, cutoff)}
			}
		})
		sweeps, pause = next, min(max(quickSweeps*time.Since(began), u.SweepInterval/quickSweeps), u.SweepInterval)
	}
}

// sweepTable returns when the table is next due.
func sweepTable(r *datarange.Range, s table.State, cutoff entity.Ticks) entity.Ticks {
	// The view must hold every write that the state and TakeSoonest have told of.
	// A transaction from before the cutoff may yet write what a retired rule expires.
	if r.State().GetRole().GetReadOnly() || r.Group.Read(r.Ctx) != nil || r.Tables.OldestLock() <= cutoff {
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
	// A hold keeps the rules that this sweep would have ended.
	if wait.Pause(r.Ctx, sweepingRest*time.Since(started)); !finished || r.Tables.State(s.Layout.Id).HasSpentRule(cutoff) {
		return 0
	}
	return due
}
