package table

import "sync"

// staging is a range's staged writes, of which a table has at most one.
type staging struct {
	// left is how many operations each has. It belongs to apply.
	left map[uint64]int

	mu sync.RWMutex
	// unfinished keeps a table until its last step is in the store.
	unfinished []uint64
}
