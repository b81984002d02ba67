package keys

import (
	"bytes"
	"slices"
	"sort"

	"trestle/proto/clusterpb"
	"trestle/proto/keytext"
)

// Span is the keys, or the positions, from Start up to but not including End.
type Span struct {
	Start, End []byte
}

// AllPositions spans a whole table. No encoded text starts with 0xff.
func AllPositions() Span { return Span{End: []byte{0xff}} }

// WithPrefix spans what starts with a prefix, and goes on, if at all, with text, a position or a sort key. None starts with 0xff.
func WithPrefix(prefix []byte) Span { return AllPositions().Under(prefix) }

// Under returns the span with a prefix before both of its ends.
func (s Span) Under(prefix []byte) Span {
	return Span{slices.Concat(prefix, s.Start), slices.Concat(prefix, s.End)}
}

// Invert reverses, in place, the order of keys of which none is a prefix of another.
func Invert(key []byte) {
	for i := range key {
		key[i] = ^key[i]
	}
}

// SpanOf converts a span from its wire form.
func SpanOf(span *clusterpb.Span) Span { return Span{span.GetStart(), span.GetEnd()} }

// Proto converts s to its wire form.
func (s Span) Proto() *clusterpb.Span { return &clusterpb.Span{Start: s.Start, End: s.End} }

// Empty reports whether s holds nothing.
func (s Span) Empty() bool { return bytes.Compare(s.Start, s.End) >= 0 }

// Contains reports whether key is in s.
func (s Span) Contains(key []byte) bool {
	return bytes.Compare(s.Start, key) <= 0 && bytes.Compare(key, s.End) < 0
}

// Intersect returns what both spans hold, which may be Empty.
func (s Span) Intersect(other Span) Span {
	if bytes.Compare(other.Start, s.Start) > 0 {
		s.Start = other.Start
	}
	if bytes.Compare(other.End, s.End) < 0 {
		s.End = other.End
	}
	return s
}

// Overlaps reports whether the spans share a key.
func (s Span) Overlaps(other Span) bool { return !s.Intersect(other).Empty() }

// partition returns the Partition that holds all of a span of positions, if one does.
func (s Span) partition() ([]byte, bool) {
	partition, ok := keytext.PartitionOf(s.Start)
	return partition, ok && bytes.Compare(s.End, After(partition)) <= 0
}

// Spans is a set of keys or positions, as spans that are sorted, apart and not empty.
type Spans []Span

// SpansOf converts a set from its wire form.
func SpansOf(spans []*clusterpb.Span) Spans {
	set := make(Spans, len(spans))
	for i, span := range spans {
		set[i] = SpanOf(span)
	}
	return set
}

// Proto converts s to its wire form.
func (s Spans) Proto() []*clusterpb.Span {
	spans := make([]*clusterpb.Span, len(s))
	for i, span := range s {
		spans[i] = span.Proto()
	}
	return spans
}

// Union returns the set that the given spans cover.
func Union(spans ...Span) Spans {
	sorted := slices.DeleteFunc(slices.Clone(spans), Span.Empty)
	slices.SortFunc(sorted, func(a, b Span) int { return bytes.Compare(a.Start, b.Start) })
	var union Spans
	for _, span := range sorted {
		last := len(union) - 1
		switch {
		case last < 0 || bytes.Compare(span.Start, union[last].End) > 0:
			union = append(union, span)
		case bytes.Compare(span.End, union[last].End) > 0:
			union[last].End = span.End
		}
	}
	return union
}

// Within returns the part of s that lies in limit.
func (s Spans) Within(limit Span) Spans {
	var within Spans
	for _, span := range s {
		if part := span.Intersect(limit); !part.Empty() {
			within = append(within, part)
		}
	}
	return within
}

// Contains reports whether key is in s.
func (s Spans) Contains(key []byte) bool {
	i := sort.Search(len(s), func(i int) bool { return bytes.Compare(key, s[i].End) < 0 })
	return i < len(s) && bytes.Compare(s[i].Start, key) <= 0
}

// Hull returns the least span that covers s, which must not be empty.
func (s Spans) Hull() Span { return Span{s[0].Start, s[len(s)-1].End} }

// All reports whether a set of positions is all of a table.
func (s Spans) All() bool {
	return len(s) == 1 && len(s[0].Start) == 0 && bytes.Equal(s[0].End, AllPositions().End)
}

// OneEntity returns the position of the only entity that a set of positions can hold, if there is one.
func (s Spans) OneEntity() (position []byte, ok bool) {
	if len(s) != 1 {
		return nil, false
	}
	partitionKey, rowKey, err := SplitPosition(s[0].Start)
	position = Position(partitionKey, rowKey)
	return position, err == nil && bytes.Equal(position, s[0].Start) && bytes.Equal(s[0].End, After(position))
}

// OnePartition reports whether a set of positions lies within a single partition.
func (s Spans) OnePartition() bool {
	if len(s) == 0 {
		return false
	}
	_, ok := s.Hull().partition()
	return ok
}
