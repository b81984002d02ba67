package router

import "fmt"

// A query first makes room for rows of a usual size, and asks for more only once it has met larger ones.
// So a small one never waits for the room of a full page.
const (
	usualRowBytes = 2 << 10
	// The least page fits in every request's room.
	leastPageBytes = 4 << 10
)

// pageLimits are in stored bytes.
type pageLimits struct {
	// A page waits for room for assured, and goes on to most only if there is room at once.
	assured, most int64
}

// pageLimitsFor keeps the cost of the largest page within one account's share of a capacity.
func pageLimitsFor(capacity int64) pageLimits {
	most := min(maxPageBytes, capacity*2/13)
	return pageLimits{assured: most / 4, most: most}
}

// pageCost is for a page of some stored bytes, with the chunks that are buffered to merge it.
func pageCost(bytes int64) int64 { return bytes * 5 / 2 }

// noRoomError ends a try at a page, which is worth another once there is room.
type noRoomError struct{ pageBytes, cost int64 }

func (e noRoomError) Error() string { return fmt.Sprintf("a page needs room for %d bytes", e.cost) }

// firstPageBytes makes what room it can for a page of usual rows.
func (s *scan) firstPageBytes() int64 {
	bytes := min(int64(max(s.pageSize, 32))*usualRowBytes, s.router.pageLimits.most)
	for bytes > leastPageBytes && !s.room.hope(pageCost(bytes)) {
		bytes = max(bytes/4, leastPageBytes)
	}
	return bytes
}

// grow is for a page that has reached maxBytes with rows to go. It reports false if the page ends there.
func (s *scan) grow(rows int) (bool, error) {
	limits, size := s.router.pageLimits, s.used
	if s.waited && size >= limits.assured || size >= limits.most {
		return false, nil
	}
	row := size / int64(rows)
	wanted := min(max(2*size, row*int64(s.pageSize)*5/4), limits.most)
	assured := min(wanted, limits.assured)
	for bytes := wanted; bytes >= assured && bytes > size; bytes /= 2 {
		if s.room.hope(pageCost(bytes)) {
			s.maxBytes = bytes
			return true, nil
		}
	}
	if size >= assured {
		return false, nil
	}
	// The row that crosses the limit is on the page too.
	return false, noRoomError{assured, max(pageCost(assured), answerSize{stored: assured + row, largest: row}.cost())}
}

// makeRoom is for a page that has been read.
func (s *scan) makeRoom(size answerSize) error {
	if !s.room.need(size.cost()) {
		return noRoomError{s.maxBytes, max(pageCost(s.maxBytes), size.cost())}
	}
	return nil
}
