package table

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
	"trestle/test/must"
)

// TestNoOrderOfStepsLeavesAKeyInTwoRanges delivers every step that any leader has sent at any later time, again and again.
func TestNoOrderOfStepsLeavesAKeyInTwoRanges(t *testing.T) {
	merged, thawed := 0, 0
	for seed := range uint64(2000) {
		random, spans := rand.New(rand.NewPCG(seed, 0)), keys.EvenSpans(2)
		left := SeedState(&clusterpb.RangeDescriptor{Id: 1, Generation: 3, Span: spans[0].Proto()})
		right := SeedState(&clusterpb.RangeDescriptor{Id: 2, Generation: 1 + random.Uint64N(5), Span: spans[1].Proto()})
		var sent []*clusterpb.Merge
		for range 60 {
			// These are a leader's rules for what it may send.
			switch m := left.Merge; {
			case m == nil && left.MergedAt == 0 && right.Merge == nil:
				m = &clusterpb.Merge{LeftId: 1, LeftGeneration: left.Range.Generation, RightId: 2, RightGeneration: right.Range.Generation}
				sent = append(sent, m.At(clusterpb.Merge_STEP_BEGIN))
			case m == nil:
			case m.Step == clusterpb.Merge_STEP_CANCEL && right.Range.Generation > m.RightGeneration:
				sent = append(sent, m.At(clusterpb.Merge_STEP_END))
			case m.Step == clusterpb.Merge_STEP_CANCEL:
				sent = append(sent, m.At(clusterpb.Merge_STEP_THAW))
			case random.IntN(3) == 0:
				sent = append(sent, m.At(clusterpb.Merge_STEP_CANCEL))
			case right.IsAt(clusterpb.Merge_STEP_FREEZE, m):
				commit := m.At(clusterpb.Merge_STEP_COMMIT)
				commit.Right, sent = proto.CloneOf(right), append(sent, commit)
			default:
				sent = append(sent, m.At(clusterpb.Merge_STEP_FREEZE))
			}
			step, to, wasFrozen := sent[len(sent)-1-random.IntN(1+random.IntN(len(sent)))], left, right.IsFrozen()
			if step.Step == clusterpb.Merge_STEP_FREEZE || step.Step == clusterpb.Merge_STEP_THAW {
				to = right
			}
			to.Index++
			StepMerge(to, step)
			switch absorbed := left.MergedAt != 0; {
			case absorbed && (!right.IsFrozen() || !left.Range.Supersedes(right.Range)):
				t.Fatalf("seed %d: %v has absorbed %v", seed, left, right)
			case !absorbed && right.IsFrozen() && left.Merge == nil:
				t.Fatalf("seed %d: nothing will thaw %v", seed, right)
			case wasFrozen && !right.IsFrozen():
				thawed++
			}
		}
		if left.MergedAt != 0 {
			merged++
		}
	}
	if merged < 100 || thawed < 100 {
		t.Errorf("only %d merged and %d thawed", merged, thawed)
	}
}

func TestAMergeHoldsWhileNeitherRangeSplitsOrChangesItsMembers(t *testing.T) {
	m := &clusterpb.Merge{LeftId: 1, RightId: 2}
	begun := SeedState(&clusterpb.RangeDescriptor{Id: 1, Span: keys.EvenSpans(2)[0].Proto()})
	StepMerge(begun, m.At(clusterpb.Merge_STEP_BEGIN))
	if Split(begun, &clusterpb.Split{Key: keys.EvenSpans(4)[0].End, ChildId: 3}) != nil {
		t.Error("the left range has split")
	}
	commit := m.At(clusterpb.Merge_STEP_COMMIT)
	commit.Right = SeedState(&clusterpb.RangeDescriptor{Id: 2, Span: keys.EvenSpans(2)[1].Proto()})
	if begun.Range.Generation++; StepMerge(begun, commit) {
		t.Error("the left range has committed with members that may lack the right")
	}
}

func TestRangesAgreeOnlyWithTheSameSettingsForTheTablesThatTheyShare(t *testing.T) {
	spans := keys.EvenSpans(2)
	holding := func(slots uint32, version uint64, retired ...*clusterpb.RetiredExpiry) *Machine {
		state := &clusterpb.TableState{Layout: &clusterpb.TableLayout{Id: 1, Slots: slots}, Settings: &clusterpb.TableSettings{Version: version}, Retired: retired}
		return &Machine{tables: map[uint64]State{1: {state}}}
	}
	for name, c := range map[string]struct {
		left, right *Machine
		want        bool
	}{
		"the same":            {holding(2, 1), holding(2, 1), true},
		"one is behind":       {holding(2, 1), holding(2, 2), false},
		"one has none":        {new(Machine), holding(2, 1), false},
		"one retires a rule":  {holding(2, 2), holding(2, 2, new(clusterpb.RetiredExpiry)), false},
		"only one has a slot": {holding(1, 2, new(clusterpb.RetiredExpiry)), holding(1, 1), true},
	} {
		if got := Agree(c.left, c.right, spans[0], spans[1]); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

// splitOff gives the keys from one on to range 2.
func (x *trial) splitOff(key []byte) *trial {
	batch, state := x.store.NewIndexedBatch(), Split(x.state, &clusterpb.Split{Key: key, ChildId: 2})
	x.check(x.AfterSplit(batch, x.state.Range, state.Range, true))
	x.check(batch.Commit(nil))
	return &trial{Machine: must.Get(Open(x.store, 2)), t: x.t, store: x.store, state: state, layout: x.layout}
}

func (x *trial) absorb(right *trial) {
	batch := x.store.NewIndexedBatch()
	absorbState(x.state, right.state)
	end := x.Inherit(must.Get(x.Absorb(batch, x.store, x.state, right.state.Range)))
	x.t.Cleanup(func() { x.check(end()) })
	x.check(batch.Commit(nil))
}

func TestAMergedRangeFindsEveryEntityAtEachStepOfItsBuild(t *testing.T) {
	const last = 2 * stepEntries
	indexed := &clusterpb.TableSettings{Version: 2, Indexes: []*clusterpb.Index{{Id: 2, Property: "N"}}}
	put := func(x *trial, row, n int) {
		x.mustWrite(x.op(entity.InsertOrReplace, fmt.Sprintf("%05d", row), number("N", n)))
	}
	for name, split := range map[string]func(left *trial) (right *trial){
		"the build had passed the keys that came back": func(left *trial) *trial {
			left.configure(indexed)
			right := left.splitOff(left.op(entity.Insert, "00100").Key)
			put(right, last, 0)
			put(right, 200, last)
			return right
		},
		"the right range had the settings but no key": func(left *trial) *trial {
			right := left.splitOff(keys.TableOf(left.layout).AllKeys().Hull().End)
			left.configure(indexed)
			right.configure(indexed)
			return right
		},
		"only the right range had built its index": func(left *trial) *trial {
			right := left.splitOff(left.op(entity.Insert, "1").Key)
			left.configure(indexed)
			right.configure(indexed)
			return right
		},
	} {
		t.Run(name, func(t *testing.T) {
			x := newTrial(t)
			for row := range last + 1 {
				put(x, row, row)
			}
			x.absorb(split(x))
			for building := true; building; x.apply(&clusterpb.Command{Kind: &clusterpb.Command_BuildIndexes{BuildIndexes: 1}}) {
				building = x.IsBuilding()
				chunk := must.Get(x.Scan(t.Context(), x.store, x.scanOf(fmt.Sprint("N eq ", last), nil, 10)))
				if len(chunk.Rows) != 1 {
					t.Fatalf("the plan %q finds %d entities", chunk.Plan, len(chunk.Rows))
				}
			}
		})
	}
}

func TestAMergedRangeTakesTheSettingsOfTheOneThatHadTheTablesKeys(t *testing.T) {
	x := newTrial(t)
	right := x.splitOff(keys.TableOf(x.layout).AllKeys()[0].Start)
	// This raced with the split, and no later change is sent to a range without keys.
	x.configure(&clusterpb.TableSettings{Version: 2})
	right.configure(&clusterpb.TableSettings{Version: 3})
	x.absorb(right)
	must.Equal(t, x.State(1).Settings.Version, 3)
}

func TestAMergedRangeIsCountedAfreshIfTheRightOnesTallyWasAGuess(t *testing.T) {
	left := &clusterpb.RangeState{Index: 20, SizeGuessedAt: 15, Sum: &clusterpb.RowSum{UnknownAt: 15}}
	addTally(left, &clusterpb.RangeState{SizeGuessedAt: 12, Sum: &clusterpb.RowSum{UnknownAt: 12}})
	must.Equal(t, []uint64{left.SizeGuessedAt, left.Sum.UnknownAt}, []uint64{20, 20})
}
