package table

import (
	"cmp"
	"slices"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
)

// A range keeps two times. Closed alone decides what has expired, and only a leader's checked time raises it.
// Clock is the last Timestamp. It is usually the same, but an earlier release may have let it run ahead.

// A table with a time to live keeps its Timestamps rising if that delays expiry by no more than this: 10 s, in ticks.
const maxStampLead = 100_000_000

// closeFor closes the range at a command's time, and returns the time at which the command is judged.
// Until a command asks for that, the range behaves as it does in a cluster of version 3.
func (m *Machine) closeFor(state *clusterpb.RangeState, cmd *clusterpb.Command) int64 {
	if !cmd.Closes && state.Closed == 0 {
		return cmd.Time
	}
	if NeedsTime(cmd) {
		state.Closed = max(state.Closed, cmd.Time)
		m.closed.Store(state.Closed)
	}
	return state.Closed
}

// NeedsTime reports whether a command's time has any effect.
func NeedsTime(cmd *clusterpb.Command) bool {
	switch cmd.Kind.(type) {
	case *clusterpb.Command_Write, *clusterpb.Command_ConfigureTable, *clusterpb.Command_Expire, *clusterpb.Command_Close,
		*clusterpb.Command_Clear, *clusterpb.Command_SweepHistory, *clusterpb.Command_Transact, *clusterpb.Command_Decide,
		*clusterpb.Command_ForgetDecisions, *clusterpb.Command_HoldPast, *clusterpb.Command_JournalPin:
		return true
	default:
		return false
	}
}

// nextSharedTime returns the time of the range's next change, for other ranges to go by.
// It leaves out a clock that an earlier release has let run far ahead, which must not spread.
func nextSharedTime(state *clusterpb.RangeState, now int64) int64 {
	if state.Clock > now+maxAttemptAge {
		return now + 1
	}
	return max(now, state.Clock+1)
}

// LatestTime returns a time that none of a range's changes is after, and that is not before now.
// Like nextSharedTime it leaves out a clock that is far ahead, which readers must not wait for.
func LatestTime(state *clusterpb.RangeState, now entity.Ticks) int64 {
	// As in apply, a leader's clock that has been set back counts for nothing.
	reached := max(int64(now), state.Closed)
	return max(reached, nextSharedTime(state, reached)-1)
}

// catchUp comes after each command, so that the next Timestamp is above the closed time.
func catchUp(state *clusterpb.RangeState) {
	state.Clock = max(state.Clock, state.Closed)
	state.Ahead = slices.DeleteFunc(state.Ahead, func(a *clusterpb.TableAhead) bool { return a.Timestamp <= state.Clock })
}

// stamped runs a write, which takes its Timestamp from state.Clock and raises that to any that it stores.
// What lies in the future is then moved to the table's own record, or it would stop every time to live in the range.
func (m *Machine) stamped(state *clusterpb.RangeState, cmd *clusterpb.Command, now int64, write func() (*clusterpb.Outcome, error)) (*clusterpb.Outcome, error) {
	if state.Closed == 0 {
		return write()
	}
	tableID, before := cmd.GetWrite().TableId, state.Clock
	present := max(now, before+1)
	if ahead := aheadOf(state, tableID); ahead != 0 || cmd.LatestTime != 0 {
		state.Clock = max(before, m.State(tableID).stampFloor(present, ahead, cmd.LatestTime))
	}
	outcome, err := write()
	switch {
	case outcome.GetTimestamp() == 0:
		state.Clock = before
	case state.Clock > present:
		raiseAhead(state, tableID, state.Clock)
		state.Clock = present
	}
	return outcome, err
}

// stampFloor returns what a write's Timestamp must be above, in a table that is ahead or while the time is in doubt.
func (s State) stampFloor(present, ahead, latest int64) int64 {
	switch {
	case s.GetSettings().GetExpiry().GetLifetime() == 0:
		return ahead
	case s.isRetiring() || ahead <= max(present, latest)+maxStampLead:
		return max(ahead, latest-1)
	default:
		return latest - 1
	}
}

// isRetiring reports whether the table has a retired rule by a property, which tells its entities from later ones only by their Timestamps.
func (s State) isRetiring() bool {
	return slices.ContainsFunc(s.GetRetired(), func(r *clusterpb.RetiredExpiry) bool { return r.Rule.Property != "" })
}

func findAhead(state *clusterpb.RangeState, tableID uint64) (int, bool) {
	return slices.BinarySearchFunc(state.Ahead, tableID, func(a *clusterpb.TableAhead, id uint64) int { return cmp.Compare(a.TableId, id) })
}

// aheadOf returns a table's highest Timestamp if that is beyond the range's clock, and otherwise 0.
func aheadOf(state *clusterpb.RangeState, tableID uint64) int64 {
	if i, found := findAhead(state, tableID); found {
		return state.Ahead[i].Timestamp
	}
	return 0
}

func raiseAhead(state *clusterpb.RangeState, tableID uint64, timestamp int64) {
	i, found := findAhead(state, tableID)
	if !found {
		state.Ahead = slices.Insert(state.Ahead, i, &clusterpb.TableAhead{TableId: tableID})
	}
	state.Ahead[i].Timestamp = max(state.Ahead[i].Timestamp, timestamp)
}

func forgetAhead(state *clusterpb.RangeState, tableID uint64) {
	if i, found := findAhead(state, tableID); found {
		state.Ahead = slices.Delete(state.Ahead, i, i+1)
	}
}

// InheritTime raises a range's times to those of a range whose entities it takes over.
func InheritTime(heir, from *clusterpb.RangeState) {
	heir.Clock, heir.Closed = max(heir.Clock, from.Clock), max(heir.Closed, from.Closed)
	for _, ahead := range from.Ahead {
		raiseAhead(heir, ahead.TableId, ahead.Timestamp)
	}
}
