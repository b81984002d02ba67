package partition

import (
	"context"
	"sync/atomic"
	"time"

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
}

func newPacer() *pacer { return &pacer{limiter: rate.NewLimiter(fullSpeedBytes, pacingBurst)} }

func (p *pacer) follow(depth int) {
	p.active.Store(depth >= slowDepth)
	p.limiter.SetLimit(rate.Limit(max(leastBytes, fullSpeedBytes>>(max(0, depth-slowDepth)/levelsPerHalf))))
}

// wait fails at once if ctx would end before the write's turn.
func (p *pacer) wait(ctx context.Context, bytes int) error {
	if !p.active.Load() {
		return nil
	}
	return p.limiter.WaitN(ctx, min(bytes, pacingBurst))
}

func (n *Node) paceWrites() {
	for rounds.Pause(n.ctx, pacingInterval) {
		n.pacer.follow(int(n.store.state.Metrics().Levels[0].Sublevels))
	}
}
