package partition

import (
	"context"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"trestle/partition/clock"
	"trestle/partition/internal/records"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
	"trestle/proto/wait"
)

const clockRefreshInterval = time.Second

func (n *Node) startClock() {
	last := new(clusterpb.ClockRecord)
	found, err := records.Get(n.store.State, keys.Clock(), last)
	if n.must(err); !found {
		last = nil
	}
	n.clock = clock.New(n.ctx, clock.Config{
		Wall: n.cfg.Clock, Uptime: n.cfg.Uptime, Peers: n.cfg.PeerClocks, Last: last, Save: n.saveClock, Logger: n.cfg.Logger,
	})
	promauto.With(n.cfg.Metrics).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "trestle_clock_offset_seconds", Help: "How far the wall clock is ahead of the time that the node goes by. 0 while they agree.",
	}, func() float64 { return n.clock.Offset().Seconds() })
	n.background.Go(func() {
		for wait.Pause(n.ctx, clockRefreshInterval) {
			n.clock.Refresh()
		}
	})
}

// Now is that of the node's checked clock.
func (n *Node) Now(ctx context.Context, needsWitness bool) (clock.Reading, error) {
	return n.clock.Now(ctx, needsWitness)
}

func (n *Node) saveClock(record *clusterpb.ClockRecord) {
	if !n.shared.InUse.TryRLock() {
		return
	}
	defer n.shared.InUse.RUnlock()
	n.must(n.store.Write(pebble.NoSync, func(batch *pebble.Batch) error { return records.Put(batch, keys.Clock(), record) }))
}

// ClockError returns how far the machine's clock is ahead of the time that the node goes by, or 0 while they agree.
func (n *Node) ClockError() time.Duration {
	wall, believed := time.Now(), n.clock.Believed()
	if clock.Agree(entity.TicksOf(wall), believed) {
		return 0
	}
	return wall.Sub(believed.Time())
}
