package datarange

import (
	"context"
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"trestle/partition/internal/table"
	"trestle/proto/clusterpb"
)

// Reserve never waits in a frozen range, which writes next to nothing, and which the range that absorbs it must be able to stop.
func (r *Range) Reserve(bytes int) {
	if bytes > table.LargeBytes && !r.State().IsFrozen() {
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
	r.makesWork = r.makesWork || cmd.GetWrite() == nil && cmd.GetClose() == nil && cmd.GetTransact() == nil && cmd.GetResolve() == nil
	return r.Tables.Apply(batch, state, cmd)
}

// Absorb takes over the tables of a range whose keys have become this one's. Reads fail until done is called, after the batch's commit.
func (r *Range) Absorb(batch *pebble.Batch, state *clusterpb.RangeState, right *clusterpb.RangeDescriptor) (done func(), err error) {
	r.absorptions.Add(1)
	r.makesWork = true
	inheritance, err := r.Tables.Absorb(batch, r.Store.State, state, right)
	return func() { r.absorptions.Add(1) }, errors.Join(err, r.inherit(inheritance))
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
	if r.Tables.HasLocks() {
		r.shared.Locked.Raise()
	}
	r.applied.Raise()
	r.noteGarbage()
}

// noteGarbage follows a write or a scan. It tells the store what a flush would give back, and has runs of tombstones
// looked for in the background.
func (r *Range) noteGarbage() {
	gaps := r.Tables.Gaps()
	if r.Store.NoteGarbage(r.Tables.TakeDeleted(), gaps.TakeWasted()); gaps.StartSurvey() {
		r.Go(func() { r.Store.Must(gaps.Survey(r.Store.State)) })
	}
}
