package tablecopy

import (
	"fmt"
	"sync"
)

// An action is what makes the target's entity as the source's. Zero is none.
type action byte

const (
	add action = iota + 1
	change
	drop
)

// Changes counts entities by what a mirror does with them.
type Changes struct{ Added, Changed, Deleted int64 }

func (c Changes) String() string {
	return fmt.Sprintf("%d added, %d changed, %d deleted", c.Added, c.Changed, c.Deleted)
}

func (c Changes) total() int64 { return c.Added + c.Changed + c.Deleted }

func (c *Changes) count(a action) {
	switch a {
	case add:
		c.Added++
	case change:
		c.Changed++
	case drop:
		c.Deleted++
	}
}

// A tally counts the changes that several goroutines have made.
type tally struct {
	mu  sync.Mutex
	sum Changes
}

func (t *tally) count(batch []entity) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, e := range batch {
		t.sum.count(e.action)
	}
}

func (t *tally) changes() Changes {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.sum
}
