package partition

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"trestle/partition/internal/consensus"
	"trestle/partition/internal/fixture"
	"trestle/partition/internal/records"
	"trestle/partition/internal/replica"
	"trestle/partition/internal/store"
	"trestle/partition/internal/table"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/keys"
	"trestle/test/must"
)

// startHalves returns a node whose range 1 has been given some commands, and has then split off range 2 at "m".
func startHalves(t *testing.T, cfg Config, before ...*clusterpb.Command) *solo {
	s := startSolo(t, cfg)
	s.run(before...)
	s.splitAt("m")
	must.Await(t, "the child leads", func() bool { return s.Leads(2) })
	return s
}

func (s *solo) runOnRight(commands ...*clusterpb.Command) {
	s.t.Helper()
	for _, cmd := range commands {
		must.Get(s.callLeader(s.t.Context(), 2, &clusterpb.CallRequest{Kind: &clusterpb.CallRequest_Command{Command: cmd}}))
	}
}

func (s *solo) plannedMerge() *clusterpb.Merge {
	return &clusterpb.Merge{LeftId: 1, LeftGeneration: s.rangeState().Range.Generation, RightId: 2, RightGeneration: s.replica(2).State().Range.Generation}
}

func (s *solo) mergeHalves() {
	s.t.Helper()
	must.Equal(s.t, s.call(&clusterpb.CallRequest{Kind: &clusterpb.CallRequest_Merge{Merge: s.plannedMerge()}}).Refusal, 0)
}

func note(kind entity.OpKind, partitionKey string, n int32) *clusterpb.Command {
	cmd := fixture.Write(kind, fixture.Notes, partitionKey, 0)
	cmd.GetWrite().Ops[0].Properties = entity.EncodeProperties([]entity.Property{{Name: "N", Value: entity.Int32(n)}})
	return cmd
}

func TestAMergedRangeHasTheLaterClockAndBothTallies(t *testing.T) {
	s := startHalves(t, Config{}, fixture.Put("a", 0), fixture.Put("x", 0))
	must.Await(t, "both sizes are known", func() bool { return s.rangeState().SizeGuessedAt+s.replica(2).State().SizeGuessedAt == 0 })
	s.ticks.Add(500)
	s.runOnRight(fixture.Put("y", 0))
	s.ticks.Add(-400)
	s.mergeHalves()
	state := s.rangeState()
	if whole, known, _ := store.Recount(s.store.State, state); !whole || !known || state.Closed != 1500 || state.Clock < 1500 {
		t.Errorf("the state is %v", state)
	}
	must.Equal(t, s.backUpNotes(), "20:a 20:x 20:y")
}

func TestAFrozenRangeServesNothingAndTheLeftOneKeepsItsSettings(t *testing.T) {
	s := startHalves(t, Config{}, fixture.Put("x", 0))
	m := s.plannedMerge()
	s.slot(1).merging.Lock()
	s.run(m.At(clusterpb.Merge_STEP_BEGIN).Command())
	s.runOnRight(m.At(clusterpb.Merge_STEP_FREEZE).Command())
	right := s.dataRange(2)

	get := &clusterpb.CallRequest{RangeId: 2, Kind: &clusterpb.CallRequest_Get{Get: &clusterpb.GetRequest{TableId: fixture.Notes, Key: fixture.Key(fixture.Notes, "x")}}}
	// These commands pass the leader's own check, as those do that are already on their way into the log.
	for _, refusal := range []clusterpb.Refusal{
		must.Get(s.Call(t.Context(), get)).Refusal,
		must.Get(right.Propose(t.Context(), fixture.Put("y", 0))).Refusal,
		must.Get(s.dataRange(1).Propose(t.Context(), expireNotes())).Refusal,
		must.Get(refusalFor(right.ReadRange(t.Context(), &clusterpb.ReadRangeRequest{Keys: right.Span().Proto()}, nil))),
	} {
		must.Equal(t, refusal, clusterpb.Refusal_REFUSAL_MERGING)
	}
	s.run(fixture.Put("a", 0))

	// A leader that finds a merge that it is not carrying out cancels it.
	s.slot(1).merging.Unlock()
	must.Await(t, "the merge is undone", func() bool { return s.rangeState().Merge == nil })
	if resp := must.Get(s.Call(t.Context(), get)); resp.GetGet().GetValue() == nil {
		t.Errorf("after the thaw, a read gets %v", resp)
	}
}

func TestAMergedRangeForgetsWhatItKnewOfKeysThatWereElsewhere(t *testing.T) {
	var churn []*clusterpb.Command
	for i := range 600 {
		churn = append(churn, fixture.Put(fmt.Sprint("b", i), 0), fixture.Write(entity.Delete, fixture.Notes, fmt.Sprint("b", i), 0))
	}
	s := startHalves(t, Config{}, churn...)
	insert := func(partitionKey string, absentAt uint64) *clusterpb.Outcome {
		cmd := fixture.Write(entity.Insert, fixture.Notes, partitionKey, 1000)
		cmd.GetWrite().AbsentAt = absentAt
		return must.Get(s.replica(1).Commit(t.Context(), cmd))
	}
	insert("a", s.rangeState().Index)
	// The scan finds the deleted keys, and a survey then sees nothing from them to the end of the table.
	s.scanNotes()
	must.OK(t, s.dataRange(1).Tables.Gaps().Survey(s.store.State))
	looked := s.rangeState().Index
	s.runOnRight(fixture.Put("x", 0))
	s.mergeHalves()
	must.Equal(t, len(s.scanNotes().GetScan().Rows), 2)
	must.Equal(t, insert("x", looked).GetFailure().GetCode(), string(errcode.EntityAlreadyExists))
}

func TestAMergedRangeSweepsAndIndexesWhatItHasGained(t *testing.T) {
	settings := &clusterpb.TableSettings{Version: 1, Expiry: &clusterpb.Expiry{Lifetime: 100}, Indexes: []*clusterpb.Index{{Id: 1, Property: "N"}}}
	s := startHalves(t, Config{SweepInterval: 5 * time.Millisecond}, configureNotes(settings))
	s.runOnRight(note(entity.Insert, "x", 7), note(entity.Insert, "y", 8))
	isIndexed := func(rangeID uint64) bool { return !s.dataRange(rangeID).Tables.IsBuilding() }
	must.Await(t, "the child has its index", func() bool { return isIndexed(2) })
	s.mergeHalves()
	for _, done := range []func() bool{func() bool { return true }, func() bool { return isIndexed(1) }} {
		must.Await(t, "the index is built", done)
		if chunk := s.scanNotesFor("N eq 7").GetScan(); len(chunk.Rows) != 1 || chunk.Plan != "index on N" {
			t.Errorf("a query gets %v", chunk)
		}
	}
	s.ticks.Add(200)
	must.Await(t, "the entities are swept, and the absorbed range's records too", func() bool {
		return s.rangeState().Size == 0 && !must.Get(records.Occupied(s.store.State, keys.RangeRecords(2)))
	})
}

func TestAMergedRangeRefusesTheTablesThatEitherHadDropped(t *testing.T) {
	s := startHalves(t, Config{}, fixture.Put("a", 0))
	s.runOnRight(&clusterpb.Command{Kind: &clusterpb.Command_DropTable{DropTable: fixture.Layout(fixture.Notes)}})
	s.mergeHalves()
	s.reopen(s.replica(1))
	must.Await(t, "it leads again", func() bool { return s.Leads(1) })
	must.Equal(t, s.getNote("x").Refusal, clusterpb.Refusal_REFUSAL_TABLE_DROPPED)
}

func TestRangesWithDifferentSettingsDoNotMerge(t *testing.T) {
	s := startHalves(t, Config{})
	s.run(expireNotes())
	if _, err := s.Call(t.Context(), &clusterpb.CallRequest{RangeId: 1, Kind: &clusterpb.CallRequest_Merge{Merge: s.plannedMerge()}}); !errors.Is(err, errRangesChanged) {
		t.Errorf("got %v", err)
	}
}

func TestAWriteThatWasTurnedAwayIsNotAppliedWhenItsKeyComesBack(t *testing.T) {
	s := startHalves(t, Config{})
	delayed := fixture.Put("x", 0)
	delayed.RequestId, delayed.BaseIndex = []byte("once"), s.rangeState().Index
	must.Equal(t, s.try(delayed), clusterpb.Refusal_REFUSAL_WRONG_RANGE)
	s.mergeHalves()
	must.Equal(t, s.try(delayed), clusterpb.Refusal_REFUSAL_WRONG_RANGE)
	delayed.BaseIndex = s.rangeState().Index
	s.run(delayed)
}

func TestAReadThatOverlapsAMergeIsRefused(t *testing.T) {
	s := startHalves(t, Config{}, expireNotes(), fixture.Put("a", 0))
	s.afterClock.Store(new(s.mergeHalves))
	must.Equal(t, s.getNote("a").Refusal, clusterpb.Refusal_REFUSAL_MERGING)
}

func TestANodeThatIsReadyForACommitKeepsTheFrozenRange(t *testing.T) {
	gone := func(context.Context, uint64, *clusterpb.CallRequest) (*clusterpb.CallResponse, error) {
		return nil, clusterpb.ErrMerged
	}
	s := startHalves(t, Config{CallLeader: gone})
	m := s.plannedMerge()
	s.slot(1).merging.Lock()
	s.run(m.At(clusterpb.Merge_STEP_BEGIN).Command())
	s.runOnRight(m.At(clusterpb.Merge_STEP_FREEZE).Command())
	s.call(&clusterpb.CallRequest{Kind: &clusterpb.CallRequest_AwaitFrozen{AwaitFrozen: &clusterpb.AwaitFrozenRequest{Merge: m}}})

	afterPowerCut, stored := must.Get(store.Open(store.Config{FS: s.files.CrashClone(vfs.CrashCloneCfg{}), Path: "/", Logger: s.cfg.Logger})), new(clusterpb.RangeState)
	must.Get(records.Get(afterPowerCut.State, keys.State(2), stored))
	if must.OK(t, afterPowerCut.Close()); !stored.IsFrozen() {
		t.Errorf("after a power cut, the state is %v", stored)
	}
	if s.removeIfLeftOut(s.replica(2)); s.replica(2) == nil {
		t.Error("the frozen replica was removed when others had absorbed theirs")
	}
}

func TestAFrozenRangeKeepsItsGenerationWhenItsMembersChange(t *testing.T) {
	state := table.SeedState(&clusterpb.RangeDescriptor{Id: 2, Generation: 5})
	state.Merge = &clusterpb.Merge{Step: clusterpb.Merge_STEP_FREEZE}
	must.Get(replica.Advance(state, &consensus.Entry{Index: state.Index + 1, Members: []*clusterpb.Member{soloMember}}, nil))
	must.Equal(t, state.Range.Generation, 5)
}

func TestANodeAnswersForAnAbsorbedRangeOnlyWhileItHasItsOutcomes(t *testing.T) {
	s := startHalves(t, Config{})
	applied, lost := fixture.Put("x", 0), fixture.Put("y", 0)
	applied.RequestId, lost.RequestId = []byte("applied"), []byte("lost")
	s.runOnRight(applied)
	s.mergeHalves()
	retry := func(cmd *clusterpb.Command) clusterpb.Refusal {
		return must.Get(s.Call(t.Context(), &clusterpb.CallRequest{RangeId: 2, InDoubt: true, Kind: &clusterpb.CallRequest_Command{Command: cmd}})).Refusal
	}
	// The first sweep may come at once, so the outcomes last two whole intervals only if they outlive the second.
	for range 3 {
		must.Equal(t, []clusterpb.Refusal{retry(applied), retry(lost)}, []clusterpb.Refusal{0, clusterpb.Refusal_REFUSAL_WRONG_RANGE})
		s.sweepAbsorbed()
	}
	must.Equal(t, retry(applied), clusterpb.Refusal_REFUSAL_NOT_LEADER)
}
