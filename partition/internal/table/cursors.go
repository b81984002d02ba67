package table

import (
	"bytes"
	"iter"
	"slices"

	"trestle/partition/internal/records"
	"trestle/proto/keys"
)

// An iterator holds a block of each level of the store in memory, and a block holds at least one whole value.
// So a cursor that has to wait for its turn is parked, and gives its iterator up, if it is on a large value or is one of many.
const (
	parkedValueBytes = 64 << 10
	maxOpenCursors   = keys.DefaultSlots

	// Keys that rise change slots at every row. To spare a seek for each, one of many cursors copies some rows before it
	// is parked: twice as many each time, since the chunk may soon be full, and within its share of aheadBytes.
	firstRowsAhead = 4
	aheadBytes     = 2 << 20
	copyOverhead   = 64
)

// cursor walks the wanted positions under one prefix, which is a slot of a table or a value of an index.
type cursor struct {
	// iter is nil while the cursor is parked.
	iter *records.Walker
	// wanted.Positions loses each span once the cursor has passed it.
	wanted   keys.SlotSpans
	position []byte
	// Whoever is yielded the cursor may set skipTo, to say that it wants nothing before that position. It may still be given some.
	skipTo []byte

	// A parked cursor goes through ahead[next:], and then resumes at parkedAt, unless that is empty.
	ahead           []copiedRow
	next, rowsAhead int
	copies          []byte
	parkedAt        []byte
}

// copiedRow is in its cursor's copies.
type copiedRow struct{ start, valueStart, end int }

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
func (r *reader) merge(span keys.Span, prefixes []keys.SlotSpans) iter.Seq[*cursor] {
	return func(yield func(*cursor) bool) {
		many := len(prefixes) > maxOpenCursors && (r.Past == nil || len(prefixes) > 2*maxOpenCursors)
		all, cursors := make([]cursor, len(prefixes)), make(cursorHeap, 0, len(prefixes))
		for i, wanted := range prefixes {
			if r.abandoned {
				return
			}
			c := &all[i]
			if c.wanted = wanted; !r.resume(c, span) {
				continue
			}
			if cursors = append(cursors, c); many || len(prefixes) > 1 && c.valueBytes() >= parkedValueBytes {
				r.park(c, 0)
			}
		}
		slices.SortFunc(cursors, func(a, b *cursor) int { return bytes.Compare(a.position, b.position) })
		for len(cursors) > 0 && r.err == nil {
			least, last := cursors[0], len(cursors)-1
			if least.iter == nil && least.next == len(least.ahead) && !r.resume(least, span) || !yield(least) {
				return
			}
			if !r.advance(least) {
				if cursors[0], cursors = cursors[last], cursors[:last]; last > 0 {
					cursors.sink()
				}
				continue
			}
			switch cursors.sink(); {
			case cursors[0] == least || least.iter == nil:
			case many:
				r.park(least, aheadBytes/len(prefixes))
			case r.sawLarge && least.valueBytes() >= parkedValueBytes:
				r.park(least, 0)
			}
		}
	}
}

// valueOf returns the value at a cursor that merge has yielded.
func (r *reader) valueOf(c *cursor) ([]byte, bool) {
	if c.iter != nil {
		return r.value(c.iter)
	}
	row := c.ahead[c.next]
	return c.copies[row.valueStart:row.end:row.end], true
}

func (c *cursor) valueBytes() int {
	value := c.iter.LazyValue()
	return value.Len()
}

// advance moves a cursor to its next key, if it has one.
func (r *reader) advance(c *cursor) bool {
	if to := c.skipTo; to != nil && c.iter != nil {
		c.skipTo = nil
		return r.landed(c, c.iter.SeekGE(slices.Concat(c.wanted.Prefix, to)))
	}
	if c.iter != nil {
		return r.landed(c, c.iter.Next())
	}
	c.skipTo = nil
	c.next++
	return c.showParked()
}

// landed follows a move of a cursor's iterator. A cursor that has no more keys gives the iterator up.
func (r *reader) landed(c *cursor, valid bool) bool {
	if r.holds(c.iter, c.seekWanted(valid)) {
		return true
	}
	r.release(c.iter.Iterator)
	c.iter = nil
	return false
}

// park has a cursor copy rows that take no more than room, and give its iterator up.
func (r *reader) park(c *cursor, room int) {
	c.ahead, c.next, c.copies, c.parkedAt = c.ahead[:0], 0, c.copies[:0], c.parkedAt[:0]
	if room > 0 {
		c.rowsAhead = min(max(2*c.rowsAhead, firstRowsAhead), room/copyOverhead)
		if size := c.rowsAhead * (len(c.position) + c.valueBytes()); min(size, room) > cap(c.copies) && c.valueBytes() < room {
			c.copies = make([]byte, 0, min(size+size/8, room))
		}
	}
	for c.iter != nil {
		if room -= copyOverhead + len(c.position) + c.valueBytes(); room < 0 || len(c.ahead) == c.rowsAhead {
			c.parkedAt = append(c.parkedAt, c.position...)
			work := seekWork + c.valueBytes()/readsPerWrite
			r.release(c.iter.Iterator)
			c.iter = nil
			r.spend(work)
			break
		}
		value, _ := r.value(c.iter) // An error ends the merge.
		start := len(c.copies)
		c.copies = append(append(c.copies, c.position...), value...)
		c.ahead = append(c.ahead, copiedRow{start, start + len(c.position), len(c.copies)})
		r.landed(c, c.iter.Next())
	}
	c.showParked()
}

// showParked sets the position of a parked cursor, if it has one left.
func (c *cursor) showParked() bool {
	if c.position = c.parkedAt; c.next < len(c.ahead) {
		c.position = c.copies[c.ahead[c.next].start:c.ahead[c.next].valueStart]
	}
	return len(c.position) > 0
}

// resume puts a parked cursor back on its key, and a new one on its first. It is false if there is none, or after an error.
func (r *reader) resume(c *cursor, span keys.Span) bool {
	if keys.IsVersion(c.wanted.Prefix) {
		span = keys.Versions(span)
	}
	bounds := c.wanted.Keys().Intersect(span)
	if c.iter = r.walk(bounds); c.iter == nil {
		return false
	}
	if len(c.parkedAt) == 0 {
		return r.landed(c, c.iter.First())
	}
	return r.landed(c, c.iter.SeekGE(slices.Concat(c.wanted.Prefix, c.parkedAt)))
}
