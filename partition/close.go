package partition

import (
	"sync"
	"sync/atomic"
)

// closer is what a leader knows of the closing of its range.
type closer struct {
	// mu lets one close go at a time, so that those who wait share the next.
	mu sync.RWMutex
	// at is the time of the last close that this replica proposed and has applied.
	at atomic.Int64
}
