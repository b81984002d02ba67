package table

import (
	"bytes"
	"container/heap"
	"iter"
	"slices"

	"trestle/partition/keys"
	"trestle/partition/records"
)

// cursor walks the wanted positions under one prefix, which is a slot of a table or a value of an index.
type cursor struct {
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
				heap.Push(&cursors, c)
			}
		}
		for len(cursors) > 0 && v.err == nil && yield(cursors[0]) {
			if least := cursors[0]; v.holds(least.iter, least.settle(least.iter.Next())) {
				heap.Fix(&cursors, 0)
			} else {
				heap.Pop(&cursors)
			}
		}
	}
}
