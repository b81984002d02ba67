package table

import (
	"bytes"
	"container/heap"
	"errors"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"trestle/partition/entity"
	"trestle/partition/keys"
	"trestle/partition/records"
)

// slotCursor walks the wanted positions of one slot.
type slotCursor struct {
	iter *pebble.Iterator
	// slot.Positions loses each span once the cursor has passed it.
	slot     keys.SlotSpans
	position []byte
}

// settle moves on from where the iterator has landed to the first wanted position, if there is one.
func (c *slotCursor) settle(valid bool) bool {
	for valid {
		c.position = c.iter.Key()[keys.PrefixSize:]
		// The iterator's bounds keep it below the end of the last span.
		for bytes.Compare(c.position, c.slot.Positions[0].End) >= 0 {
			c.slot.Positions = c.slot.Positions[1:]
		}
		start := c.slot.Positions[0].Start
		if bytes.Compare(c.position, start) >= 0 {
			return true
		}
		valid = c.iter.SeekGE(slices.Concat(c.slot.Prefix, start))
	}
	return false
}

type cursorHeap []*slotCursor

func (h cursorHeap) Len() int           { return len(h) }
func (h cursorHeap) Less(i, j int) bool { return bytes.Compare(h[i].position, h[j].position) < 0 }
func (h cursorHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *cursorHeap) Push(c any)        { *h = append(*h, c.(*slotCursor)) }

func (h *cursorHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}

// mergedSlots yields the rows of several slots in the order of their positions.
// After an error it yields no more, and err is set.
type mergedSlots struct {
	iters   []*pebble.Iterator
	cursors cursorHeap
	row     entity.Row
	err     error
}

// mergeSlots opens the parts of the slots that lie in span. The iterators are clones of the first,
// so they share one view.
func mergeSlots(store pebble.Reader, span keys.Span, slots []keys.SlotSpans) (*mergedSlots, error) {
	m := new(mergedSlots)
	for _, slot := range slots {
		bounds := slot.Keys().Intersect(span)
		if bounds.Empty() {
			continue
		}
		var iter *pebble.Iterator
		var err error
		if len(m.iters) == 0 {
			iter, err = store.NewIter(records.Bounds(bounds))
		} else {
			iter, err = m.iters[0].Clone(pebble.CloneOptions{IterOptions: records.Bounds(bounds)})
		}
		if err != nil {
			return nil, errors.Join(err, m.close())
		}
		m.iters = append(m.iters, iter)
		if cursor := (&slotCursor{iter: iter, slot: slot}); cursor.settle(iter.First()) {
			heap.Push(&m.cursors, cursor)
		} else if err := iter.Error(); err != nil {
			return nil, errors.Join(err, m.close())
		}
	}
	return m, nil
}

// current returns the least row, valid until the call of next, or nil at the end.
func (m *mergedSlots) current() *entity.Row {
	if len(m.cursors) == 0 || m.err != nil {
		return nil
	}
	m.row.Position = m.cursors[0].position
	if m.row.Value, m.err = m.cursors[0].iter.ValueAndErr(); m.err != nil {
		return nil
	}
	return &m.row
}

func (m *mergedSlots) next() *entity.Row {
	if least := m.cursors[0]; least.settle(least.iter.Next()) {
		heap.Fix(&m.cursors, 0)
	} else {
		m.err = least.iter.Error()
		heap.Pop(&m.cursors)
	}
	return m.current()
}

func (m *mergedSlots) close() (err error) {
	for _, iter := range m.iters {
		err = errors.Join(err, iter.Close())
	}
	return err
}
