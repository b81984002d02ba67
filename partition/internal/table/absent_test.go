package table

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
)

func TestWhatTheLeaderFoundAbsentChangesNoResult(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	told, plain := newTrial(t), newTrial(t)
	var inFlight []*clusterpb.Command
	for step := range 3000 {
		kind := []entity.OpKind{entity.Insert, entity.Insert, entity.InsertOrMerge, entity.Delete, entity.Delete}[random.IntN(5)]
		cmd := writeOf(told.op(kind, fmt.Sprint(random.IntN(6))))
		absent, err := AllAbsent(told.store, cmd.GetWrite())
		if told.check(err); absent {
			cmd.GetWrite().AbsentAt = told.state.Index
		}
		for inFlight = append(inFlight, cmd); len(inFlight) > random.IntN(5); inFlight = inFlight[1:] {
			if random.IntN(20) == 0 {
				told.reload()
			}
			got := told.apply(inFlight[0])
			if want := plain.apply(writeOf(inFlight[0].GetWrite().Ops...)); !proto.Equal(got, want) {
				t.Fatalf("at step %d, %v gave %v, want %v", step, inFlight[0], got, want)
			}
		}
	}
}

func TestAnInsertMeetsAKeyThatAStagedWriteStoredAfterTheLeaderLooked(t *testing.T) {
	x, heavy := withLargeEntities(t)
	insertAfterLook := func(rowKey string) *clusterpb.Command {
		cmd := writeOf(x.op(entity.Insert, rowKey))
		cmd.GetWrite().AbsentAt = x.state.Index
		return cmd
	}
	x.apply(insertAfterLook("first"))
	heavy.GetWrite().MayStage = true
	x.apply(heavy)
	insert := insertAfterLook("restored")
	// A replica takes the steps that block a command before it moves on to that command's index.
	for x.HasStaged() {
		x.state.Index--
		x.apply(continueWrite())
	}
	if outcome := x.apply(insert); outcome.Timestamp != 0 {
		t.Error("the key was inserted twice")
	}
}

// Only a leader that lied can show that there was no lookup.
func TestAReplicaTakesTheLeadersWordForAKeyThatItHasNotStoredSince(t *testing.T) {
	x := newTrial(t)
	x.mustWrite(x.op(entity.Insert, "stored"))
	for _, believed := range []bool{false, true} {
		cmd := writeOf(x.op(entity.Insert, "stored"))
		cmd.GetWrite().AbsentAt = x.state.Index
		if outcome := x.apply(cmd); (outcome.Timestamp != 0) != believed {
			t.Errorf("got %v, though the leader should be believed: %v", outcome, believed)
		}
	}
}
