package datarange

import (
	"cmp"
	"sync"
)

// Pins has, by table, the oldest time that a long read has lately said that it needs. Only the leader knows it.
// The zero value is ready to use.
type Pins struct {
	mu           sync.Mutex
	older, newer map[uint64]int64
}

func (p *Pins) add(tableID uint64, at int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.newer == nil {
		p.newer = make(map[uint64]int64)
	}
	p.newer[tableID] = min(at, cmp.Or(p.newer[tableID], at))
}

// Age forgets the pins that have not been renewed since the call before.
func (p *Pins) Age() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.older, p.newer = p.newer, nil
}

// Before returns a cutoff, or the table's pin if that is earlier.
func (p *Pins) Before(tableID uint64, cutoff int64) int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return min(cutoff, cmp.Or(p.older[tableID], cutoff), cmp.Or(p.newer[tableID], cutoff))
}
