package table

import (
	"bytes"
	"slices"

	"trestle/proto/entity"
)

// A sort keeps about this much, and at most twice as much. An order key holds its whole value, which may take 128 KiB.
const maxSortBytes = 2 << 20

// sorter finds, among the entities that it is offered, the first matches in the query's order from r.From on.
// It keeps no more than one chunk can take.
type sorter struct {
	r        *reader
	least    []sortedRow
	bytes    int
	orderKey []byte
	// beyond is the least order key that has been dropped, if any. The chunk must end there.
	beyond []byte
}

type sortedRow struct{ orderKey, position []byte }

func (s *sorter) offer(row *entity.Row) {
	if s.r.chunk.Looked++; !s.r.matches(row) {
		return
	}
	s.orderKey = s.r.orderKeyOf(s.orderKey, row)
	if bytes.Compare(s.orderKey, s.r.From) < 0 || s.beyond != nil && bytes.Compare(s.orderKey, s.beyond) > 0 {
		return
	}
	s.least = append(s.least, sortedRow{bytes.Clone(s.orderKey), bytes.Clone(row.Position)})
	if s.bytes += len(s.orderKey) + len(row.Position); len(s.least) > 2*int(s.r.MaxRows) || s.bytes >= 2*maxSortBytes {
		s.trim()
	}
}

func (s *sorter) trim() {
	slices.SortFunc(s.least, func(a, b sortedRow) int { return bytes.Compare(a.orderKey, b.orderKey) })
	s.bytes = 0
	for i, row := range s.least {
		if i >= int(s.r.MaxRows) || s.bytes >= maxSortBytes {
			s.least, s.beyond = slices.Delete(s.least, i, len(s.least)), row.orderKey
			return
		}
		s.bytes += len(row.orderKey) + len(row.position)
	}
}

// drain yields what was kept, and reports whether the chunk goes on. The sorter can then be used again.
func (s *sorter) drain(yield func([]byte, *entity.Row) bool) bool {
	s.trim()
	s.r.inSorted = true
	defer func() { s.r.inSorted, s.least, s.bytes = false, s.least[:0], 0 }()
	for _, kept := range s.least {
		if row := s.r.fetch(kept.position); row != nil && !yield(kept.orderKey, row) {
			return false
		}
	}
	if s.beyond != nil {
		s.r.chunk.Next = s.beyond
	}
	return s.beyond == nil
}
