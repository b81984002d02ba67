package multiplex

import "runtime"

// Gatherer tells a stream's one sender when to make a frame of the messages that are queued. The queue is the
// caller's own, so that it can share a lock with the rest of the stream's state.
type Gatherer struct{ due chan struct{} }

// NewGatherer returns a Gatherer with no frame due.
func NewGatherer() Gatherer { return Gatherer{make(chan struct{}, 1)} }

// Flush makes a frame due, and never waits. Call it after queuing a message.
func (g Gatherer) Flush() {
	select {
	case g.due <- struct{}{}:
	default:
	}
}

// Wait returns true when a frame is due, or false when done is closed.
func (g Gatherer) Wait(done <-chan struct{}) bool {
	select {
	case <-g.due:
	case <-done:
		return false
	}
	// In a busy process, goroutines that are ready to run add to the frame. In an idle one this costs nothing.
	runtime.Gosched()
	return true
}

// Taken forgets the flushes so far. A sender may call it while it holds the queue's lock and empties the queue.
func (g Gatherer) Taken() {
	select {
	case <-g.due:
	default:
	}
}
