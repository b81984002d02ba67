// Package wait has the ways in which goroutines wait: for a time, for a signal, or for a shared run of some work.
package wait

import (
	"context"
	"sync"
)

// Rounds runs its work at most once at a time. Unlike with singleflight, a caller never joins
// a run that has already begun, so what the run observes is no older than the call.
type Rounds struct {
	work func() error

	mu      sync.Mutex
	next    *round
	running bool
}

type round struct {
	done chan struct{}
	err  error
}

// NewRounds returns Rounds of work, which must end by itself.
func NewRounds(work func() error) *Rounds { return &Rounds{work: work} }

// Do returns the result of a run that began after Do was called.
func (r *Rounds) Do(ctx context.Context) error {
	r.mu.Lock()
	if r.next == nil {
		r.next = &round{done: make(chan struct{})}
	}
	mine := r.next
	if !r.running {
		r.running = true
		go r.run()
	}
	r.mu.Unlock()

	select {
	case <-mine.done:
		return mine.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (r *Rounds) run() {
	for {
		r.mu.Lock()
		current := r.next
		r.next, r.running = nil, current != nil
		r.mu.Unlock()
		if current == nil {
			return
		}
		current.err = r.work()
		close(current.done)
	}
}
