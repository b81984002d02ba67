package datarange

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"trestle/partition/internal/consensus"
	"trestle/partition/internal/store"
	"trestle/proto/clusterpb"
	"trestle/proto/tracing"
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
func (r *Range) whenWhole(ctx context.Context, read func(), tableIDs ...uint64) error {
	if r.Tables.IfWhole(read, tableIDs...) {
		return nil
	}
	defer tracing.Start(ctx, "wait for heavy write").End()
	ctx, cancel := context.WithTimeout(ctx, maxCommandWait)
	defer cancel()
	for {
		finished := r.staged.finished.Next()
		switch {
		case r.Tables.IfWhole(read, tableIDs...):
			return nil
		case !r.Group.IsLeader() || r.Stopped() || r.Ctx.Err() != nil:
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

func (r *Range) awaitWhole(ctx context.Context, tableIDs ...uint64) error {
	return r.whenWhole(ctx, func() {}, tableIDs...)
}

// wholeView returns a view in which none of the tables has a write half done.
func (r *Range) wholeView(ctx context.Context, tables []*clusterpb.TableLayout) (v *store.View, err error) {
	ids := make([]uint64, len(tables))
	for i, layout := range tables {
		ids[i] = layout.Id
	}
	if waitErr := r.whenWhole(ctx, func() { v, err = r.Store.View(r.RangeID) }, ids...); waitErr != nil {
		return nil, waitErr
	}
	return v, err
}

// finishStaged starts to propose the steps of the range's staged writes, unless that is under way.
// They were paced before they were staged, since their tables can't be read meanwhile.
func (r *Range) finishStaged() {
	if r.staged.stepping.Swap(true) {
		return
	}
	go func() {
		defer r.staged.finished.Raise()
		defer r.staged.stepping.Store(false)
		ctx, leave, err := r.Enter(context.Background())
		if err != nil {
			return
		}
		defer leave()
		for tables := r.Tables.Unfinished(); len(tables) > 0 && err == nil; tables = r.Tables.Unfinished() {
			step := &clusterpb.Command{Kind: &clusterpb.Command_ContinueWrite{ContinueWrite: slices.Min(tables)}}
			if err = r.Store.AwaitFlushes(ctx); err == nil {
				_, err = r.stampAndCommit(consensus.WithCost(ctx, step.GetContinueWrite(), stepCost), step)
				r.shared.budget.steps.Inc()
			}
		}
		if err != nil {
			wait.Pause(ctx, stepRetryPause)
		}
	}()
}
