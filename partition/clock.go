package partition

import (
	"context"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"trestle/partition/clock"
	"trestle/partition/internal/consensus"
	"trestle/partition/internal/records"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
	"trestle/proto/wait"
)

const clockRefreshInterval = time.Second

// clockCheck is the only source of the times that a node puts in its ranges' logs.
type clockCheck struct {
	*clock.Clock
	closes prometheus.Counter
}

func (n *Node) startClock() {
	last := new(clusterpb.ClockRecord)
	found, err := records.Get(n.store.state, keys.Clock(), last)
	if n.must(err); !found {
		last = nil
	}
	n.clock.Clock = clock.New(n.ctx, clock.Config{
		Wall: n.cfg.Clock, Uptime: n.cfg.Uptime, Peers: n.cfg.PeerClocks, Last: last, Save: n.saveClock, Logger: n.cfg.Logger,
	})
	with := promauto.With(n.cfg.Metrics)
	n.clock.closes = with.NewCounter(prometheus.CounterOpts{
		Name: "trestle_range_closes_total", Help: "Log entries that this node wrote so that a read could hide an entity that had just expired.",
	})
	with.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "trestle_clock_offset_seconds", Help: "How far the wall clock is ahead of the time that the node goes by. 0 while they agree.",
	}, func() float64 { return n.clock.Offset().Seconds() })
	n.background.Go(func() {
		for wait.Pause(n.ctx, clockRefreshInterval) {
			n.clock.Refresh()
		}
	})
}

func (n *Node) saveClock(record *clusterpb.ClockRecord) {
	if !n.inUse.TryRLock() {
		return
	}
	defer n.inUse.RUnlock()
	n.must(n.store.write(pebble.NoSync, func(batch *pebble.Batch) error { return records.Put(batch, keys.Clock(), record) }))
}

func (n *Node) believedTime() entity.Ticks { return n.clock.Believed() }

// now returns the time for a leader to go by. If the node can't tell, it fails with ErrNotLeader, and the router tries again.
func (r *replica) now(ctx context.Context) (clock.Reading, error) {
	hasOtherVoter := slices.ContainsFunc(r.state.Load().GetRange().GetMembers(), func(m *clusterpb.Member) bool {
		return m.Voter && m.Node != r.self.Node
	})
	now, err := r.node.clock.Now(ctx, hasOtherVoter)
	if err != nil {
		return now, consensus.ErrNotLeader
	}
	now.Earliest = r.inheritedTime(now.Earliest)
	return now, nil
}
