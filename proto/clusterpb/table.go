package clusterpb

import (
	"cmp"

	"google.golang.org/protobuf/proto"
)

// Is reports whether two layouts are of one table, with no fence between them.
func (l *TableLayout) Is(other *TableLayout) bool {
	return l.GetId() == other.GetId() && l.GetEpoch() == other.GetEpoch()
}

// Feed returns the id by which cursors name the table. Neither a truncation nor a rename changes it.
func (t *Table) Feed() uint64 { return cmp.Or(t.FeedId, t.Layout.Id) }

// Successor returns the empty table that takes the name of one that is being truncated. It begins at cut.
func (t *Table) Successor(cut int64) *Table {
	next := proto.CloneOf(t)
	next.Layout.Id, next.Layout.Epoch, next.Handover, next.Origin, next.NeededUntil = t.Handover.SuccessorId, 0, nil, nil, 0
	next.Settings.MinEpoch, next.Settings.BeginsAt, next.SourceId = 0, cut, 0
	return next
}

// ForgetPast makes the record fit for a copy of the table's entities, which has none of its history and which no router knows.
func (t *Table) ForgetPast() {
	t.Layout.Epoch, t.Handover, t.FeedId, t.Predecessors, t.Consumers, t.NeededUntil = 0, nil, 0, nil, nil, 0
	if t.SourceId, t.RetiringVersion, t.Truncations = 0, 0, nil; t.Settings != nil {
		t.Settings.MinEpoch, t.Settings.BeginsAt, t.Settings.Retired = 0, 0, nil
	}
}
