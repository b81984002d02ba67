package store

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"

	"trestle/proto/wait"
)

const (
	// Pebble stops all writes once level 0 is this deep, until a compaction ends, which can take many seconds.
	stopDepth = 100
	// So writes are slowed from this depth on, by half for every few levels more, to a rate that compaction can match.
	slowDepth       = 12
	levelsPerHalf   = 3
	fullSpeedBytes  = 64 << 20
	leastBytes      = 1 << 20
	pacingBurst     = 8 << 20
	smallWriteBytes = 8 << 10

	pacingInterval = 250 * time.Millisecond
)

// Pacer slows a leader's writes smoothly while its store is behind with compaction.
type Pacer struct {
	active atomic.Bool
	// Small writes have a queue of their own, so that they don't wait behind someone's bulk load.
	small, large *rate.Limiter
	waited       prometheus.Counter
}

func newPacer(registry prometheus.Registerer) *Pacer {
	waited := promauto.With(registry).NewCounter(prometheus.CounterOpts{
		Name: "trestle_write_pacing_seconds_total", Help: "Time for which writes were held back to let compaction catch up.",
	})
	return &Pacer{small: rate.NewLimiter(fullSpeedBytes, pacingBurst), large: rate.NewLimiter(fullSpeedBytes, pacingBurst), waited: waited}
}

func (p *Pacer) follow(depth int) {
	p.active.Store(depth >= slowDepth)
	limit := rate.Limit(max(leastBytes, fullSpeedBytes>>(max(0, depth-slowDepth)/levelsPerHalf)))
	p.small.SetLimit(limit)
	p.large.SetLimit(limit)
}

// Active reports whether writes are being slowed.
func (p *Pacer) Active() bool { return p.active.Load() }

// Wait takes a write's cost. It fails at once if ctx would end before the write's turn.
func (p *Pacer) Wait(ctx context.Context, bytes int) error {
	if !p.active.Load() {
		return nil
	}
	defer func(began time.Time) { p.waited.Add(time.Since(began).Seconds()) }(time.Now())
	if bytes <= smallWriteBytes {
		return p.small.WaitN(ctx, bytes)
	}
	err := p.large.WaitN(ctx, min(bytes, pacingBurst))
	// Those that follow wait for the rest, or a very large write would never have its turn.
	for bytes -= pacingBurst; bytes > 0 && err == nil; bytes -= pacingBurst {
		p.large.ReserveN(time.Now(), min(bytes, pacingBurst))
	}
	return err
}

func (s *Store) paceWrites(ctx context.Context) {
	for wait.Pause(ctx, pacingInterval) {
		s.Pacer.follow(s.measure().depth)
	}
}
