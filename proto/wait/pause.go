package wait

import (
	"context"
	"math/rand/v2"
	"time"
)

// Pause waits for d, and reports whether ctx is still live.
func Pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

// Backoff spaces the tries at something. Each pause is twice the last, from First up to Longest.
type Backoff struct {
	First, Longest time.Duration
	// Jitter is the part of each pause, from 0 to 1, that may be left out at random, so that callers drift apart.
	Jitter float64

	last time.Duration
}

// Next returns the length of the next pause.
func (b *Backoff) Next() time.Duration {
	b.last = min(max(2*b.last, b.First), b.Longest)
	return b.last - time.Duration(b.Jitter*rand.Float64()*float64(b.last))
}

// Pause waits for the next pause, and reports whether ctx is still live.
func (b *Backoff) Pause(ctx context.Context) bool { return Pause(ctx, b.Next()) }

// Reset makes the next pause the first again.
func (b *Backoff) Reset() { b.last = 0 }
