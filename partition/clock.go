package partition

import (
	"context"
	"sync/atomic"
	"time"

	"trestle/partition/consensus"
	"trestle/partition/entity"
	"trestle/partition/rounds"
	"trestle/proto/clusterpb"
)

// maxClockJump is how far the wall clock may stray from the monotonic one before the other nodes are asked again.
const maxClockJump = 5 * time.Second

func (n *Node) now() entity.Ticks { return entity.TicksOf(n.cfg.Clock()) }

// clockCheck keeps a wrong clock from expiring live entities, which a write would then replace for good.
// Only tables with expiry wait for it, since nothing else depends on the time.
type clockCheck struct {
	asking *rounds.Runner
	agreed atomic.Pointer[clockReading]
}

type clockReading struct {
	wall entity.Ticks
	at   time.Time
}

func (n *Node) startClock() { n.clock.asking = rounds.New(n.askAboutClock) }

func (n *Node) believedTime() entity.Ticks { return n.now() }

func (n *Node) askAboutClock() error {
	reading := &clockReading{n.now(), time.Now()}
	if !n.cfg.ClockAgrees(n.ctx) {
		return consensus.ErrNotLeader
	}
	n.clock.agreed.Store(reading)
	return nil
}

// checkTime makes sure that a time just read from the clock is about most nodes'. If not, it fails with ErrNotLeader,
// so that the router tries again until the balancer has found another leader.
func (n *Node) checkTime(ctx context.Context, now entity.Ticks) error {
	follows := func() bool {
		agreed := n.clock.agreed.Load()
		return agreed != nil && now.Time().Sub(agreed.wall.Time().Add(time.Since(agreed.at))).Abs() <= maxClockJump
	}
	if follows() || n.clock.asking.Do(ctx) == nil && follows() {
		return nil
	}
	return consensus.ErrNotLeader
}

// timeFor returns the time by which a table's entities expire.
func (r *replica) timeFor(ctx context.Context, tableID uint64) (entity.Ticks, error) {
	now := r.node.now()
	if !r.table.State(tableID).Expires() {
		return now, nil
	}
	return now, r.node.checkTime(ctx, now)
}

// expiresBy reports whether a command's time decides what has expired.
func (r *replica) expiresBy(cmd *clusterpb.Command) bool {
	switch kind := cmd.Kind.(type) {
	case *clusterpb.Command_Write:
		return r.table.State(kind.Write.TableId).Expires()
	case *clusterpb.Command_ConfigureTable:
		return kind.ConfigureTable.Settings.Expiry != nil || r.table.State(kind.ConfigureTable.Table.Id).Expires()
	default:
		return false
	}
}
