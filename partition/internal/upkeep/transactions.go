package upkeep

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"trestle/partition/internal/datarange"
	"trestle/partition/internal/replica"
	"trestle/partition/internal/table"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
	"trestle/proto/wait"
)

const (
	// A router has this long to resolve its own locks before a leader asks after it.
	lockGrace = 500 * time.Millisecond
	// After this long its attempt is aborted even if it is still at work, since it may be cut off from the other ranges.
	maxLockAge = 10 * time.Second
)

// Coordinator is the way to the rest of a transaction.
type Coordinator interface {
	// IsRunning reports whether an attempt's router says that it is still making it.
	IsRunning(ctx context.Context, attempt *clusterpb.Attempt) bool
	// Decide aborts an attempt unless it has committed, and returns what to do with its locks.
	Decide(ctx context.Context, decide *clusterpb.Decide) (*clusterpb.Resolve, error)
	// OldestLock returns the least time of any lock in the ranges that hold some keys.
	OldestLock(ctx context.Context, spans keys.Spans) (entity.Ticks, error)
}

// resolveAbandoned settles the locks that routers have left in the ranges that the node leads.
func (u Upkeep) resolveAbandoned(ctx context.Context) {
	type heldIn struct {
		in      *datarange.Range
		attempt uint64
	}
	type watch struct {
		since time.Time
		busy  atomic.Bool
	}
	var watched map[heldIn]*watch
	var asking sync.WaitGroup
	defer asking.Wait()
	whileDue(ctx, u.Locked, func() (found, _ bool) {
		next := make(map[heldIn]*watch)
		for _, r := range u.Led() {
			for _, holder := range r.Tables.Holders() {
				at := heldIn{r, holder.Attempt.Id}
				w := cmp.Or(watched[at], &watch{since: time.Now()})
				if next[at] = w; time.Since(w.since) >= lockGrace && !w.busy.Swap(true) {
					asking.Go(func() {
						defer w.busy.Store(false)
						u.resolve(ctx, r, holder, time.Since(w.since))
					})
				}
			}
		}
		watched = next
		return len(next) > 0, false
	})
}

func (u Upkeep) resolve(ctx context.Context, r *datarange.Range, holder table.Holder, age time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, replica.UpkeepTimeout)
	defer cancel()
	if age < maxLockAge && u.Coordinator.IsRunning(ctx, holder.Attempt) {
		return
	}
	resolve, err := u.Coordinator.Decide(ctx, &clusterpb.Decide{Attempt: holder.Attempt, LockedAt: holder.Time})
	if err == nil && r.ProposeUpkeep(resolve.Command()) {
		u.Abandoned.Inc()
	}
}

// sweepRecords forgets old Decisions, and ends the holds and pins of readers that have gone.
func (u Upkeep) sweepRecords(ctx context.Context) {
	for wait.Pause(ctx, u.SweepInterval) {
		now, err := u.Clock.Now(ctx, false)
		if err != nil {
			continue
		}
		for _, r := range u.Led() {
			// Any command with a time ends what has lapsed, but an idle range has none.
			if table.HasLapsed(r.State(), now.Earliest) {
				r.ProposeUpkeep(&clusterpb.Command{Kind: &clusterpb.Command_Close{Close: &clusterpb.Close{}}})
			}
			cutoff := now.Earliest - entity.Ticks(clusterpb.DecisionLife/entity.Tick)
			r.Store.Must(table.FindOldDecisions(r.Store.State, r.Span(), int64(cutoff), func(old table.OldDecisions) bool { return u.forget(ctx, r, old, cutoff) }))
		}
	}
}

// forget keeps a commit on record for as long as any of its locks is left, however long their range is down.
// Those were all there before the commit, and none has a later time.
func (u Upkeep) forget(ctx context.Context, r *datarange.Range, old table.OldDecisions, cutoff entity.Ticks) bool {
	if len(old.Locked) > 0 {
		ctx, cancel := context.WithTimeout(ctx, replica.UpkeepTimeout)
		defer cancel()
		oldest, err := u.Coordinator.OldestLock(ctx, keys.Union(old.Locked...))
		if err != nil {
			return false
		}
		cutoff = min(cutoff, oldest-1)
	}
	forget := &clusterpb.ForgetDecisions{Cutoff: int64(cutoff), Keys: old.Keys}
	return r.ProposeUpkeep(&clusterpb.Command{Kind: &clusterpb.Command_ForgetDecisions{ForgetDecisions: forget}})
}
