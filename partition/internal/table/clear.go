package table

import (
	"bytes"
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"trestle/proto/clusterpb"
	"trestle/proto/keys"
)

// clear deletes a table's entities in a span, as far as this range holds it, in a time that has a bound.
//
// A few are deleted one by one, which keeps the range's size and its indexes exact. More go by ranges of keys,
// without being read; the size is then counted again, and the indexes are purged.
func (m *Machine) clear(batch *pebble.Batch, state *clusterpb.RangeState, cmd *clusterpb.Clear) (*clusterpb.Outcome, error) {
	held, asked := keys.SpanOf(state.Range.Span), keys.SpanOf(cmd.Keys)
	if refusal := m.refuse(held, asked.Start, cmd.Table); refusal != nil {
		return refusal, nil
	}
	s, spans := m.State(cmd.Table.Id), keysIn(cmd.Table, held.Intersect(asked))
	outcome := &clusterpb.Outcome{End: held.End}
	rows, next, err := readStep(batch, spans, 1+len(s.indexes()))
	if err != nil {
		return nil, err
	}
	if next == nil {
		for _, row := range rows {
			err = errors.Join(err, m.change(batch, state, s, row.key, row.value, nil))
		}
		return outcome, err
	}
	if all := keysIn(cmd.Table, held).Hull(); asked.Contains(all.Start) && bytes.Compare(all.End, asked.End) <= 0 {
		err = m.restartIndexes(batch, s)
	} else {
		err = m.markStale(batch, s, spans.Hull())
	}
	return outcome, errors.Join(err, m.deleteUnread(batch, state, spans))
}

func (m *Machine) drop(batch *pebble.Batch, state *clusterpb.RangeState, table *clusterpb.TableLayout) error {
	return errors.Join(m.markDropped(batch, table.Id), m.deleteUnread(batch, state, keysIn(table, keys.SpanOf(state.Range.Span))))
}

func (m *Machine) markDropped(batch *pebble.Batch, tableID uint64) error {
	m.mu.Lock()
	m.dropped[tableID] = true
	m.mu.Unlock()
	return errors.Join(m.forget(batch, tableID), batch.Set(keys.Dropped(m.rangeID, tableID), nil, nil))
}
