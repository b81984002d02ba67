package recovery

import (
	"context"
	"errors"

	"github.com/cockroachdb/pebble/v2"
	"google.golang.org/protobuf/proto"

	"trestle/partition/internal/catalog"
	"trestle/partition/internal/consensus"
	"trestle/partition/internal/outcomes"
	"trestle/partition/internal/records"
	"trestle/partition/internal/replica"
	"trestle/partition/internal/store"
	"trestle/partition/internal/table"
	"trestle/proto/clusterpb"
	"trestle/proto/keys"
)

// restore puts some spans of the replica in place of whatever db has there, applies its tail, and returns its state after that.
// It writes no state record. A split only shrinks the span, and leaves the child's entities where they are.
func (r *remains) restore(ctx context.Context, db *store.Store, spans []keys.Span) (*clusterpb.RangeState, error) {
	state := proto.CloneOf(r.state)
	for _, span := range spans {
		if err := db.CopyFrom(ctx, r.from, span); err != nil {
			return nil, r.explain(err)
		}
	}
	var machine interface {
		Apply(*pebble.Batch, *clusterpb.RangeState, *clusterpb.Command) (*clusterpb.Outcome, error)
	}
	var tables *table.Machine
	finishStaged := func() error { return nil }
	var err error
	if r.rangeID() == keys.CatalogID {
		machine, err = catalog.Open(db.State, state)
	} else {
		tables, err = table.Open(db.State, r.rangeID())
		machine, finishStaged = tables, func() error { return r.finishStaged(db, tables, state) }
	}
	if err != nil {
		return nil, r.explain(err)
	}
	apply := func(batch *pebble.Batch, cmd *clusterpb.Command) (*clusterpb.Outcome, error) {
		switch {
		case table.Postpones(state, cmd):
			return clusterpb.Refused(clusterpb.Refusal_REFUSAL_MERGING), nil
		case cmd.GetMerge() != nil:
			if table.StepMerge(state, cmd.GetMerge()) {
				return &clusterpb.Outcome{}, r.absorb(ctx, db, batch, tables, state, cmd.GetMerge().Right.Range)
			}
		case cmd.GetSweep() != nil:
			return &clusterpb.Outcome{}, outcomes.Sweep(batch, state)
		case cmd.GetSplit() != nil:
			// The child's locks would refuse a later close. Its tables' settings stay, for keepSettings.
			if table.Split(state, cmd.GetSplit()) != nil {
				tables.NarrowLocks(keys.SpanOf(state.Range.Span))
			}
		case cmd.GetChecksum() == nil:
			return machine.Apply(batch, state, cmd)
		}
		return &clusterpb.Outcome{}, nil
	}
	keeper := outcomes.NewKeeper(state)
	// Each staged write is finished at once, which comes to the same as in its later steps.
	return state, r.explain(errors.Join(finishStaged(), r.tail.Each(func(entry *consensus.Entry) error {
		return errors.Join(ctx.Err(), advanceThrough(state, entry, func(_ int, cmd *clusterpb.Command) error {
			return errors.Join(db.Write(pebble.NoSync, func(batch *pebble.Batch) error {
				_, err := keeper.Once(batch, state, cmd, func() (*clusterpb.Outcome, error) { return apply(batch, cmd) })
				return err
			}), finishStaged())
		}))
	})))
}

// absorb takes the right range from the same survivor, which had it frozen before the commit was proposed.
func (r *remains) absorb(ctx context.Context, db *store.Store, batch *pebble.Batch, tables *table.Machine, state *clusterpb.RangeState, right *clusterpb.RangeDescriptor) error {
	for _, span := range store.SpansOf(right.Id, keys.SpanOf(right.Span)) {
		if err := db.CopyFrom(ctx, r.from, span); err != nil {
			return err
		}
	}
	inheritance, err := tables.Absorb(batch, db.State, state, right)
	return errors.Join(err, tables.Inherit(inheritance)(), records.Clear(batch, keys.RangeRecords(right.Id)))
}

// finishStaged goes on past the operations that a damaged replica has lost.
func (r *remains) finishStaged(db *store.Store, machine *table.Machine, state *clusterpb.RangeState) error {
	for machine.HasStaged() {
		err := db.Write(pebble.NoSync, func(batch *pebble.Batch) error { return machine.ContinueWrite(batch, state, machine.FirstStaged()) })
		if err != nil && !r.damaged {
			return err
		}
	}
	return nil
}

// advanceThrough applies all that is left of an entry.
func advanceThrough(state *clusterpb.RangeState, entry *consensus.Entry, apply func(i int, cmd *clusterpb.Command) error) (err error) {
	for finished := false; !finished && err == nil; {
		finished, err = replica.Advance(state, entry, apply)
	}
	return err
}
