package table

import (
	"bytes"
	"container/heap"
	"iter"
	"slices"

	"trestle/partition/keys"
	"trestle/partition/records"
)

// An iterator holds a block of each level of the store in memory, and a block holds at least one whole value.
// So a cursor that has to wait for its turn on a value this large gives its iterator up meanwhile.
const parkedValueBytes = 256 << 10

// cursor walks the wanted positions under one prefix, which is a slot of a table or a value of an index.
type cursor struct {
	// iter is nil while the cursor is parked.
	iter *records.Walker
	// wanted.Positions loses each span once the cursor has passed it.
	wanted   keys.SlotSpans
	position []byte
}

// settle moves on from where the iterator has landed to the first wanted position, if there is one.
func (c *cursor) settle(valid bool) bool {
	for valid {
		c.position = c.iter.Key()[len(c.wanted.Prefix):]
		// The iterator's bounds keep it below the end of the last span.
		for bytes.Compare(c.position, c.wanted.Positions[0].End) >= 0 {
			c.wanted.Positions = c.wanted.Positions[1:]
		}
		start := c.wanted.Positions[0].Start
		if bytes.Compare(c.position, start) >= 0 {
			return true
		}
		valid = c.iter.SeekGE(slices.Concat(c.wanted.Prefix, start))
	}
	return false
}

type cursorHeap []*cursor

func (h cursorHeap) Len() int           { return len(h) }
func (h cursorHeap) Less(i, j int) bool { return bytes.Compare(h[i].position, h[j].position) < 0 }
func (h cursorHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *cursorHeap) Push(c any)        { *h = append(*h, c.(*cursor)) }

func (h *cursorHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}

// merge yields the keys under several prefixes that lie in span, in the order of their positions.
func (v *view) merge(span keys.Span, prefixes []keys.SlotSpans) iter.Seq[*cursor] {
	return func(yield func(*cursor) bool) {
		var cursors cursorHeap
		for _, wanted := range prefixes {
			c := &cursor{iter: v.walk(wanted.Keys().Intersect(span)), wanted: wanted}
			if c.iter != nil && v.holds(c.iter, c.settle(c.iter.First())) {
				if heap.Push(&cursors, c); len(prefixes) > 1 {
					v.parkIfLarge(c)
				}
			}
		}
		for len(cursors) > 0 && v.resume(cursors[0], span) && yield(cursors[0]) {
			least := cursors[0]
			if !v.holds(least.iter, least.settle(least.iter.Next())) {
				heap.Pop(&cursors)
			} else if heap.Fix(&cursors, 0); cursors[0] != least {
				v.parkIfLarge(least)
			}
		}
	}
}

func (v *view) parkIfLarge(c *cursor) {
	if value := c.iter.LazyValue(); value.Len() >= parkedValueBytes {
		c.position = bytes.Clone(c.position)
		v.release(c.iter.Iterator)
		c.iter = nil
	}
}

// resume puts a parked cursor back on its key. It is false after an error.
func (v *view) resume(c *cursor, span keys.Span) bool {
	if c.iter == nil {
		c.iter = v.walk(c.wanted.Keys().Intersect(span))
		return c.iter != nil && v.holds(c.iter, c.settle(c.iter.SeekGE(slices.Concat(c.wanted.Prefix, c.position))))
	}
	return v.err == nil
}
