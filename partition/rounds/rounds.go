// Package rounds lets many callers share runs of one piece of work.
package rounds

import (
	"context"
	"sync"
)

// Runner runs its work at most once at a time. Unlike with singleflight, a caller never joins
// a run that has already begun, so what the run observes is no older than the call.
type Runner struct {
	work func() error

	mu      sync.Mutex
	next    *round
	running bool
}

type round struct {
	done chan struct{}
	err  error
}

// New returns a Runner of work, which must end by itself.
func New(work func() error) *Runner { return &Runner{work: work} }

// Do returns the result of a run that began after Do was called.
func (r *Runner) Do(ctx context.Context) error {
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

func (r *Runner) run() {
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
