package outcomes

import (
	"github.com/cespare/xxhash/v2"

	"trestle/proto/clusterpb"
)

// generationSize is far more than the requests that a range has in flight, which is how far a busy router's base lags.
const generationSize = 4096

// Keeper stores one replica's outcomes. Nearly every request is a first try with a recent base,
// so it remembers the latest request ids, and spares those requests a search of the store.
type Keeper struct {
	older, newer generation
}

// generation has the ids of all requests applied in entries after an index, until the next generation began.
type generation struct {
	after uint64
	ids   map[uint64]struct{}
}

// NewKeeper returns the Keeper of a replica that starts in the given state, which may be nil.
func NewKeeper(state *clusterpb.RangeState) *Keeper {
	after := state.GetIndex() + 1 // Part of the next entry may be applied already.
	return &Keeper{generation{after: after}, generation{after, make(map[uint64]struct{})}}
}

// mayHave is false only if no try of the request was applied. Any that was came after its base.
func (k *Keeper) mayHave(cmd *clusterpb.Command) bool {
	id := xxhash.Sum64(cmd.RequestId)
	_, inOlder := k.older.ids[id]
	_, inNewer := k.newer.ids[id]
	return inOlder || inNewer || cmd.BaseIndex < k.older.after
}

func (k *Keeper) note(cmd *clusterpb.Command, index uint64) {
	if len(k.newer.ids) == generationSize {
		k.older, k.newer = k.newer, generation{index, make(map[uint64]struct{}, generationSize)}
	}
	k.newer.ids[xxhash.Sum64(cmd.RequestId)] = struct{}{}
}
