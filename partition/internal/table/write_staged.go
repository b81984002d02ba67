package table

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2"

	"trestle/partition/internal/records"
	"trestle/proto/clusterpb"
	"trestle/proto/keys"
)

// A few kilobytes of merges, or of entities with many indexes, can call for hundreds of megabytes of effects. Such a
// write is staged: it is checked and given its outcome as usual, but only its operations are stored. Later commands
// carry those out in bounded steps, between which other tables have their turns.
//
// Nothing sees it half done. Reads of its table wait, and any other command that changes the table finishes it first.

// ErrStaged means that a read must wait for a staged write.
var ErrStaged = errors.New("a write to the table is half done")

// staging is a range's staged writes, of which a table has at most one.
type staging struct {
	// left is how many operations each has. It belongs to apply.
	left map[uint64]int

	mu sync.RWMutex
	// unfinished keeps a table until its last step is in the store.
	unfinished []uint64
}

func (m *Machine) findStaged(store pebble.Reader) error {
	m.staging.left = make(map[uint64]int)
	err := records.Each(store, keys.StagedOps(m.rangeID), func(key, _ []byte) error {
		m.staging.left[keys.TrailingID(key)]++
		return nil
	})
	m.staging.unfinished = slices.Sorted(maps.Keys(m.staging.left))
	return err
}

// stage stores operations that have been checked.
func (m *Machine) stage(batch *pebble.Batch, state *clusterpb.RangeState, write *clusterpb.Write, checked []checkedOp, changedAt int64) error {
	// Otherwise it ends in this batch. A reader that waited for it would propose a step, which an earlier release can't apply.
	if write.MayStage {
		m.holdReads(write.TableId)
	}
	m.staging.left[write.TableId] = len(write.Ops)
	for i, op := range write.Ops {
		next := checked[i].unconditional(op)
		next.Timestamp = new(stamp(state, op))
		staged := &clusterpb.Write{TableId: write.TableId, IgnoreCase: write.IgnoreCase, ChangedAt: changedAt, Credential: write.Credential, Ops: []*clusterpb.Write_Op{next}}
		if err := records.Put(batch, keys.StagedOp(m.rangeID, write.TableId, i), staged); err != nil {
			return err
		}
	}
	return nil
}

func (m *Machine) holdReads(tableID uint64) {
	m.staging.mu.Lock()
	defer m.staging.mu.Unlock()
	m.staging.unfinished = append(m.staging.unfinished, tableID)
}

// ContinueWrite takes a step of a table's staged write, if it has one.
func (m *Machine) ContinueWrite(batch *pebble.Batch, state *clusterpb.RangeState, tableID uint64) error {
	// The write took its Timestamps, and judged expiry, when it was staged.
	defer func(clock int64) { state.Clock = clock }(state.Clock)
	for spent := 0; m.staging.left[tableID] > 0 && spent < stepBytes; {
		if m.staging.left[tableID]--; m.staging.left[tableID] == 0 {
			delete(m.staging.left, tableID)
		}
		key, staged := keys.StagedOp(m.rangeID, tableID, m.staging.left[tableID]), new(clusterpb.Write)
		found, err := records.Get(batch, key, staged)
		if err != nil {
			return err
		}
		if staged.Clear != nil {
			return errors.Join(batch.Delete(key, nil), m.clearInSteps(batch, state, staged))
		}
		checked, err := m.checkAgain(batch, state.Index, staged, writeTotals{})
		if err == nil && !found {
			err = fmt.Errorf("a staged operation of table %d is missing", tableID)
		} else if err == nil {
			err = m.store(batch, state, staged, checked.ops, staged.ChangedAt)
		}
		if err = errors.Join(err, batch.Delete(key, nil)); err != nil {
			return err
		}
		spent += checked.cost.Total()
	}
	return nil
}

// HasStaged reports, to apply, whether any write is staged.
func (m *Machine) HasStaged() bool { return len(m.staging.left) > 0 }

// FirstStaged returns, to apply, the least table with a staged write. There must be one.
func (m *Machine) FirstStaged() uint64 { return slices.Min(slices.Collect(maps.Keys(m.staging.left))) }

// Blocker returns, to apply, a table whose staged write must be finished before a command.
func (m *Machine) Blocker(cmd *clusterpb.Command) (tableID uint64, found bool) {
	if !m.HasStaged() {
		return 0, false
	}
	if GivesKeysAway(cmd) {
		return m.FirstStaged(), true
	}
	for _, tableID := range m.AppendChanges(nil, cmd) {
		if m.staging.left[tableID] > 0 {
			return tableID, true
		}
	}
	return 0, false
}

// GivesKeysAway reports whether a command is a split or a freeze, which every staged write must be finished before.
func GivesKeysAway(cmd *clusterpb.Command) bool {
	return cmd.GetSplit() != nil || cmd.GetMerge().GetStep() == clusterpb.Merge_STEP_FREEZE
}

// finishBlockers does it in one batch. A replica has by now done it in many.
func (m *Machine) finishBlockers(batch *pebble.Batch, state *clusterpb.RangeState, cmd *clusterpb.Command) (err error) {
	for tableID, found := m.Blocker(cmd); found && err == nil; tableID, found = m.Blocker(cmd) {
		err = m.ContinueWrite(batch, state, tableID)
	}
	return err
}

// AppendChanges appends the tables whose entities or settings a command may change.
func (m *Machine) AppendChanges(tableIDs []uint64, cmd *clusterpb.Command) []uint64 {
	switch kind := cmd.Kind.(type) {
	case *clusterpb.Command_DropTable:
		return append(tableIDs, kind.DropTable.GetId())
	case *clusterpb.Command_ConfigureTable:
		return append(tableIDs, kind.ConfigureTable.GetTable().GetId())
	case *clusterpb.Command_Expire:
		return append(tableIDs, kind.Expire.GetTableId())
	case *clusterpb.Command_Clear:
		return append(tableIDs, kind.Clear.GetTable().GetId())
	case *clusterpb.Command_Resolve:
		for _, key := range m.locks.keysOf(kind.Resolve.Attempt, keys.AllEntities()) {
			tableIDs = append(tableIDs, keys.TableID(key))
		}
	}
	for _, write := range cmd.Writes() {
		tableIDs = append(tableIDs, write.GetTableId())
	}
	return tableIDs
}

// Unfinished returns the tables that have a write half done in the store.
func (m *Machine) Unfinished() []uint64 {
	m.staging.mu.RLock()
	defer m.staging.mu.RUnlock()
	return slices.Clone(m.staging.unfinished)
}

// IfWhole calls read, and returns true, unless one of the tables has a write half done. Apply waits for read.
func (m *Machine) IfWhole(read func(), tableIDs ...uint64) bool {
	m.staging.mu.RLock()
	defer m.staging.mu.RUnlock()
	if slices.ContainsFunc(m.staging.unfinished, func(id uint64) bool { return slices.Contains(tableIDs, id) }) {
		return false
	}
	read()
	return true
}

// Committing must precede the commit of a batch that Apply has filled, and Committed follow it.
func (m *Machine) Committing(batch *pebble.Batch) error { return m.gaps.Committing(batch) }

// Committed reports whether the batch finished a staged write.
func (m *Machine) Committed() (finished bool) {
	m.gaps.Committed()
	m.locks.committed()
	for ; len(m.splitOff) > 0; m.splitOff = m.splitOff[1:] {
		m.evict(m.splitOff[0])
	}
	// Only apply changes the list, so it can look without the lock.
	if len(m.staging.unfinished) == len(m.staging.left) {
		return false
	}
	m.staging.mu.Lock()
	defer m.staging.mu.Unlock()
	m.staging.unfinished = slices.Sorted(maps.Keys(m.staging.left))
	return true
}

// Gaps returns where the range is known to have no keys.
func (m *Machine) Gaps() *records.Gaps { return &m.gaps }
