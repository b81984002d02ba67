package table

import (
	"bytes"
	"slices"

	"trestle/proto/entity"
)

// A sort keeps about this much, and at most twice as much. An order key holds its whole value, which may take 128 KiB.
const maxSortBytes = 2 << 20

// sorter finds, among the entities that it is offered, the first in the query's order from r.From on.
// It keeps no more than one chunk can take. Between two drains it is offered either rows or entries.
type sorter struct {
	r        *reader
	least    []sortedRow
	bytes    int
	orderKey []byte
	// unread is set if it has entries, any number of which may prove stale or not to match.
	unread bool
	// beyond is the least order key that has been dropped, if any. The chunk must end there.
	beyond []byte
}

type sortedRow struct{ orderKey, position []byte }

func (row sortedRow) size() int { return len(row.orderKey) + len(row.position) + copyOverhead }

func (s *sorter) offer(row *entity.Row) {
	if s.r.chunk.Looked++; s.r.matches(row) {
		s.orderKey = s.r.orderKeyOf(s.orderKey, row)
		s.keep(s.orderKey, row.Position)
	}
}

// offerEntry takes an index's word for an entity's order key, so that the entity is read only if the chunk gets that far.
func (s *sorter) offerEntry(orderKey, position []byte) {
	s.unread = true
	s.keep(orderKey, position)
}

func (s *sorter) keep(orderKey, position []byte) {
	if bytes.Compare(orderKey, s.r.From) < 0 || s.beyond != nil && bytes.Compare(orderKey, s.beyond) >= 0 {
		return
	}
	row := sortedRow{bytes.Clone(orderKey), bytes.Clone(position)}
	s.least, s.bytes = append(s.least, row), s.bytes+row.size()
	if !s.unread && len(s.least) > 2*int(s.r.MaxRows) || s.bytes >= 2*maxSortBytes {
		s.trim()
	}
}

func (s *sorter) trim() {
	slices.SortFunc(s.least, func(a, b sortedRow) int { return bytes.Compare(a.orderKey, b.orderKey) })
	// A stale entry may differ from its entity's present one only in a later property.
	s.least = slices.CompactFunc(s.least, func(a, b sortedRow) bool { return bytes.Equal(a.orderKey, b.orderKey) })
	s.bytes = 0
	for i, row := range s.least {
		if !s.unread && i >= int(s.r.MaxRows) || s.bytes >= maxSortBytes {
			s.least, s.beyond = slices.Delete(s.least, i, len(s.least)), row.orderKey
			return
		}
		s.bytes += row.size()
	}
}

// drain yields what was kept, and reports whether the chunk goes on. The sorter can then be used again.
func (s *sorter) drain(yield func([]byte, *entity.Row) bool) bool {
	s.trim()
	s.r.inSorted = !s.unread
	defer func() { s.r.inSorted, s.least, s.bytes, s.unread = false, s.least[:0], 0, false }()
	for _, kept := range s.least {
		row := s.r.fetch(kept.position)
		if s.unread && row != nil {
			if s.orderKey = s.r.orderKeyOf(s.orderKey, row); !bytes.Equal(s.orderKey, kept.orderKey) {
				row = nil
			}
		}
		if !yield(kept.orderKey, row) {
			return false
		}
	}
	if s.beyond != nil {
		s.r.chunk.Next = s.beyond
	}
	return s.beyond == nil
}
