package router

import (
	"cmp"

	"trestle/proto/errcode"
	"trestle/proto/keys"
)

// Segment is one of several parts of a table, for readers that share a scan. The zero value is all of it.
// A part is a run of slots, so it holds whole partitions, and the same ones however ranges split.
type Segment struct {
	Index, Count int
}

func (s Segment) span() (keys.Span, error) { return s.spanCalled("segment") }

// spanCalled takes the word that the caller's request has for a segment.
func (s Segment) spanCalled(word string) (keys.Span, error) {
	count := cmp.Or(s.Count, 1)
	if count > keys.MaxEvenSpans || s.Index < 0 || s.Index >= count {
		return keys.Span{}, errcode.New(errcode.InvalidInput,
			"There is no %s %d of %d: they count from 0, and there may be up to %d.", word, s.Index, s.Count, keys.MaxEvenSpans)
	}
	return keys.EvenSpans(count)[s.Index], nil
}
