package wait

import (
	"context"
	"sync"
)

// Signal wakes all who wait on it. The zero value is ready to use.
type Signal struct {
	mu      sync.Mutex
	waiting chan struct{}
}

// Next returns a channel that the next Raise closes. Take it before checking the condition.
func (s *Signal) Next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiting == nil {
		s.waiting = make(chan struct{})
	}
	return s.waiting
}

// Raise wakes the waiters.
func (s *Signal) Raise() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiting != nil {
		close(s.waiting)
		s.waiting = nil
	}
}

// Until waits until done, which it checks after each Raise, or until ctx ends.
func (s *Signal) Until(ctx context.Context, done func() bool) error {
	for !done() {
		next := s.Next()
		if done() {
			break
		}
		select {
		case <-next:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
