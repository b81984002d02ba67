package table

import (
	"bytes"
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"trestle/partition/internal/records"
	"trestle/proto/clusterpb"
	"trestle/proto/keys"
)

// clear deletes a table's entities in a span, as far as this range holds it, in a time that has a bound.
//
// A few are deleted one by one, which keeps the range's size and its indexes exact. More go by ranges of keys,
// without being read; the size is then counted again, and the indexes are purged.
func (m *Machine) clear(batch *pebble.Batch, state *clusterpb.RangeState, cmd *clusterpb.Clear, changedAt int64) (*clusterpb.Outcome, error) {
	held, asked := keys.SpanOf(state.Range.Span), keys.SpanOf(cmd.Keys)
	if refusal := m.refuse(held, asked.Start, cmd.Table); refusal != nil {
		return refusal, nil
	}
	if refusal := refuseWriter(state, 0); refusal != nil {
		return refusal, nil
	}
	s, spans := m.State(cmd.Table.Id), keysIn(cmd.Table, held.Intersect(asked))
	outcome := &clusterpb.Outcome{End: held.End}
	if s.KeepsHistory() || len(state.Holds)+len(state.Pins) > 0 {
		state.Clock = changedAt
		m.holdReads(cmd.Table.Id)
		left := &clusterpb.Clear{Table: cmd.Table, Keys: held.Intersect(asked).Proto(), Credential: cmd.Credential}
		return outcome, m.clearInSteps(batch, state, &clusterpb.Write{TableId: cmd.Table.Id, Clear: left, ChangedAt: changedAt})
	}
	rows, next, err := readStep(batch, spans, 1+len(s.indexes()))
	if err != nil {
		return nil, err
	}
	if next == nil {
		return outcome, m.deleteRows(batch, state, s, rows, cause{at: keys.WriteAt(changedAt)})
	}
	if all := keysIn(cmd.Table, held).Hull(); asked.Contains(all.Start) && bytes.Compare(all.End, asked.End) <= 0 {
		err = m.restartIndexes(batch, s)
	} else {
		err = m.markStale(batch, s, spans.Hull())
	}
	return outcome, errors.Join(err, m.deleteUnread(batch, state, spans))
}

// clearInSteps is for entities that each need a version, an image or an entry in the journal. What one step leaves is a staged write.
func (m *Machine) clearInSteps(batch *pebble.Batch, state *clusterpb.RangeState, left *clusterpb.Write) error {
	const keysOfHistory = 2
	s := m.State(left.TableId)
	rows, next, err := readStep(batch, keysIn(left.Clear.Table, keys.SpanOf(left.Clear.Keys)), 1+keysOfHistory+len(s.indexes()))
	c := cause{at: keys.WriteAt(left.ChangedAt), credential: left.Clear.Credential}
	if err = errors.Join(err, m.deleteRows(batch, state, s, rows, c)); next == nil {
		return err
	}
	left.Clear.Keys.Start, m.staging.left[left.TableId] = next, 1
	return errors.Join(err, records.Put(batch, keys.StagedOp(m.rangeID, left.TableId, 0), left))
}

func (m *Machine) deleteRows(batch *pebble.Batch, state *clusterpb.RangeState, s State, rows []storedRow, c cause) (err error) {
	for _, row := range rows {
		err = errors.Join(err, m.change(batch, state, s, row.key, row.value, nil, c))
	}
	return err
}

func (m *Machine) drop(batch *pebble.Batch, state *clusterpb.RangeState, table *clusterpb.TableLayout) error {
	held := keys.SpanOf(state.Range.Span)
	return errors.Join(m.markDropped(batch, table.Id), m.deleteUnread(batch, state, append(keysIn(table, held), versionsIn(table, held)...)))
}

func (m *Machine) markDropped(batch *pebble.Batch, tableID uint64) error {
	m.mu.Lock()
	m.dropped[tableID] = true
	m.mu.Unlock()
	return errors.Join(m.forget(batch, tableID), batch.Set(keys.Dropped(m.rangeID, tableID), nil, nil))
}
