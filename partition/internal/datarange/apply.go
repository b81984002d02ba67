package datarange

import (
	"context"

	"github.com/cockroachdb/pebble/v2"

	"trestle/partition/internal/table"
	"trestle/proto/clusterpb"
)

func (r *Range) Reserve(bytes int) {
	if bytes > table.LargeBytes {
		r.growLarge()
	}
}

// growLarge waits until the node has room for another large batch.
func (r *Range) growLarge() {
	if !r.large {
		r.large = true
		r.shared.budget.largeApplies <- struct{}{}
	}
}

// growHuge waits until no other huge batch is being made, or is still in memory.
func (r *Range) growHuge() {
	if !r.huge {
		r.huge = true
		r.shared.budget.hugeApply <- struct{}{}
		_ = r.Store.AwaitFlushes(context.Background()) // Only the context could make it fail.
	}
}

// Unblock takes a step of a staged write.
func (r *Range) Unblock(batch *pebble.Batch, state *clusterpb.RangeState, command []byte) (stepped bool, err error) {
	if !r.Tables.HasStaged() {
		return false, nil
	}
	cmd := new(clusterpb.Command)
	if err := cmd.UnmarshalVTUnsafe(command); err != nil {
		return false, err
	}
	tableID, blocked := r.Tables.Blocker(cmd)
	if blocked {
		r.growLarge()
		err = r.Tables.ContinueWrite(batch, state, tableID)
	}
	return blocked, err
}

func (r *Range) Apply(batch *pebble.Batch, state *clusterpb.RangeState, cmd *clusterpb.Command) (*clusterpb.Outcome, error) {
	if isStep(cmd) {
		r.growLarge()
	}
	r.makesWork = r.makesWork || cmd.GetWrite() == nil
	return r.Tables.Apply(batch, state, cmd)
}

func (r *Range) Committing(batch *pebble.Batch) error { return r.Tables.Committing(batch) }

func (r *Range) Committed() {
	r.shared.scanTurns.needLastCore()
	if r.huge {
		<-r.shared.budget.hugeApply
	}
	if r.large {
		<-r.shared.budget.largeApplies
	}
	if r.large, r.huge = false, false; r.Tables.Committed() {
		r.staged.finished.Raise()
	}
	if r.makesWork {
		r.makesWork = false
		r.shared.UpkeepDue.Raise()
	}
	r.noteGarbage()
}

// noteGarbage follows a write or a scan. It tells the store what a flush would give back, and has runs of tombstones
// looked for in the background.
func (r *Range) noteGarbage() {
	gaps := r.Tables.Gaps()
	if r.Store.NoteGarbage(r.Tables.TakeDeleted(), gaps.TakeWasted()); gaps.StartSurvey() && r.InUse.TryRLock() {
		go func() {
			defer r.InUse.RUnlock()
			r.Store.Must(gaps.Survey(r.Store.State))
		}()
	}
}
