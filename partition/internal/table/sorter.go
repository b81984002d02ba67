package table

import (
	"bytes"
	"slices"

	"trestle/proto/entity"
)

// A sort keeps about this much, and at most twice as much. A place holds its whole value, which may take 128 KiB.
const maxSortBytes = 2 << 20

// sorter finds, among the entities that it is offered, the first matches in the query's order from r.From on.
// It keeps no more than one chunk can take.
type sorter struct {
	r     *reader
	least []sortedRow
	bytes int
	place []byte
	// beyond is the least place that has been dropped, if any. The chunk must end there.
	beyond []byte
}

type sortedRow struct{ place, position []byte }

func (s *sorter) offer(row *entity.Row) {
	if s.r.chunk.Looked++; !s.r.matches(row) {
		return
	}
	s.place = s.r.placeOf(s.place, row)
	if bytes.Compare(s.place, s.r.From) < 0 || s.beyond != nil && bytes.Compare(s.place, s.beyond) > 0 {
		return
	}
	s.least = append(s.least, sortedRow{bytes.Clone(s.place), bytes.Clone(row.Position)})
	if s.bytes += len(s.place) + len(row.Position); len(s.least) > 2*int(s.r.MaxRows) || s.bytes >= 2*maxSortBytes {
		s.trim()
	}
}

func (s *sorter) trim() {
	slices.SortFunc(s.least, func(a, b sortedRow) int { return bytes.Compare(a.place, b.place) })
	s.bytes = 0
	for i, row := range s.least {
		if i >= int(s.r.MaxRows) || s.bytes >= maxSortBytes {
			s.least, s.beyond = slices.Delete(s.least, i, len(s.least)), row.place
			return
		}
		s.bytes += len(row.place) + len(row.position)
	}
}

// drain yields what was kept, and reports whether the chunk goes on. The sorter can then be used again.
func (s *sorter) drain(yield func([]byte, *entity.Row) bool) bool {
	s.trim()
	s.r.inSorted = true
	defer func() { s.r.inSorted, s.least, s.bytes = false, s.least[:0], 0 }()
	for _, kept := range s.least {
		if row := s.r.fetch(kept.position); row != nil && !yield(kept.place, row) {
			return false
		}
	}
	if s.beyond != nil {
		s.r.chunk.Next = s.beyond
	}
	return s.beyond == nil
}
