package table

import (
	"bytes"
	"iter"
	"slices"

	"trestle/partition/internal/records"
	"trestle/proto/keys"
)

// An iterator holds a block of each level of the store in memory, and a block holds at least one whole value.
// So a cursor that has to wait for its turn on a value this large gives its iterator up meanwhile.
const parkedValueBytes = 64 << 10

// cursor walks the wanted positions under one prefix, which is a slot of a table or a value of an index.
type cursor struct {
	// iter is nil while the cursor is parked.
	iter *records.Walker
	// wanted.Positions loses each span once the cursor has passed it.
	wanted   keys.SlotSpans
	position []byte
}

// seekWanted moves on from where the iterator has landed to the first wanted position, if there is one.
func (c *cursor) seekWanted(valid bool) bool {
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

// cursorHeap has the least position first. With container/heap, calls through its interface took a fifth of a scan's time.
type cursorHeap []*cursor

// sink moves the first cursor down to its place.
func (h cursorHeap) sink() {
	moved, at := h[0], 0
	for child := 1; child < len(h); child = 2*at + 1 {
		if child+1 < len(h) && bytes.Compare(h[child+1].position, h[child].position) < 0 {
			child++
		}
		if bytes.Compare(moved.position, h[child].position) <= 0 {
			break
		}
		h[at], at = h[child], child
	}
	h[at] = moved
}

// merge yields the keys under several prefixes that lie in span, in the order of their positions.
func (v *view) merge(span keys.Span, prefixes []keys.SlotSpans) iter.Seq[*cursor] {
	return func(yield func(*cursor) bool) {
		cursors := make(cursorHeap, 0, len(prefixes))
		for _, wanted := range prefixes {
			c := &cursor{iter: v.walk(wanted.Keys().Intersect(span)), wanted: wanted}
			if c.iter != nil && v.holds(c.iter, c.seekWanted(c.iter.First())) {
				if cursors = append(cursors, c); len(prefixes) > 1 {
					v.parkIfLarge(c)
				}
			}
		}
		slices.SortFunc(cursors, func(a, b *cursor) int { return bytes.Compare(a.position, b.position) })
		for len(cursors) > 0 && v.resume(cursors[0], span) && yield(cursors[0]) {
			least, last := cursors[0], len(cursors)-1
			if !v.holds(least.iter, least.seekWanted(least.iter.Next())) {
				if cursors[0], cursors = cursors[last], cursors[:last]; last > 0 {
					cursors.sink()
				}
			} else if cursors.sink(); v.sawLarge && cursors[0] != least {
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
		return c.iter != nil && v.holds(c.iter, c.seekWanted(c.iter.SeekGE(slices.Concat(c.wanted.Prefix, c.position))))
	}
	return v.err == nil
}
