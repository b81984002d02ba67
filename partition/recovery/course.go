package recovery

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"

	"google.golang.org/protobuf/proto"

	"trestle/partition/internal/consensus"
	"trestle/partition/internal/records"
	"trestle/partition/internal/table"
	"trestle/proto/clusterpb"
	"trestle/proto/keys"
)

// course is where a replica's log takes it, as far as that can be told without its entities.
type course struct {
	// final is its state at the end of the log, with the time of the last write for a clock.
	final    *clusterpb.RangeState
	children []*clusterpb.RangeState
	// absorbed has the commits of its merges.
	absorbed []*clusterpb.Merge
	// written has the tables that the log writes to.
	written map[uint64]bool
}

// follow works out a replica's course, and notes the ids and dropped tables on the way.
func (p *Plan) follow(ctx context.Context, r *remains) error {
	err := records.Each(r.from, keys.AllDropped(r.rangeID()), func(key, _ []byte) error {
		p.dropped[keys.TrailingID(key)] = true
		return nil
	})
	if err != nil {
		return err
	}
	state := proto.CloneOf(r.state)
	r.course = course{final: state, written: make(map[uint64]bool)}
	err = r.tail.Each(func(entry *consensus.Entry) error {
		p.noteIDs(state.Range)
		return errors.Join(ctx.Err(), advanceThrough(state, entry, func(_ int, cmd *clusterpb.Command) error {
			p.followCommand(r, cmd)
			return nil
		}))
	})
	p.noteIDs(state.Range)
	table.InheritTime(&p.times, state)
	return err
}

func (p *Plan) followCommand(r *remains, cmd *clusterpb.Command) {
	switch kind := cmd.Kind.(type) {
	case *clusterpb.Command_Write:
		r.written[kind.Write.TableId] = true
		p.highestID, r.final.Clock = max(p.highestID, kind.Write.TableId), max(r.final.Clock, cmd.Time)
	case *clusterpb.Command_DropTable:
		// Committed or not, it was sent only after the catalog had committed to the deletion.
		p.dropped[kind.DropTable.Id] = true
	case *clusterpb.Command_Split:
		if child := table.Split(r.final, kind.Split); child != nil {
			r.children = append(r.children, child)
		}
		p.highestID = max(p.highestID, kind.Split.ChildId)
	case *clusterpb.Command_Merge:
		if table.StepMerge(r.final, kind.Merge) {
			r.absorbed = append(r.absorbed, kind.Merge)
			r.damaged = r.damaged || !r.holdsWhole(kind.Merge.RightId)
		}
	}
}

// holdsWhole reports whether the survivor has an undamaged state of a range.
func (s *Survivor) holdsWhole(rangeID uint64) bool {
	return slices.ContainsFunc(s.remains, func(r *remains) bool { return r.rangeID() == rangeID && !r.damaged })
}

// inLayers returns replicas in the order in which to lay them over each other, so that each key ends up with the newest.
//
// A range's start never changes and a split's child starts after its parent, so they go in the order of their starts. But a range
// that has merged away goes before those that took its keys. The replicas of one range go in the order of an election:
// the best comes last, and the others show only where they missed a split whose child did not survive.
// One that is damaged comes before any that is not.
func inLayers(all []*remains) (layers []*remains) {
	slices.SortStableFunc(all, func(a, b *remains) int {
		return cmp.Or(bytes.Compare(a.span().Start, b.span().Start), cmp.Compare(a.rangeID(), b.rangeID()), byElection(a, b))
	})
	generations := make(map[uint64]uint64)
	for _, r := range all {
		generations[r.rangeID()] = max(generations[r.rangeID()], r.final.Range.Generation)
	}
	for _, r := range all {
		// A commit that its right range has outlived is a deposed leader's.
		absorbs := func(m *clusterpb.Merge) bool {
			return m.RightId == r.rangeID() && generations[m.RightId] <= m.RightGeneration
		}
		at := slices.IndexFunc(layers, func(other *remains) bool {
			return other.state.Range.Supersedes(r.state.Range) || slices.ContainsFunc(other.absorbed, absorbs)
		})
		if at < 0 {
			at = len(layers)
		}
		layers = slices.Insert(layers, at, r)
	}
	return layers
}

func byElection(a, b *remains) int {
	return cmp.Or(cmp.Compare(a.soundness(), b.soundness()), a.tail.Compare(b.tail), cmp.Compare(a.state.Index, b.state.Index))
}
