package table

import (
	"bytes"
	"iter"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2"

	"trestle/partition/internal/records"
	"trestle/proto/clusterpb"
	"trestle/proto/keys"
)

// While a split's child builds its indexes, it also reads its parent's, as they were at the split. Those have each entry
// that hasn't changed since, and writes give the child each that has. So the two are whole together.
// A range that has absorbed another reads that one's in the same way.
// This is not replicated, and no result depends on it: a replica that has restarted since the split scans instead.

// Inheritance is another range's indexes, at the moment when it gave its keys up.
type Inheritance struct {
	snapshot *pebble.Snapshot
	rangeID  uint64
	whole    map[indexInTable]bool
}

type indexInTable struct{ tableID, indexID uint64 }

// Bequeath returns nil if the range has no whole index. The store must hold all that came before the split, and nothing of it.
func (m *Machine) Bequeath(store *pebble.DB) *Inheritance {
	return newInheritance(store, m.rangeID, m.wholeIndexes())
}

func (m *Machine) wholeIndexes() map[indexInTable]bool {
	whole := make(map[indexInTable]bool)
	for _, s := range m.States() {
		for _, index := range s.allIndexes() {
			if !s.isBuilding(index) {
				whole[indexInTable{s.Layout.Id, index.Id}] = true
			}
		}
	}
	return whole
}

func newInheritance(store *pebble.DB, rangeID uint64, whole map[indexInTable]bool) *Inheritance {
	if len(whole) == 0 {
		return nil
	}
	return &Inheritance{store.NewSnapshot(), rangeID, whole}
}

// heir holds a Machine's Inheritance, if it has one.
type heir struct {
	mu sync.RWMutex
	*Inheritance
}

// Inherit must come before the next Apply. The store keeps all old values until end is called.
func (m *Machine) Inherit(from *Inheritance) (end func() error) {
	m.heir.mu.Lock()
	defer m.heir.mu.Unlock()
	m.heir.Inheritance = from
	return func() error { return m.heir.end(from) }
}

// disinherit ends any Inheritance early.
func (m *Machine) disinherit() error { return m.heir.end(nil) }

// end ends the given Inheritance or, with nil, any.
func (h *heir) end(only *Inheritance) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	had := h.Inheritance
	if had == nil || only != nil && only != had {
		return nil
	}
	h.Inheritance = nil
	return had.snapshot.Close()
}

// IsBuilding reports whether any index is not yet whole.
func (m *Machine) IsBuilding() bool {
	return slices.ContainsFunc(m.Tended(), func(s State) bool { return len(s.Builds) > 0 })
}

// openInherited must follow the view's first iterator: whatever spoils an Inheritance ends it before the store changes.
func (r *reader) openInherited(h *heir) {
	h.mu.RLock()
	defer h.mu.RUnlock()
	if h.Inheritance == nil || len(r.state.GetBuilds()) == 0 || r.err != nil {
		return
	}
	r.inheritedKeys = keys.Indexes(h.rangeID, r.table.ID)
	if r.inherited, r.err = h.snapshot.NewIter(records.Bounds(r.inheritedKeys)); r.err == nil {
		r.iters, r.inheritance = append(r.iters, r.inherited), h.Inheritance
	}
}

// isWhole reports whether the range has all of an index's entries, with any that it has inherited.
func (r *reader) isWhole(index *clusterpb.Index) bool {
	return !r.state.isBuilding(index) || r.inheritance != nil && r.inheritance.whole[indexInTable{r.table.ID, index.Id}]
}

// prefixesOf returns those that together have an index's entries, or none if it is not whole. The range's own comes first.
func (r *reader) prefixesOf(index *clusterpb.Index) [][]byte {
	switch own := keys.IndexPrefix(r.rangeID, r.table.ID, index.Id); {
	case !r.isWhole(index):
		return nil
	case r.state.isBuilding(index):
		return [][]byte{own, keys.IndexPrefix(r.inheritance.rangeID, r.table.ID, index.Id)}
	default:
		return [][]byte{own}
	}
}

// walkEntries merges the entries that are in a span under some prefixes. It yields each once, without its prefix, and with its position.
func (r *reader) walkEntries(prefixes [][]byte, span keys.Span, descending bool) iter.Seq2[[]byte, []byte] {
	first, next, direction := (*records.Walker).First, (*records.Walker).Next, 1
	if descending {
		first, next, direction = (*records.Walker).Last, (*records.Walker).Prev, -1
	}
	type run struct {
		*records.Walker
		prefixBytes int
	}
	compare := func(a, b run) int { return direction * bytes.Compare(a.Key()[a.prefixBytes:], b.Key()[b.prefixBytes:]) }
	return func(yield func(entry, position []byte) bool) {
		var runs []run
		for _, prefix := range prefixes {
			if w := r.walk(span.Under(prefix)); w != nil && r.holds(w, first(w)) {
				runs = append(runs, run{w, len(prefix)})
			}
		}
		slices.SortFunc(runs, compare)
		for len(runs) > 0 && r.err == nil {
			least := runs[0]
			comesAgain := len(runs) > 1 && compare(least, runs[1]) == 0
			if !comesAgain && !yield(least.Key()[least.prefixBytes:], entryPosition(least.Key(), least.Value())) {
				return
			}
			if !r.holds(least, next(least.Walker)) {
				runs = runs[1:]
				continue
			}
			at, _ := slices.BinarySearchFunc(runs[1:], least, compare)
			copy(runs, runs[1:1+at])
			runs[at] = least
		}
	}
}
