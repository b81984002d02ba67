package table

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"google.golang.org/protobuf/proto"

	"trestle/partition/internal/records"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
)

// Machine applies one range's commands, one at a time.
type Machine struct {
	rangeID uint64
	// closed is the state's, and rises a moment before the store's does.
	closed atomic.Int64

	mu      sync.RWMutex
	dropped map[uint64]bool
	tables  map[uint64]State
	// tended has those of tables that background work must visit. Thousands of others may have only a fence.
	tended map[uint64]State
	// soonest is, by table, the earliest expiry that has been written since TakeSoonest. It is not replicated.
	soonest map[uint64]entity.Ticks

	// splitOff is the tables whose last keys the batch in hand gives away. Their States stay until it is committed:
	// before then, a read that found no expiry or fence would still pass for one of this range's keys.
	splitOff []uint64

	// seekDebt is the tombstones that vacantSpan last stepped over. It seeks again only after as many
	// operations, or a partition that is used as a queue would take ever longer. No result depends on it.
	seekDebt int
	puts     recentPuts
	scratch  []byte

	heir    heir
	staging staging
	locks   locks
	gaps    records.Gaps
	// deleted is the bytes that have been deleted one key at a time since TakeDeleted.
	deleted atomic.Uint64
	// OnLarge, if set, is called before a write holds more than LargeBytes of effects. It may wait.
	OnLarge func()
	// OnHuge, if set, is called before one that may not be staged adds more than StagedBytes to a batch. It may wait too.
	OnHuge func()
}

func newMachine(rangeID uint64) *Machine {
	return &Machine{rangeID: rangeID, dropped: make(map[uint64]bool), tables: make(map[uint64]State), tended: make(map[uint64]State), soonest: make(map[uint64]entity.Ticks)}
}

// Open returns the machine of a range whose records are in store.
func Open(store pebble.Reader, rangeID uint64) (*Machine, error) {
	m, state := newMachine(rangeID), new(clusterpb.RangeState)
	if _, err := records.Get(store, keys.State(rangeID), state); err != nil {
		return nil, err
	}
	m.closed.Store(state.Closed)
	err := records.Each(store, keys.TableStates(rangeID), func(key, value []byte) error {
		s := State{new(clusterpb.TableState)}
		err := proto.Unmarshal(value, s.TableState)
		m.remember(keys.TrailingID(key), s)
		return err
	})
	if err = errors.Join(err, m.findStaged(store), m.locks.load(store, keys.SpanOf(state.GetRange().GetSpan()))); err != nil {
		return nil, err
	}
	return m, records.Each(store, keys.AllDropped(rangeID), func(key, _ []byte) error {
		m.dropped[keys.TrailingID(key)] = true
		return nil
	})
}

// Dropped reports whether a table is deleted. It turns true before the table's entities vanish,
// so a reader that gets false after reading has read them whole.
func (m *Machine) Dropped(tableID uint64) bool {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.dropped[tableID]
}

// Refuses reports whether a table is deleted, or has lost the name by which a router with an epoch knows it.
// Like Dropped, it turns true before the store changes.
func (m *Machine) Refuses(tableID, epoch uint64) bool {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.dropped[tableID] || epoch < m.tables[tableID].GetSettings().GetMinEpoch()
}

// Apply adds a command's effects to an indexed batch and to state.
func (m *Machine) Apply(batch *pebble.Batch, state *clusterpb.RangeState, cmd *clusterpb.Command) (*clusterpb.Outcome, error) {
	if predatesMerge(state, cmd) {
		return clusterpb.Refused(clusterpb.Refusal_REFUSAL_WRONG_RANGE), nil
	}
	// A transaction that has its outcome already must be given that first.
	if cmd.GetTransact() == nil && m.isLockedOut(cmd) {
		return clusterpb.Refused(clusterpb.Refusal_REFUSAL_LOCKED), nil
	}
	if err := m.finishBlockers(batch, state, cmd); err != nil {
		return nil, err
	}
	now := m.closeFor(state, cmd)
	outcome, err := m.applyAt(batch, state, cmd, now)
	catchUp(state)
	return outcome, errors.Join(err, endLapsedHolds(batch, state), endLapsedPins(batch, state))
}

func (m *Machine) applyAt(batch *pebble.Batch, state *clusterpb.RangeState, cmd *clusterpb.Command, now int64) (*clusterpb.Outcome, error) {
	// A change's time is also its Timestamp, unless that is a restored one or has to be later.
	changedAt := max(now, state.Clock+1)
	switch kind := cmd.Kind.(type) {
	case *clusterpb.Command_Write:
		return m.stamped(state, cmd, now, func() (*clusterpb.Outcome, error) { return m.write(batch, state, kind.Write, now, changedAt) })
	case *clusterpb.Command_ContinueWrite:
		return &clusterpb.Outcome{}, m.ContinueWrite(batch, state, kind.ContinueWrite)
	case *clusterpb.Command_Transact:
		return m.transact(batch, state, cmd, now)
	case *clusterpb.Command_Resolve:
		return &clusterpb.Outcome{}, m.resolve(batch, state, kind.Resolve)
	case *clusterpb.Command_Decide:
		return m.decide(batch, state, kind.Decide, now)
	case *clusterpb.Command_ForgetDecisions:
		return &clusterpb.Outcome{}, m.forgetDecisions(batch, state, kind.ForgetDecisions)
	case *clusterpb.Command_HoldPast:
		return hold(state, kind.HoldPast, now), nil
	case *clusterpb.Command_JournalPin:
		return pinJournal(batch, state, kind.JournalPin, now)
	case *clusterpb.Command_SetRole:
		state.Role = state.Role.Later(kind.SetRole)
		return &clusterpb.Outcome{}, nil
	case *clusterpb.Command_Close:
		return &clusterpb.Outcome{}, nil
	case *clusterpb.Command_DropTable:
		forgetAhead(state, kind.DropTable.Id)
		return &clusterpb.Outcome{}, m.drop(batch, state, kind.DropTable)
	case *clusterpb.Command_ConfigureTable:
		return &clusterpb.Outcome{}, m.configure(batch, state, kind.ConfigureTable, now)
	case *clusterpb.Command_BuildIndexes:
		return &clusterpb.Outcome{}, m.stepIndexes(batch, state, kind.BuildIndexes)
	case *clusterpb.Command_Expire:
		return &clusterpb.Outcome{}, m.expire(batch, state, kind.Expire, changedAt)
	case *clusterpb.Command_Clear:
		return m.clear(batch, state, kind.Clear, changedAt)
	case *clusterpb.Command_SweepHistory:
		return &clusterpb.Outcome{}, m.sweepHistory(batch, state, kind.SweepHistory)
	case *clusterpb.Command_CorrectSize:
		correctSize(state, kind.CorrectSize)
		return &clusterpb.Outcome{}, nil
	case *clusterpb.Command_CorrectSum:
		correctSum(state, kind.CorrectSum)
		return &clusterpb.Outcome{}, nil
	default:
		return nil, fmt.Errorf("unknown command %T, perhaps from a newer version", kind)
	}
}

// refuse returns why a command for a key of a table can't be applied here, or nil.
func (m *Machine) refuse(held keys.Span, key []byte, table *clusterpb.TableLayout) *clusterpb.Outcome {
	switch {
	case !held.Contains(key):
		return clusterpb.Refused(clusterpb.Refusal_REFUSAL_WRONG_RANGE)
	case m.Refuses(table.Id, table.Epoch):
		return clusterpb.Refused(clusterpb.Refusal_REFUSAL_TABLE_DROPPED)
	default:
		return nil
	}
}
