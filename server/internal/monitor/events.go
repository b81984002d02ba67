package monitor

import (
	"slices"
	"sync"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
)

// KeptEvents is how many events a node remembers.
const KeptEvents = 100

// Events holds the latest events that this node has seen, in memory.
type Events struct {
	mu     sync.Mutex
	latest []*clusterpb.Event
}

// Note adds an event about a node.
func (e *Events) Note(kind, node, text string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.latest = append(e.latest, &clusterpb.Event{Time: int64(entity.TicksOf(time.Now())), Kind: kind, Node: node, Text: text})
	e.latest = e.latest[max(0, len(e.latest)-KeptEvents):]
}

// Latest returns the events, oldest first.
func (e *Events) Latest() []*clusterpb.Event {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clone(e.latest)
}
