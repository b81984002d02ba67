package table

import (
	"bytes"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"google.golang.org/protobuf/proto"

	"trestle/partition/internal/records"
	"trestle/proto/clusterpb"
	"trestle/proto/keys"
)

// Every range starts at this index and term, rather than at the start of a log. A replica that
// missed its seeding then finds no entries to replay onto nothing, and has to get a snapshot.
const (
	SeedIndex = 10
	seedTerm  = 1
)

// SeedState returns the state in which a range begins.
func SeedState(descriptor *clusterpb.RangeDescriptor) *clusterpb.RangeState {
	return &clusterpb.RangeState{Index: SeedIndex, Term: seedTerm, Range: descriptor, MembersIndex: SeedIndex}
}

// Split shrinks parent and returns its child's state, or returns nil if the split no longer fits.
// It moves no entity. The outcomes stay with the parent, which is where routers retry.
func Split(parent *clusterpb.RangeState, split *clusterpb.Split) *clusterpb.RangeState {
	span := keys.SpanOf(parent.Range.Span)
	// A non-voter may be waiting for a snapshot of the whole span, and would join the child with nothing.
	hasNonVoter := slices.ContainsFunc(parent.Range.Members, func(m *clusterpb.Member) bool { return !m.Voter })
	changed := parent.Range.Generation != split.Generation || parent.Merge != nil
	if changed || hasNonVoter || !span.Contains(split.Key) || bytes.Equal(span.Start, split.Key) {
		return nil
	}
	parent.Range.Generation++
	child := SeedState(proto.CloneOf(parent.Range))
	child.Range.Id, child.Range.Span.Start, parent.Range.Span.End = split.ChildId, split.Key, split.Key
	InheritTime(child, parent)
	child.Role = parent.Role
	proto.Merge(child, &clusterpb.RangeState{Holds: parent.Holds, Pins: parent.Pins})
	parent.Size /= 2
	if child.Size = parent.Size; parent.Sum != nil {
		KeepSum(child)
	}
	loseCount(parent)
	loseCount(child)
	return child
}

// SeedChild writes the records of a split's child, which inherits the parent's dropped tables.
func SeedChild(batch *pebble.Batch, parentID uint64, child *clusterpb.RangeState) error {
	err := records.Each(batch, keys.AllDropped(parentID), func(key, _ []byte) error {
		return batch.Set(keys.Dropped(child.Range.Id, keys.TrailingID(key)), nil, nil)
	})
	if err != nil {
		return err
	}
	return records.Put(batch, keys.State(child.Range.Id), child)
}
