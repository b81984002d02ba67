package partition

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"trestle/partition/internal/consensus"
	"trestle/partition/internal/table"
	"trestle/proto/clusterpb"
	"trestle/proto/wait"
)

// stepRetryPause keeps those who wait from starting the steps again at once, as they would during a handover.
const stepRetryPause = 20 * time.Millisecond

// stagedWrites is a replica's part in finishing the writes that its table.Machine has staged.
type stagedWrites struct {
	stepping atomic.Bool
	// finished is raised when one is, and when the steps stop.
	finished wait.Signal
}

// whenWhole calls read at a moment when none of the tables has a write half done. Apply waits for read.
func (r *replica) whenWhole(ctx context.Context, read func(), tableIDs ...uint64) error {
	if r.table.IfWhole(read, tableIDs...) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, maxCommandWait)
	defer cancel()
	for {
		finished := r.staged.finished.Next()
		switch {
		case r.table.IfWhole(read, tableIDs...):
			return nil
		case !r.group.IsLeader() || r.stopped.Load() || r.node.ctx.Err() != nil:
			return consensus.ErrNotLeader
		}
		r.finishStaged()
		select {
		case <-finished:
		case <-ctx.Done():
			return consensus.ErrBusy
		}
	}
}

func (r *replica) awaitWhole(ctx context.Context, tableIDs ...uint64) error {
	return r.whenWhole(ctx, func() {}, tableIDs...)
}

// wholeView returns a view in which none of the tables has a write half done.
func (r *replica) wholeView(ctx context.Context, tables []*clusterpb.TableLayout) (v *view, err error) {
	ids := make([]uint64, len(tables))
	for i, layout := range tables {
		ids[i] = layout.Id
	}
	if waitErr := r.whenWhole(ctx, func() { v, err = r.view() }, ids...); waitErr != nil {
		return nil, waitErr
	}
	return v, err
}

// finishAll carries out every staged write of a range that is not running.
func finishAll(db *store, machine *table.Machine, state *clusterpb.RangeState) (err error) {
	for machine.HasStaged() && err == nil {
		err = db.write(pebble.NoSync, func(batch *pebble.Batch) error { return machine.ContinueWrite(batch, state, machine.FirstStaged()) })
	}
	return err
}

// finishStaged starts to propose the steps of the range's staged writes, unless that is under way.
// They were paced before they were staged, since their tables can't be read meanwhile.
func (r *replica) finishStaged() {
	if r.staged.stepping.Swap(true) {
		return
	}
	go func() {
		defer r.staged.finished.Raise()
		defer r.staged.stepping.Store(false)
		ctx, leave, err := r.node.enter(context.Background())
		if err != nil {
			return
		}
		defer leave()
		for tables := r.table.Unfinished(); len(tables) > 0 && err == nil; tables = r.table.Unfinished() {
			step := &clusterpb.Command{Kind: &clusterpb.Command_ContinueWrite{ContinueWrite: slices.Min(tables)}}
			if err = r.node.store.awaitFlushes(ctx); err == nil {
				_, err = r.propose(consensus.WithCost(ctx, step.GetContinueWrite(), stepCost), step)
				r.node.budget.steps.Inc()
			}
		}
		if err != nil {
			wait.Pause(ctx, stepRetryPause)
		}
	}()
}
