package partition

import "sync"

// storedSizes estimates, by table, the size of the entities that writes are meeting. Only the order of commands
// depends on it: apply bounds its memory by what it finds.
type storedSizes struct {
	mu      sync.RWMutex
	byTable map[uint64]int
}
