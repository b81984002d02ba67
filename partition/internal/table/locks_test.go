package table

import (
	"testing"

	"google.golang.org/protobuf/proto"

	"trestle/partition/internal/records"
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
		Holds: []*clusterpb.Lease{{Id: 1, Since: 10, Lapses: 900, At: 50, StampedBy: 60}, {Id: 3, Since: 10, Lapses: 900, At: 50}, {Id: 4, Since: 10, Lapses: 900, At: 50}},
		Pins:  []*clusterpb.Lease{{Id: 1, Since: 10, Lapses: 900}, {Id: 3, Since: 10, Lapses: 900}},
	}
	right := &clusterpb.RangeState{
		Holds: []*clusterpb.Lease{{Id: 1, Since: 20, Lapses: 950, At: 50, StampedBy: 70}, {Id: 2, Since: 20, Lapses: 950, At: 50}, {Id: 4, Since: 20, Lapses: 950}},
		Pins:  []*clusterpb.Lease{{Id: 1, Since: 20, Lapses: 950}, {Id: 2, Since: 20, Lapses: 950}},
	}
	joinLeases(left, right)
	want := &clusterpb.RangeState{
		Clock: 500, Closed: 500,
		Holds: []*clusterpb.Lease{
			{Id: 1, Since: 20, Lapses: 950, At: 50, StampedBy: 70}, {Id: 2, Since: 501, Lapses: 950}, {Id: 3, Since: 501, Lapses: 900}, {Id: 4, Since: 20, Lapses: 950},
		},
		Pins: []*clusterpb.Lease{{Id: 1, Since: 20, Lapses: 950}, {Id: 2, Since: 501, Lapses: 950}, {Id: 3, Since: 501, Lapses: 900}},
	}
	if !proto.Equal(left, want) {
		t.Errorf("the merged range has %v", left)
	}
}

// Whether a close is applied depends on the times of the locks, so a replica that restarts must find the same ones.
func TestASplitLeavesAnAttemptTheTimeOfTheLocksThatStay(t *testing.T) {
	x := newTrial(t)
	kept, given := x.op(entity.Insert, "a"), x.op(entity.Insert, "z")
	// A merge brings two parts of an attempt together like this.
	for i, op := range []*clusterpb.Write_Op{given, kept} {
		part := &clusterpb.Transact{Attempt: &clusterpb.Attempt{Id: 1}, Prepare: true, Writes: writeOf(op).Writes(), Places: []uint32{0}}
		x.apply(&clusterpb.Command{Time: int64(100 * (i + 1)), Closes: true, Kind: &clusterpb.Command_Transact{Transact: part}})
	}
	child, batch := Split(x.state, &clusterpb.Split{Key: given.Key, ChildId: 2}), x.store.NewIndexedBatch()
	x.check(x.AfterSplit(batch, x.state.Range, child.Range, false))
	x.check(records.Put(batch, keys.State(1), x.state))
	x.check(x.Committing(batch))
	x.check(batch.Commit(nil))
	x.Committed()
	must.Equal(t, x.OldestLock(), 200)
	x.reload()
	must.Equal(t, x.OldestLock(), 200)
}
