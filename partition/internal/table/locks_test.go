package table

import (
	"testing"

	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
	"trestle/test/must"
)

func TestAResolvedLockHoldsUpReadsButNotWritesUntilItsBatchIsCommitted(t *testing.T) {
	m, key := newMachine(1), keys.Table{ID: 1, Slots: 1}.Key(keys.Position("p", "r"))
	write := &clusterpb.Write{TableId: 1, Ops: []*clusterpb.Write_Op{{Kind: uint32(entity.Delete), Key: key}}}
	m.locks.add(&clusterpb.Lock{Attempt: &clusterpb.Attempt{Id: 7}, Time: 100, Write: write})
	m.locks.resolve(7)

	read := &Claim{Keys: map[string]bool{string(key): false}, ReadsUpTo: 100}
	released := m.LockInWay(read)
	must.Equal(t, released != nil && m.HasLocks(), true)
	must.Equal(t, m.isLockedOut(&clusterpb.Command{Kind: &clusterpb.Command_Write{Write: write}}), false)
	m.locks.committed()
	<-released
	must.Equal(t, m.LockInWay(read) == nil && !m.HasLocks(), true)
}

func TestAMergeKeepsOfAHoldOrAPinOnlyWhatBothRangesHad(t *testing.T) {
	left := &clusterpb.RangeState{
		Clock: 500, Closed: 500,
		Holds: []*clusterpb.Hold{{Id: 1, Since: 10, Lapses: 900, At: 50, StampedBy: 60}, {Id: 3, Since: 10, Lapses: 900, At: 50}, {Id: 4, Since: 10, Lapses: 900, At: 50}},
		Pins:  []*clusterpb.Pin{{Id: 1, Done: 10, Lapses: 900}, {Id: 3, Done: 10, Lapses: 900}},
	}
	right := &clusterpb.RangeState{
		Holds: []*clusterpb.Hold{{Id: 1, Since: 20, Lapses: 950, At: 50, StampedBy: 70}, {Id: 2, Since: 20, Lapses: 950, At: 50}, {Id: 4, Since: 20, Lapses: 950}},
		Pins:  []*clusterpb.Pin{{Id: 1, Done: 20, Lapses: 950}, {Id: 2, Done: 20, Lapses: 950}},
	}
	joinHolds(left, right)
	joinPins(left, right)
	want := &clusterpb.RangeState{
		Clock: 500, Closed: 500,
		Holds: []*clusterpb.Hold{
			{Id: 1, Since: 20, Lapses: 950, At: 50, StampedBy: 70}, {Id: 2, Since: 501, Lapses: 950}, {Id: 3, Since: 501, Lapses: 900}, {Id: 4, Since: 20, Lapses: 950},
		},
		Pins: []*clusterpb.Pin{{Id: 1, Done: 20, Lapses: 950}, {Id: 2, Done: 501, Lapses: 950}, {Id: 3, Done: 501, Lapses: 900}},
	}
	if !proto.Equal(left, want) {
		t.Errorf("the merged range has %v", left)
	}
}
