package partition

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"

	"trestle/partition/rounds"
)

const (
	// Pebble stops all writes once level 0 is this deep, until a compaction ends, which can take many seconds.
	stopDepth = 100
	// So writes are slowed from this depth on, by half for every few levels more, to a rate that compaction can match.
	slowDepth      = 12
	levelsPerHalf  = 3
	fullSpeedBytes = 64 << 20
	leastBytes     = 1 << 20
	pacingBurst    = 8 << 20

	pacingInterval = 250 * time.Millisecond
)

// pacer slows a leader's writes smoothly while its store is behind with compaction.
type pacer struct {
	active  atomic.Bool
	limiter *rate.Limiter
	waited  prometheus.Counter
}

func newPacer(registry prometheus.Registerer) *pacer {
	return &pacer{limiter: rate.NewLimiter(fullSpeedBytes, pacingBurst), waited: promauto.With(registry).NewCounter(prometheus.CounterOpts{
		Name: "trestle_write_pacing_seconds_total", Help: "Time for which writes were held back to let compaction catch up.",
	})}
}

func (p *pacer) follow(depth int) {
	p.active.Store(depth >= slowDepth)
	p.limiter.SetLimit(rate.Limit(max(leastBytes, fullSpeedBytes>>(max(0, depth-slowDepth)/levelsPerHalf))))
}

// wait fails at once if ctx would end before the write's turn.
func (p *pacer) wait(ctx context.Context, bytes int) error {
	if !p.active.Load() {
		return nil
	}
	defer func(began time.Time) { p.waited.Add(time.Since(began).Seconds()) }(time.Now())
	return p.limiter.WaitN(ctx, min(bytes, pacingBurst))
}

func (n *Node) paceWrites() {
	for rounds.Pause(n.ctx, pacingInterval) {
		n.pacer.follow(n.store.measure().depth)
	}
}
