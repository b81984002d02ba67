package table

import (
	"math/bits"

	"github.com/cespare/xxhash/v2"

	"trestle/proto/clusterpb"
)

// A range's state record has a tally of its entities: their size with their versions', and the sum of their own hashes. Whatever changes an
// entity changes the tally in the same batch. A split or a range tombstone has no time to read what it takes away,
// so it leaves the tally off by a fixed amount, until a count in the background finds that amount.

// RowHash is an entity's part of its range's RowSum. It is stored, so it can never change.
func RowHash(key, value []byte) uint64 {
	high, low := bits.Mul64(xxhash.Sum64(key)|1, xxhash.Sum64(value)|1)
	return high ^ low
}

// retally takes an entity's old and new values, with nil for none.
func retally(state *clusterpb.RangeState, key, before, after []byte) {
	if before != nil {
		if state.Size -= int64(len(key) + len(before)); state.Sum != nil {
			state.Sum.Value -= RowHash(key, before)
		}
	}
	if after != nil {
		if state.Size += int64(len(key) + len(after)); state.Sum != nil {
			state.Sum.Value += RowHash(key, after)
		}
	}
}

// loseCount notes that entities have left the range unread.
func loseCount(state *clusterpb.RangeState) {
	if state.SizeGuessedAt = state.Index; state.Sum != nil {
		state.Sum.UnknownAt = state.Index
	}
}

// addTally adds in the entities of an absorbed range.
func addTally(state, absorbed *clusterpb.RangeState) {
	if state.Size += absorbed.Size; absorbed.SizeGuessedAt != 0 {
		state.SizeGuessedAt = state.Index
	}
	if state.Sum == nil {
		return
	}
	if state.Sum.Value += absorbed.Sum.GetValue(); absorbed.Sum == nil || absorbed.Sum.UnknownAt != 0 {
		state.Sum.UnknownAt = state.Index
	}
}

// KeepSum has a range keep a RowSum from now on.
func KeepSum(state *clusterpb.RangeState) {
	if state.Sum == nil {
		// A later loss in this same entry must not pass for this one.
		state.Sum = &clusterpb.RowSum{UnknownAt: state.Index - 1}
	}
}

func correctSize(state *clusterpb.RangeState, cmd *clusterpb.CorrectSize) {
	if state.SizeGuessedAt == cmd.GuessedAt {
		state.Size, state.SizeGuessedAt = state.Size-cmd.Error, 0
	}
}

func correctSum(state *clusterpb.RangeState, cmd *clusterpb.CorrectSum) {
	if sum := state.Sum; sum != nil && sum.UnknownAt == cmd.UnknownAt && cmd.UnknownAt != 0 {
		sum.Value, sum.UnknownAt = sum.Value-cmd.Error, 0
	}
}
