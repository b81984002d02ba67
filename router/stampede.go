package router

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
)

// stampedeReads is how many of a table's point reads must be waiting for room before others expect to need it too.
const stampedeReads = 16

// stampedes counts, by table, the point reads that wait for room. Thousands of callers of large entities would
// otherwise each read one first, all at once, only to drop it.
type stampedes struct {
	// waiting is the sum over all tables, so that a read usually takes no lock.
	waiting atomic.Int32

	mu     sync.Mutex
	tables map[[2]string]stampede
}

type stampede struct {
	reads int
	// cost is that of the last to join.
	cost int64
}

// expectedCost is 0 unless the table has a stampede.
func (s *stampedes) expectedCost(account, table string) int64 {
	if s.waiting.Load() < stampedeReads {
		return 0
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if found := s.tables[[2]string{account, GroupOf(table)}]; found.reads >= stampedeReads {
		return found.cost
	}
	return 0
}

func (s *stampedes) await(ctx context.Context, room *Room, account, table string, cost int64) error {
	key := [2]string{account, GroupOf(table)}
	s.add(key, 1, cost)
	defer s.add(key, -1, 0)
	return room.await(ctx, cost)
}

func (s *stampedes) add(key [2]string, reads int, cost int64) {
	s.waiting.Add(int32(reads))
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tables == nil {
		s.tables = make(map[[2]string]stampede)
	}
	if now := (stampede{s.tables[key].reads + reads, cmp.Or(cost, s.tables[key].cost)}); now.reads > 0 {
		s.tables[key] = now
	} else {
		delete(s.tables, key)
	}
}
