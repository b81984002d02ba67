package outcomes

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"trestle/proto/clusterpb"
)

func TestNoRetryIsAppliedAgainHoweverLateItComes(t *testing.T) {
	store, err := pebble.Open("", &pebble.Options{FS: vfs.NewMem()})
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	batch := store.NewIndexedBatch()
	defer batch.Close()

	random := rand.New(rand.NewPCG(1, 1))
	state := &clusterpb.RangeState{Index: 100, Range: &clusterpb.RangeDescriptor{Id: 1}}
	keeper := NewKeeper(state)
	var sent []*clusterpb.Command
	for step := range 20 * generationSize {
		if random.IntN(4) == 0 {
			state.Index++
		}
		if step%(7*generationSize) == 0 { // A restart, in the middle of an entry.
			keeper = NewKeeper(&clusterpb.RangeState{Index: state.Index - 1})
		}
		number := len(sent) - random.IntN(1<<random.IntN(15))*random.IntN(2)
		first := number < 0 || number == len(sent)
		if first {
			number = len(sent)
			sent = append(sent, &clusterpb.Command{RequestId: fmt.Append(nil, number), BaseIndex: state.Index - 1 - random.Uint64N(3)})
		}
		applied := false
		outcome, err := keeper.Once(batch, state, sent[number], func() (*clusterpb.Outcome, error) {
			applied = true
			return &clusterpb.Outcome{Number: uint64(number)}, nil
		})
		if err != nil || applied != first || outcome.Number != uint64(number) {
			t.Fatalf("step %d, request %d of %d: applied is %v, with %v, %v", step, number, len(sent), applied, outcome, err)
		}
	}
}
