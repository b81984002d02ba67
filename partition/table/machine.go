// Package table is the state machine of a data range: a command and a store batch in, an outcome out.
// It uses no Raft, network or clock. An error from it means that the store has failed.
package table

import (
	"fmt"
	"sync"

	"github.com/cockroachdb/pebble/v2"

	"trestle/partition/keys"
	"trestle/partition/records"
	"trestle/proto/clusterpb"
)

// Machine applies one range's commands, one at a time.
type Machine struct {
	mu      sync.RWMutex
	dropped map[uint64]bool
	// seekDebt is the tombstones that vacantSpan last stepped over. It seeks again only after as many
	// operations, or a partition that is used as a queue would take ever longer. No result depends on it.
	seekDebt int
}

// Load returns the machine of a range whose records are in store.
func Load(store pebble.Reader, rangeID uint64) (*Machine, error) {
	m := &Machine{dropped: make(map[uint64]bool)}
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

// Apply adds a command's effects to an indexed batch and to state.
func (m *Machine) Apply(batch *pebble.Batch, state *clusterpb.RangeState, cmd *clusterpb.Command) (*clusterpb.Outcome, error) {
	switch kind := cmd.Kind.(type) {
	case *clusterpb.Command_Write:
		return m.write(batch, state, kind.Write, cmd.Time)
	case *clusterpb.Command_DropTable:
		return &clusterpb.Outcome{}, m.drop(batch, state, keys.TableOf(kind.DropTable))
	case *clusterpb.Command_CorrectSize:
		if state.SizeGuessedAt == kind.CorrectSize.GuessedAt {
			state.Size, state.SizeGuessedAt = state.Size-kind.CorrectSize.Error, 0
		}
		return &clusterpb.Outcome{}, nil
	default:
		return nil, fmt.Errorf("unknown command %T, perhaps from a newer version", kind)
	}
}

func (m *Machine) drop(batch *pebble.Batch, state *clusterpb.RangeState, table keys.Table) error {
	m.mu.Lock()
	m.dropped[table.ID] = true
	m.mu.Unlock()
	for _, span := range table.KeySpans(keys.Spans{keys.AllPositions()}).Within(keys.SpanOf(state.Range.Span)) {
		occupied, err := records.Occupied(batch, span)
		if occupied && err == nil {
			state.SizeGuessedAt, err = state.Index, batch.DeleteRange(span.Start, span.End, nil)
		}
		if err != nil {
			return err
		}
	}
	return batch.Set(keys.Dropped(state.Range.Id, table.ID), nil, nil)
}
