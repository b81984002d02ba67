// Package clock tells a node the time, even while its wall clock is wrong.
//
// A time that reaches a range's log can't be taken back. So the node counts on from the last time that it was sure
// of, by its uptime, and follows the wall clock only while the two agree. When they part, it asks the other nodes.
// A jump that none of them can confirm is believed once it has lasted an hour.
package clock

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/wait"
)

const (
	// MaxOffset is how far apart two clocks may be and still agree.
	MaxOffset = 5 * time.Second
	// Probation is how long a jump must last to be believed without a witness.
	Probation = time.Hour
	// No uptime spans a reboot. The machine is taken to have been off if the wall clock has moved by at most this.
	maxDowntime = 30 * 24 * time.Hour

	// The other nodes are asked again this often while the wall clock is not followed, and otherwise seldom.
	doubtInterval = 2 * time.Second
	sureInterval  = 10 * time.Minute
	// Answers that took longer than this may be too old to compare.
	maxAskTime = 3 * time.Second
)

// ErrUnknown means that the node can't tell the time yet.
var ErrUnknown = errors.New("the time is not known")

// Peer is another node's answer.
type Peer struct {
	// Wall is its wall clock, and Believed what its Clock.Believed returns.
	Wall, Believed entity.Ticks
}

// Config is what a Clock goes by.
type Config struct {
	Wall   func() time.Time
	Uptime func() Uptime
	// Peers asks the other nodes that are up and hold data. With nil, the wall clock is always right.
	Peers func(context.Context) []Peer
	// Last is what Save was last given, or nil.
	Last   *clusterpb.ClockRecord
	Save   func(*clusterpb.ClockRecord)
	Logger *slog.Logger
}

// Reading bounds the time. Its ends are the same unless the time is in doubt.
type Reading struct{ Earliest, Latest entity.Ticks }

// Clock is one node's view of the time.
type Clock struct {
	cfg    Config
	ctx    context.Context
	asking *wait.Rounds
	latest atomic.Pointer[check]
}

// check is the result of one comparison. It holds until the wall clock jumps.
type check struct {
	record *clusterpb.ClockRecord
	// at has Go's monotonic reading, which is cheaper than the uptime. It is zero for a record from before a restart.
	at time.Time
	// early and late are what to add to the wall clock.
	early, late entity.Ticks
	// witnessed is whether any other node has answered since the wall clock was last in question.
	witnessed bool
}

// New returns a clock that asks other nodes until ctx ends.
func New(ctx context.Context, cfg Config) *Clock {
	c := &Clock{cfg: cfg, ctx: ctx}
	c.asking = wait.NewRounds(c.compare)
	c.latest.Store(&check{record: cfg.Last})
	return c
}

func ticks(d time.Duration) entity.Ticks { return entity.Ticks(d / entity.Tick) }

// Agree reports whether two clocks show about the same time.
func Agree(a, b entity.Ticks) bool { return max(a-b, b-a) <= ticks(MaxOffset) }

func (c *Clock) wall() entity.Ticks { return entity.TicksOf(c.cfg.Wall()) }

func (k *check) followsWall() bool { return k.early == 0 && k.late == 0 }

func (k *check) holds(wall entity.Ticks) bool {
	return !k.at.IsZero() && Agree(wall, entity.Ticks(k.record.Wall)+ticks(time.Since(k.at)))
}

// Now waits only if the node has just started or its wall clock has just jumped. With needsWitness, it fails until
// another node has answered: one that is only the first to start must not take itself for a lone node.
func (c *Clock) Now(ctx context.Context, needsWitness bool) (Reading, error) {
	if c.cfg.Peers == nil {
		wall := c.wall()
		return Reading{wall, wall}, nil
	}
	for asked := false; ; asked = true {
		if k, wall := c.latest.Load(), c.wall(); k.holds(wall) && (k.witnessed || !needsWitness) {
			return Reading{wall + k.early, wall + k.late}, nil
		}
		if asked || c.asking.Do(ctx) != nil {
			return Reading{}, ErrUnknown
		}
	}
}

// Believed returns the time as the node has counted it. It never waits, so it is what other nodes are told.
func (c *Clock) Believed() entity.Ticks {
	own := estimate(c.latest.Load().record, c.wall(), c.cfg.Uptime())
	if c.cfg.Peers == nil || Agree(own.wall, own.counted) {
		return own.wall
	}
	return own.counted
}

// Offset returns how far the wall clock was from the believed time when they were last compared.
func (c *Clock) Offset() time.Duration {
	record := c.latest.Load().record
	return entity.Ticks(record.GetWall()).Time().Sub(entity.Ticks(record.GetTime()).Time())
}

// Refresh compares the clocks if that is due. Call it about once a second.
func (c *Clock) Refresh() {
	if c.cfg.Peers == nil {
		return
	}
	k, interval := c.latest.Load(), sureInterval
	if !k.followsWall() {
		interval = doubtInterval
	}
	if !k.holds(c.wall()) || c.cfg.Uptime().Elapsed-time.Duration(k.record.UptimeNanos) >= interval {
		_ = c.asking.Do(context.WithoutCancel(c.ctx)) // The next call tries again.
	}
}

func (c *Clock) compare() error {
	last, at, wall, uptime := c.latest.Load(), time.Now(), c.wall(), c.cfg.Uptime()
	peers := c.cfg.Peers(c.ctx)
	if c.ctx.Err() != nil || time.Since(at) > maxAskTime {
		return ErrUnknown
	}
	v := decide(estimate(last.record, wall, uptime), peers)
	next := &check{at: at, early: v.Earliest - wall, late: v.Latest - wall}
	next.witnessed = len(peers) > 0 || last.witnessed && last.followsWall() && last.holds(wall)
	next.record = &clusterpb.ClockRecord{
		Time: int64(v.believed), Wall: int64(wall), Boot: uptime.Boot, UptimeNanos: int64(uptime.Elapsed), DoubtedNanos: int64(v.doubted),
	}
	if !next.holds(c.wall()) {
		return ErrUnknown
	}
	c.cfg.Save(next.record)
	c.latest.Store(next)

	switch {
	case last.followsWall() && !next.followsWall():
		c.cfg.Logger.Warn("the wall clock has jumped, or differs from other nodes', and is not followed",
			"wall", wall.Time(), "time", v.believed.Time(), "nodes_asked", len(peers))
	case next.followsWall() && !last.followsWall():
		c.cfg.Logger.Info("the wall clock is followed again")
	}
	return nil
}
