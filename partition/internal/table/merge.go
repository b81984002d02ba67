package table

import (
	"bytes"
	"errors"
	"maps"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"trestle/partition/internal/records"
	"trestle/proto/clusterpb"
	"trestle/proto/keys"
)

// Postpones reports whether a merge keeps a range from applying a command for now.
func Postpones(state *clusterpb.RangeState, cmd *clusterpb.Command) bool {
	if state.GetMerge() == nil || cmd.GetMerge() != nil {
		return false
	}
	return state.IsFrozen() || cmd.GetConfigureTable() != nil && state.Merge.Step == clusterpb.Merge_STEP_BEGIN
}

// StepMerge takes a step of a merge, unless that no longer fits, and reports whether the range has absorbed its neighbour.
// Any step may come late, or twice. Those that undo a merge raise the generation, so that none of its other steps fits again.
func StepMerge(state *clusterpb.RangeState, m *clusterpb.Merge) (absorbed bool) {
	descriptor := state.Range
	asPlanned := descriptor.Id == m.LeftId && descriptor.Generation == m.LeftGeneration
	if m.Step == clusterpb.Merge_STEP_FREEZE || m.Step == clusterpb.Merge_STEP_THAW {
		asPlanned = descriptor.Id == m.RightId && descriptor.Generation == m.RightGeneration
	}
	begun := state.IsAt(clusterpb.Merge_STEP_BEGIN, m)
	switch m.Step {
	case clusterpb.Merge_STEP_BEGIN, clusterpb.Merge_STEP_FREEZE:
		if asPlanned && state.Merge == nil {
			state.Merge = m.At(m.Step)
		}
	case clusterpb.Merge_STEP_COMMIT:
		if absorbed = asPlanned && begun; absorbed {
			absorbState(state, m.Right)
		}
	case clusterpb.Merge_STEP_CANCEL:
		if begun {
			state.Merge = m.At(m.Step)
			descriptor.Generation++
		}
	case clusterpb.Merge_STEP_THAW:
		// If the freeze has yet to arrive, this rules it out.
		if state.IsAt(clusterpb.Merge_STEP_FREEZE, m) {
			state.Merge = nil
			descriptor.Generation++
		} else if asPlanned && !state.IsFrozen() {
			descriptor.Generation++
		}
	case clusterpb.Merge_STEP_END:
		if state.IsAt(clusterpb.Merge_STEP_CANCEL, m) {
			state.Merge = nil
		}
	}
	return absorbed
}

func absorbState(left, right *clusterpb.RangeState) {
	left.Merge, left.MergedAt = nil, left.Index
	left.Range.Span.End = bytes.Clone(right.Range.Span.End)
	left.Range.Generation = max(left.Range.Generation, right.Range.Generation) + 1
	InheritTime(left, right)
	left.Role = left.Role.Later(right.Role)
	addTally(left, right)
	joinLeases(left, right)
}

// predatesMerge reports whether a command for certain keys must be sent afresh. The range may have told one try
// of it that they were elsewhere, and now have them back.
func predatesMerge(state *clusterpb.RangeState, cmd *clusterpb.Command) bool {
	return cmd.BaseIndex < state.MergedAt && len(cmd.RequestId) > 0 && (cmd.GetWrite() != nil || cmd.GetClear() != nil || cmd.GetTransact() != nil)
}

// Agree reports whether two ranges keep alike each table that both have keys of, so that one State can serve for both.
// Retired rules can't be combined, since each range retires a rule at its own moment.
func Agree(left, right *Machine, leftSpan, rightSpan keys.Span) bool {
	return !slices.ContainsFunc(slices.Concat(left.States(), right.States()), func(s State) bool {
		ours, theirs := left.State(s.Layout.Id), right.State(s.Layout.Id)
		shared := len(keysIn(s.Layout, leftSpan)) > 0 && len(keysIn(s.Layout, rightSpan)) > 0
		return shared && (ours.GetSettings().GetVersion() != theirs.GetSettings().GetVersion() || len(s.Retired) > 0)
	})
}

// Absorb takes over what a range that has just been absorbed knew of its tables, from its records in the batch's store.
// Its entities stay where they are, and its indexes are built again. Until then they are read from the Inheritance, if any.
func (m *Machine) Absorb(batch *pebble.Batch, store *pebble.DB, state *clusterpb.RangeState, right *clusterpb.RangeDescriptor) (*Inheritance, error) {
	absorbed, err := Open(store, right.Id)
	if err != nil {
		return nil, err
	}
	// What the machine remembers of the store says nothing of the other range's writes.
	m.gaps.Forget()
	m.puts = recentPuts{}
	m.closed.Store(state.Closed)
	err = m.locks.load(store, keys.SpanOf(right.Span))
	for _, tableID := range slices.Sorted(maps.Keys(absorbed.dropped)) {
		if !m.Dropped(tableID) {
			err = errors.Join(err, m.markDropped(batch, tableID))
		}
	}

	gained, whole := keys.SpanOf(right.Span), absorbed.wholeIndexes()
	had := keys.Span{Start: state.Range.Span.Start, End: gained.Start}
	// A change of settings that raced with a split may have left a range the State of a table that it has no keys of.
	for _, s := range m.States() {
		if len(keysIn(s.Layout, had)) == 0 {
			err = errors.Join(err, m.forget(batch, s.Layout.Id))
		}
	}
	for _, theirs := range absorbed.States() {
		if m.Dropped(theirs.Layout.Id) || len(keysIn(theirs.Layout, gained)) == 0 {
			maps.DeleteFunc(whole, func(index indexInTable, _ bool) bool { return index.tableID == theirs.Layout.Id })
			continue
		}
		s := theirs.unbuilt()
		if ours := m.State(theirs.Layout.Id); ours.TableState != nil {
			s = ours.clone()
			// A build may have been further than this when the keys were split off.
			for _, build := range s.Builds {
				if bytes.Compare(build.Next, gained.Start) > 0 {
					build.Next = gained.Start
				}
			}
			s.HistoryFrom, s.FencedAt = max(s.HistoryFrom, theirs.HistoryFrom), max(s.FencedAt, theirs.FencedAt)
			for _, index := range s.allIndexes() {
				if s.isBuilding(index) {
					delete(whole, indexInTable{s.Layout.Id, index.Id})
				} else {
					s.Builds = append(s.Builds, &clusterpb.IndexBuild{Index: index.Id, Next: gained.Start})
				}
			}
		}
		m.noteExpiry(s.Layout.Id, 0)
		err = errors.Join(err, m.save(batch, s))
	}
	if err = errors.Join(err, m.disinherit(), records.Clear(batch, keys.AllIndexes(right.Id))); err != nil {
		return nil, err
	}
	return newInheritance(store, right.Id, whole), nil
}
