// Package outcomes makes a range apply each request at most once, however often it is retried.
//
// The range stores the outcome of every request, failures too, and answers a retry with it.
// Outcomes can't be kept for ever, and a try can be delayed for any length of time. So a request
// carries a base, an index that the range had reached before its first try. A sweep forgets
// the outcomes of all bases below some index, and from then on the range refuses those bases.
// No clock takes part.
package outcomes

import (
	"github.com/cockroachdb/pebble/v2"

	"trestle/partition/internal/records"
	"trestle/proto/clusterpb"
	"trestle/proto/keys"
)

// Once returns the stored outcome of cmd's request if it has one, and otherwise stores what apply returns.
// A refusal is not stored: either every later try meets it too, or the router goes on under the same id.
func (k *Keeper) Once(batch *pebble.Batch, state *clusterpb.RangeState, cmd *clusterpb.Command, apply func() (*clusterpb.Outcome, error)) (*clusterpb.Outcome, error) {
	if len(cmd.RequestId) == 0 {
		return apply()
	}
	if cmd.BaseIndex < state.SweptBelow {
		return clusterpb.Refused(clusterpb.Refusal_REFUSAL_STALE_BASE), nil
	}
	key := keys.Outcome(state.Range.Id, cmd.BaseIndex, cmd.RequestId)
	if k.mayHave(cmd) {
		outcome := new(clusterpb.Outcome)
		if found, err := records.Get(batch, key, outcome); found || err != nil {
			return outcome, err
		}
	}
	outcome, err := apply()
	if err != nil || outcome.Refusal != clusterpb.Refusal_REFUSAL_UNSPECIFIED {
		return outcome, err
	}
	state.LastOutcomeIndex = state.Index
	k.note(cmd, state.Index)
	return outcome, records.Put(batch, key, outcome)
}

// Sweep forgets the outcomes whose base is older than the previous sweep.
func Sweep(batch *pebble.Batch, state *clusterpb.RangeState) error {
	swept := keys.Span{
		Start: keys.Outcome(state.Range.Id, state.SweptBelow, nil),
		End:   keys.Outcome(state.Range.Id, state.SweepNext, nil),
	}
	state.SweptBelow, state.SweepNext = state.SweepNext, state.Index
	return records.Clear(batch, swept)
}

// Any reports whether the range may hold outcomes. One that doesn't needs no sweep.
func Any(state *clusterpb.RangeState) bool { return state.LastOutcomeIndex > state.SweptBelow }

// Lasts reports whether an outcome with this base would outlive the next sweep. A leader turns away
// a first try that wouldn't, so that every request can be retried for a whole interval between sweeps.
func Lasts(state *clusterpb.RangeState, base uint64) bool { return base >= state.SweepNext }
