package recovery

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/raft"
	"google.golang.org/protobuf/proto"

	"trestle/partition/internal/catalog"
	"trestle/partition/internal/consensus"
	"trestle/partition/internal/fixture"
	"trestle/partition/internal/records"
	"trestle/partition/internal/store"
	"trestle/partition/internal/table"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
	"trestle/test/must"
)

// These tests write survivors' stores by hand, to get states that a real crash leaves only by luck.

// rangeOf describes a range on the nodes a, b and c, between two PartitionKeys of notes, or "" for no bound.
func rangeOf(id uint64, from, to string) *clusterpb.RangeDescriptor {
	span := keys.AllEntities()
	if from != "" {
		span.Start = fixture.CutAt(from)
	}
	if to != "" {
		span.End = fixture.CutAt(to)
	}
	if id == keys.CatalogID {
		span = keys.Span{}
	}
	return &clusterpb.RangeDescriptor{Id: id, Span: span.Proto(), Generation: 1, Members: []*clusterpb.Member{
		{Node: "a", Replica: 11, Voter: true}, {Node: "b", Replica: 12, Voter: true}, {Node: "c", Replica: 13, Voter: true},
	}}
}

func splitAt(partitionKey string, childID uint64) *clusterpb.Command {
	return &clusterpb.Command{Kind: &clusterpb.Command_Split{Split: &clusterpb.Split{Key: fixture.CutAt(partitionKey), ChildId: childID, Generation: 1}}}
}

// wreck is a node's store on its way to being a survivor.
type wreck struct {
	t    *testing.T
	node string
	*store.Store
}

func newWreck(t *testing.T, node string) *wreck {
	db, err := store.Open(store.Config{FS: vfs.NewMem(), Path: "/", Logger: slog.New(slog.DiscardHandler)})
	must.OK(t, err)
	return &wreck{t, node, db}
}

func (w *wreck) put(key []byte, record proto.Message) {
	must.OK(w.t, w.Write(pebble.NoSync, func(batch *pebble.Batch) error { return records.Put(batch, key, record) }))
}

// holds adds a replica that has applied the given writes, one to an entry.
func (w *wreck) holds(descriptor *clusterpb.RangeDescriptor, applied ...*clusterpb.Command) *wreck {
	state := table.SeedState(descriptor)
	machine, err := table.Open(w.State, descriptor.Id)
	must.OK(w.t, err)
	for _, cmd := range applied {
		if state.Index++; cmd.GetMerge() != nil {
			table.StepMerge(state, cmd.GetMerge())
			continue
		}
		must.OK(w.t, w.Write(pebble.NoSync, func(batch *pebble.Batch) error {
			_, err := machine.Apply(batch, state, cmd)
			return err
		}))
	}
	w.put(keys.State(descriptor.Id), state)
	w.put(keys.Replica(descriptor.Id), &clusterpb.ReplicaRecord{Replica: descriptor.MemberOn(w.node).Replica})
	return w.logs(descriptor.Id, 1)
}

// logs gives a replica entries after its state. With term 0, the log disagrees with the state.
func (w *wreck) logs(rangeID, term uint64, commands ...*clusterpb.Command) *wreck {
	state := new(clusterpb.RangeState)
	_, err := records.Get(w.State, keys.State(rangeID), state)
	must.OK(w.t, err)
	entries := []*raft.Log{{Index: state.Index, Term: min(term, state.Term), Type: raft.LogNoop}}
	for i, cmd := range commands {
		data, err := proto.Marshal(cmd)
		must.OK(w.t, err)
		data, err = proto.Marshal(&clusterpb.Proposals{Commands: [][]byte{data}})
		must.OK(w.t, err)
		entries = append(entries, &raft.Log{Index: state.Index + 1 + uint64(i), Term: term, Type: raft.LogCommand, Data: data})
	}
	must.OK(w.t, consensus.SharedLog(w.Log, rangeID, state.Range.MemberOn(w.node).Replica).StoreLogs(entries))
	return w
}

func (w *wreck) holdsCatalog(more ...*clusterpb.Table) *wreck {
	first := []*clusterpb.Record{
		{Kind: &clusterpb.Record_Settings{Settings: &clusterpb.Settings{Replicas: 3, NextId: 30}}},
		{Kind: &clusterpb.Record_Account{Account: &clusterpb.Account{Name: "shop"}}},
		{Kind: &clusterpb.Record_Node{Node: &clusterpb.Node{Id: "a"}}},
	}
	for _, t := range append(more, &clusterpb.Table{Account: "shop", Name: "notes", Layout: fixture.Layout(fixture.Notes)}) {
		first = append(first, &clusterpb.Record{Kind: &clusterpb.Record_Table{Table: t}})
	}
	state := table.SeedState(rangeOf(keys.CatalogID, "", ""))
	w.holds(state.Range)
	must.OK(w.t, w.Write(pebble.NoSync, func(batch *pebble.Batch) error { return catalog.Seed(batch, state, first) }))
	w.put(keys.State(keys.CatalogID), state)
	return w
}

func planFrom(t *testing.T, wrecks ...*wreck) (*Plan, error) {
	var survivors []*Survivor
	for _, w := range wrecks {
		must.OK(t, w.Close())
		survivor, err := OpenSurvivor(t.Context(), w.node, w.FS, w.Path, nil)
		must.OK(t, err)
		t.Cleanup(func() { must.OK(t, survivor.Close()) })
		survivors = append(survivors, survivor)
	}
	return NewPlan(t.Context(), survivors, slog.New(slog.DiscardHandler))
}

// recoverFrom checks the fate of each part and the entities, as PartitionKey@Timestamp, and returns the new store.
func recoverFrom(t *testing.T, wantParts, wantEntities string, wrecks ...*wreck) (*Plan, *Survivor) {
	t.Helper()
	plan, err := planFrom(t, wrecks...)
	must.OK(t, err)
	disk := vfs.NewCrashableMem()
	must.OK(t, plan.Write(t.Context(), "new", disk, "/"))
	result, err := OpenSurvivor(t.Context(), "new", disk.CrashClone(vfs.CrashCloneCfg{}), "/", nil)
	must.OK(t, err)
	t.Cleanup(func() { must.OK(t, result.Close()) })

	var parts, entities []string
	for _, part := range plan.Parts {
		switch {
		case part.Lost():
			parts = append(parts, "lost")
		case part.Whole:
			parts = append(parts, fmt.Sprint(part.RangeID, " whole"))
		default:
			parts = append(parts, fmt.Sprint(part.RangeID, " through ", int64(part.Last)))
		}
	}
	must.OK(t, records.Each(result.store.State, keys.AllEntities(), func(key, value []byte) error {
		_, partitionKey, err := keys.NamePartition(key)
		entities = append(entities, fmt.Sprint(partitionKey, "@", int64((&entity.Row{Value: value}).Timestamp())))
		return err
	}))
	if diff := cmp.Diff([]string{wantParts, wantEntities}, []string{strings.Join(parts, ", "), strings.Join(entities, " ")}); diff != "" {
		t.Errorf("the parts and the entities (-want +got):\n%s", diff)
	}
	return plan, result
}

func TestRecoveryAppliesATailAsItsRangeWould(t *testing.T) {
	retried := fixture.Put("b", 200)
	retried.RequestId, retried.BaseIndex = []byte("once"), table.SeedIndex
	a := newWreck(t, "a").holdsCatalog().holds(rangeOf(1, "", ""), fixture.Put("a", 100), fixture.Put("x", 110)).logs(1, 1,
		retried, fixture.Put("b", 210), retried, fixture.Write(entity.Insert, fixture.Notes, "a", 220), fixture.Put("y", 230), splitAt("m", 40), fixture.Put("z", 240), fixture.Put("c", 5))
	if plan, _ := recoverFrom(t, "1 through 240, 40 through 230", "a@100 b@210 c@231 x@110 y@230", a); plan.Parts[0].Applied != 110 {
		t.Errorf("the applied state ends at %d", plan.Parts[0].Applied)
	}
}

// lockOn prepares a transaction that is never decided.
func lockOn(partitionKey string, time int64) *clusterpb.Command {
	attempt := &clusterpb.Attempt{Id: uint64(time), Anchor: fixture.Key(fixture.Notes, "anchor"), Token: []byte(partitionKey)}
	part := &clusterpb.Transact{Attempt: attempt, Prepare: true, Writes: fixture.Put(partitionKey, 0).Writes(), Places: []uint32{0}}
	return &clusterpb.Command{Time: time, Closes: true, Kind: &clusterpb.Command_Transact{Transact: part}}
}

func TestRecoveryKeepsOnlyTheParentsLocksAfterASplit(t *testing.T) {
	closing := &clusterpb.Command{Time: 500, Closes: true, Kind: &clusterpb.Command_Close{Close: &clusterpb.Close{At: 500}}}
	a := newWreck(t, "a").holdsCatalog().holds(rangeOf(1, "", "")).logs(1, 1,
		lockOn("x", 100), splitAt("n", 41), closing, fixture.Put("a", 200))
	recoverFrom(t, "1 through 200, 41 through 0", "a@501", a)

	a = newWreck(t, "a").holdsCatalog().holds(rangeOf(1, "", "")).logs(1, 1,
		lockOn("b", 100), splitAt("n", 41), fixture.Put("b", 200))
	recoverFrom(t, "1 through 200, 41 through 0", "", a)
}

func TestRecoveryFinishesAStagedWrite(t *testing.T) {
	heavy := func(time int64, prefix string) *clusterpb.Command {
		cmd := &clusterpb.Command{Time: time, Kind: &clusterpb.Command_Write{Write: &clusterpb.Write{TableId: fixture.Notes, MayStage: true}}}
		for i := range 8 {
			op := &clusterpb.Write_Op{Kind: uint32(entity.Insert), Key: fixture.Key(fixture.Notes, fmt.Sprint(prefix, i)), Properties: entity.EncodeProperties(fixture.Blobs(15, entity.MaxBinaryBytes))}
			cmd.GetWrite().Ops = append(cmd.GetWrite().Ops, op)
		}
		return cmd
	}
	stored := newWreck(t, "a").holdsCatalog().holds(rangeOf(1, "", ""), heavy(100, "a"))
	if staged, err := records.Occupied(stored.State, keys.StagedOps(1)); !staged {
		t.Fatalf("the write was not staged: %v", err)
	}
	const entities = "a0@100 a1@100 a2@100 a3@100 a4@100 a5@100 a6@100 a7@100"
	recoverFrom(t, "1 through 100", entities, stored)
	recoverFrom(t, "1 through 100", entities, newWreck(t, "a").holdsCatalog().holds(rangeOf(1, "", "")).logs(1, 1, heavy(100, "a")))
}

func TestRecoveryPrefersTheHigherTermToTheLongerLog(t *testing.T) {
	a := newWreck(t, "a").holdsCatalog().holds(rangeOf(1, "", "")).logs(1, 3, fixture.Put("new", 200))
	b := newWreck(t, "b").holds(rangeOf(1, "", "")).logs(1, 2, fixture.Put("deposed", 100), fixture.Put("deposed", 110))
	recoverFrom(t, "1 whole", "new@200", a, b)
}

func TestRecoveryIgnoresALogFromBeforeASnapshot(t *testing.T) {
	a := newWreck(t, "a").holdsCatalog().holds(rangeOf(1, "", ""), fixture.Put("a", 100)).logs(1, 0, fixture.Put("deposed", 90))
	recoverFrom(t, "1 through 100", "a@100", a)
}

func TestRecoveryLaysAChildOverAParentThatMissedTheSplit(t *testing.T) {
	behind := newWreck(t, "a").holdsCatalog().holds(rangeOf(1, "", ""), fixture.Put("a", 100), fixture.Put("n", 110), fixture.Put("x", 120))
	// The child has deleted n, and split again. Its own child did not survive, so x is the parent's old one.
	ahead := newWreck(t, "b").holds(rangeOf(1, "", "m"), fixture.Put("a", 100), fixture.Put("a", 130), fixture.Put("a", 140), fixture.Put("b", 150)).holds(rangeOf(40, "m", "t"), fixture.Put("o", 200))
	recoverFrom(t, "1 whole, 40 whole, 1 through 120", "a@140 b@150 o@200 x@120", ahead, behind)
}

func TestRecoveryCountsNoVoteOfAReplicaThatWasDeleted(t *testing.T) {
	a := newWreck(t, "a").holdsCatalog().holds(rangeOf(1, "", ""), fixture.Put("x", 100)).logs(1, 1, splitAt("m", 40))
	b := newWreck(t, "b").holds(rangeOf(1, "", "m"))
	b.put(keys.Replica(40), &clusterpb.ReplicaRecord{Replica: 12, Removed: true})
	recoverFrom(t, "1 whole, 40 through 100", "x@100", a, b)
}

func TestRecoveryTilesLostKeysAndReusesNothing(t *testing.T) {
	const unknown = 77
	a := newWreck(t, "a").holdsCatalog().holds(rangeOf(2, "g", "m"), fixture.Put("h", 900)).holds(rangeOf(3, "t", ""), fixture.Write(entity.Insert, unknown, "u", 100))
	plan, result := recoverFrom(t, "lost, 2 through 900, lost, 3 through 100", "h@900", a)
	if plan.CatalogWhole || !cmp.Equal(plan.Unknown, []uint64{unknown}) {
		t.Errorf("the catalog is whole: %v; the unknown tables are %v", plan.CatalogWhole, plan.Unknown)
	}
	next, highest := keys.AllEntities().Start, uint64(0)
	for _, r := range result.remains[1:] {
		self := r.state.Range.MemberOn("new")
		if string(r.span().Start) != string(next) || r.state.Clock != 900 || r.state.SizeGuessedAt == 0 ||
			r.rangeID() <= unknown || len(r.state.Range.Members) != 1 || self.GetReplica() <= unknown {
			t.Errorf("after %x comes %v", next, r.state)
		}
		next, highest = r.span().End, max(highest, r.rangeID(), self.GetReplica())
	}
	again, err := NewPlan(t.Context(), []*Survivor{result}, slog.New(slog.DiscardHandler))
	must.OK(t, err)
	if settings := again.catalog.Settings(); len(result.remains) != 5 || string(next) != string(keys.AllEntities().End) ||
		settings.Replicas != 1 || settings.NextId <= highest || len(again.catalog.Nodes()) > 0 || len(again.catalog.Ranges()) != 5 {
		t.Errorf("%d replicas end at %x, and the catalog is %v", len(result.remains), next, again.catalog.Whole())
	}
}

func TestRecoveryFinishesDeletionsAndFollowsTheCatalogsLog(t *testing.T) {
	const marked, dropped, created = 21, 22, 30
	create := &clusterpb.CreateTable{Table: &clusterpb.TableName{Account: "shop", Name: "created"}, Slots: 1}
	a := newWreck(t, "a").holdsCatalog(
		&clusterpb.Table{Account: "shop", Name: "marked", Layout: fixture.Layout(marked), Deleting: true},
		&clusterpb.Table{Account: "shop", Name: "dropped", Layout: fixture.Layout(dropped)},
	).logs(keys.CatalogID, 1, &clusterpb.Command{Kind: &clusterpb.Command_CreateTable{CreateTable: create}})
	a.holds(rangeOf(1, "", "m")).logs(1, 1, &clusterpb.Command{Kind: &clusterpb.Command_DropTable{DropTable: fixture.Layout(dropped)}})
	a.holds(rangeOf(2, "m", ""), fixture.Write(entity.Insert, marked, "m", 1), fixture.Write(entity.Insert, dropped, "d", 2), fixture.Write(entity.Insert, created, "c", 3))
	plan, result := recoverFrom(t, "1 through 0, 2 through 3", "c@3", a)
	again, err := NewPlan(t.Context(), []*Survivor{result}, slog.New(slog.DiscardHandler))
	must.OK(t, err)
	names := func(tables []*clusterpb.Table) (names string) {
		for _, t := range tables {
			names += t.Name + " "
		}
		return names
	}
	if got := names(plan.Deleted) + "/ " + names(again.catalog.AllTables()); got != "dropped marked / created notes " || len(plan.Unknown) > 0 {
		t.Errorf("deleted / kept: %s; unknown: %v", got, plan.Unknown)
	}
}

func TestRecoveryKeepsDeletedTablesAndFinishesTheirFences(t *testing.T) {
	const deleting, renaming, truncating, successor = 21, 22, 23, 24
	fenced := func(name string, id uint64, handover *clusterpb.Handover) *clusterpb.Table {
		return &clusterpb.Table{
			Account: "shop", Name: name, Layout: fixture.Layout(id), Handover: handover, FeedId: 7, Consumers: []*clusterpb.Consumer{{Name: "cache"}},
			Settings: &clusterpb.TableSettings{Version: 2, MinEpoch: 1, History: 1000},
		}
	}
	deleted := fenced("deleted", deleting, nil)
	deleted.Deleting, deleted.Deletion = true, &clusterpb.Deletion{KeptUntil: 9}
	a := newWreck(t, "a").holdsCatalog(deleted, fenced("old", renaming, &clusterpb.Handover{NewName: "renamed"}),
		fenced("truncated", truncating, &clusterpb.Handover{SuccessorId: successor, Deletion: &clusterpb.Deletion{KeptUntil: 9}}))
	a.holds(rangeOf(1, "", ""), fixture.Write(entity.Insert, deleting, "d", 1), fixture.Write(entity.Insert, truncating, "t", 2), fixture.Write(entity.Insert, successor, "s", 3))
	_, result := recoverFrom(t, "1 through 3", "d@1 t@2 s@3", a)
	again := must.Get(NewPlan(t.Context(), []*Survivor{result}, slog.New(slog.DiscardHandler)))
	var got []string
	feeds := map[uint64]bool{0: true, 7: true}
	for _, table := range slices.Concat(again.Tables, again.Undeletable) {
		got = append(got, fmt.Sprint(table.Name, " ", table.Layout.Id, " ", table.Deletion != nil))
		if feeds[table.FeedId] || table.FeedId >= again.catalog.Settings().NextId || len(table.Consumers)+len(table.Predecessors) > 0 ||
			table.Layout.Epoch < table.Settings.GetMinEpoch() {
			t.Errorf("a recovered table is %v", table)
		}
		feeds[table.FeedId] = true
	}
	must.Equal(t, got[1:], []string{"renamed 22 false", "truncated 24 false", "deleted 21 true", "truncated 23 true"})
}

func TestRecoveryNeedsTheCatalog(t *testing.T) {
	if _, err := planFrom(t, newWreck(t, "a").holds(rangeOf(1, "", ""))); !errors.Is(err, ErrNoCatalog) {
		t.Errorf("got %v", err)
	}
}

func TestRecoveryCopiesARangeLargerThanOneBatch(t *testing.T) {
	var writes []*clusterpb.Command
	var want []string
	for i := int64(11); i < 40; i++ {
		cmd := fixture.Put(fmt.Sprint(i), i)
		cmd.GetWrite().Ops[0].Properties = make([]byte, 400<<10)
		writes, want = append(writes, cmd), append(want, fmt.Sprint(i, "@", i))
	}
	recoverFrom(t, "1 through 39", strings.Join(want, " "), newWreck(t, "a").holdsCatalog().holds(rangeOf(1, "", ""), writes...))
}

// merging is that of range 2, from "m" on, into range 1.
var merging = &clusterpb.Merge{LeftId: 1, LeftGeneration: 1, RightId: 2, RightGeneration: 1}

// beginsMerge adds both ranges, as they are when the commit is proposed, and returns the commit.
func (w *wreck) beginsMerge() *clusterpb.Command {
	w.holds(rangeOf(1, "", "m"), fixture.Put("a", 100), merging.At(clusterpb.Merge_STEP_BEGIN).Command())
	w.holds(rangeOf(2, "m", ""), fixture.Put("x", 110), fixture.Put("y", 120), merging.At(clusterpb.Merge_STEP_FREEZE).Command())
	commit := merging.At(clusterpb.Merge_STEP_COMMIT)
	commit.Right = new(clusterpb.RangeState)
	must.Get(records.Get(w.State, keys.State(2), commit.Right))
	return commit.Command()
}

func TestRecoveryFollowsAMergeInALog(t *testing.T) {
	a, b := newWreck(t, "a").holdsCatalog(), newWreck(t, "b")
	a.logs(1, 1, a.beginsMerge(), fixture.Write(entity.Delete, fixture.Notes, "x", 200), fixture.Put("z", 210))
	b.beginsMerge()
	b.logs(2, 1, fixture.Put("refused", 130))
	recoverFrom(t, "1 whole", "a@100 y@120 z@210", a, b)
}

func TestRecoveryTakesOverTheLocksOfAnAbsorbedRange(t *testing.T) {
	a := newWreck(t, "a").holdsCatalog().holds(rangeOf(1, "", "m"), merging.At(clusterpb.Merge_STEP_BEGIN).Command())
	a.holds(rangeOf(2, "m", ""), lockOn("x", 100), merging.At(clusterpb.Merge_STEP_FREEZE).Command())
	commit := merging.At(clusterpb.Merge_STEP_COMMIT)
	commit.Right = new(clusterpb.RangeState)
	must.Get(records.Get(a.State, keys.State(2), commit.Right))
	recoverFrom(t, "1 through 210", "y@210", a.logs(1, 1, commit.Command(), fixture.Put("x", 200), fixture.Put("y", 210)))
}

func TestRecoveryLaysAMergedRangeOverAReplicaThatMissedTheMerge(t *testing.T) {
	merged := rangeOf(1, "", "")
	merged.Generation = 2
	a := newWreck(t, "a").holdsCatalog().holds(merged, fixture.Put("a", 100), fixture.Put("a", 101), fixture.Put("y", 300))
	b := newWreck(t, "b")
	b.beginsMerge()
	recoverFrom(t, "1 whole", "a@101 y@300", a, b)
}

func TestRecoveryPrefersAThawedRangeToADeposedLeadersCommit(t *testing.T) {
	a, b := newWreck(t, "a").holdsCatalog(), newWreck(t, "b")
	a.logs(1, 1, a.beginsMerge())
	b.holds(rangeOf(2, "m", ""), fixture.Put("x", 110), fixture.Put("y", 120), merging.At(clusterpb.Merge_STEP_FREEZE).Command())
	b.logs(2, 1, merging.At(clusterpb.Merge_STEP_THAW).Command(), fixture.Put("x", 400))
	recoverFrom(t, "1 whole, 2 whole", "a@100 x@400 y@120", a, b)
}

func TestRecoveryTrustsAFrozenRangeOnlyIfItWasSurelyNotAbsorbed(t *testing.T) {
	a, b := newWreck(t, "a").holdsCatalog(), newWreck(t, "b")
	a.beginsMerge()
	b.beginsMerge()
	recoverFrom(t, "1 whole, 2 whole", "a@100 x@110 y@120", a, b)

	a, b = newWreck(t, "a").holdsCatalog(), newWreck(t, "b")
	a.beginsMerge()
	b.beginsMerge()
	b.put(keys.Replica(1), &clusterpb.ReplicaRecord{Replica: 12, Removed: true})
	recoverFrom(t, "1 through 100, 2 through 120", "a@100 x@110 y@120", a, b)
}

func TestAStoreThatWasSetAsideYieldsEvenToADamagedOne(t *testing.T) {
	current := &remains{Survivor: new(Survivor), state: &clusterpb.RangeState{Index: 1}, damaged: true}
	old := &remains{Survivor: &Survivor{node: "a", SetAside: true}, state: &clusterpb.RangeState{Index: 2}}
	must.Equal(t, byElection(old, current), -1)
	member := &clusterpb.Member{Node: "a", Replica: 1}
	must.Equal(t, old.speaksFor(1, member), false)
	old.SetAside = false
	must.Equal(t, old.speaksFor(1, member), true)
}
