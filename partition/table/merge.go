package table

import (
	"bytes"
	"container/heap"
	"errors"
	"iter"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"trestle/partition/keys"
	"trestle/partition/records"
)

// view is the store at one moment. Its iterators are clones of the first, so they all see the same.
// After an error they find nothing more, and close returns it.
type view struct {
	store pebble.Reader
	iters []*pebble.Iterator
	err   error
}

// open returns nil after an error, or for an empty span.
func (v *view) open(span keys.Span) (opened *pebble.Iterator) {
	var err error
	switch {
	case v.err != nil || span.Empty():
		return nil
	case len(v.iters) == 0:
		opened, err = v.store.NewIter(records.Bounds(span))
	default:
		opened, err = v.iters[0].Clone(pebble.CloneOptions{IterOptions: records.Bounds(span)})
	}
	if v.err = err; err != nil {
		return nil
	}
	v.iters = append(v.iters, opened)
	return opened
}

// holds passes on what a move of an iterator returned. The next move would clear any error, so this keeps it.
func (v *view) holds(moved *pebble.Iterator, valid bool) bool {
	if !valid && v.err == nil {
		v.err = moved.Error()
	}
	return valid && v.err == nil
}

func (v *view) value(at *pebble.Iterator) ([]byte, bool) {
	value, err := at.ValueAndErr()
	if err != nil {
		v.err = err
	}
	return value, v.err == nil
}

func (v *view) close() error {
	err := v.err
	for _, opened := range v.iters {
		err = errors.Join(err, opened.Close())
	}
	return err
}

// cursor walks the wanted positions under one prefix, which is a slot of a table or a value of an index.
type cursor struct {
	iter *pebble.Iterator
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
			c := &cursor{iter: v.open(wanted.Keys().Intersect(span)), wanted: wanted}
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
