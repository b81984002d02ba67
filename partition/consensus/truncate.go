package consensus

import (
	"math"
	"time"

	"trestle/partition/rounds"
)

const (
	// An active follower holds back truncation, but by this many times LogBytes at most, or a slow one could fill the disk.
	maxHeldLogs = 8
	// But a follower that has just had a snapshot has this long to catch up whatever the size.
	// Otherwise, under heavy writes, each snapshot would lead to another.
	catchUpTime = 2 * time.Minute

	// Entries that every member holds are dropped once the log is this large. Dropping them
	// while they are still in the store's memory spares writing them a second time.
	spentBytes = 2 << 20

	truncationPause = 25 * time.Millisecond
)

// needed returns the first entry that an active follower still needs, but not one below floor
// unless that follower is catching up after a snapshot.
func (f *followers) needed(floor uint64) uint64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	needed := uint64(math.MaxUint64)
	for _, p := range f.byReplica {
		switch {
		case !p.active():
		case time.Since(p.snapshotAt) < catchUpTime:
			needed = min(needed, p.match)
		default:
			needed = min(needed, max(p.match, floor))
		}
	}
	return needed
}

func (g *Group) keepLogBounded() {
	for {
		advanced, applied := g.advanced.Next(), g.applied.Load()
		if g.log.size() > min(spentBytes, 2*g.cfg.LogBytes) {
			g.truncateLog()
		}
		if !rounds.Pause(g.ctx, truncationPause) {
			return
		}
		g.log.uncacheBefore(applied)
		// What holds truncation back may pass with no entry applied.
		var again <-chan time.Time
		if g.log.size() > 2*g.cfg.LogBytes {
			again = time.After(time.Second)
		}
		select {
		case <-advanced:
		case <-again:
		case <-g.ctx.Done():
			return
		}
	}
}

func (g *Group) truncateLog() {
	applied := g.applied.Load()
	if g.snapshotsOut.Load() > 0 {
		return
	}
	// A snapshot that starts from here on is at applied or later, so it loses nothing.
	index := min(applied, g.reckonHeldByAll())
	if g.log.size() > 2*g.cfg.LogBytes {
		index = max(index, min(
			g.log.indexKeeping(g.cfg.LogBytes, applied),
			g.followers.needed(g.log.indexKeeping(maxHeldLogs*g.cfg.LogBytes, applied)),
		))
	}
	// A sync for every few entries would cost more than it saved.
	if g.log.sizeBefore(index) < min(spentBytes, g.cfg.LogBytes)/2 {
		return
	}
	// Until the state is synced, the log is the only durable copy of what was applied.
	g.cfg.Machine.MakeDurable()
	g.log.dropBefore(index)
	g.cfg.Logger.Debug("truncated the log", "first", index)
}

func (g *Group) reckonHeldByAll() uint64 {
	if g.IsLeader() {
		held := g.applied.Load()
		for _, follower := range g.Followers() {
			held = min(held, follower.Match)
		}
		g.heldByAll.Store(held)
	}
	return g.heldByAll.Load()
}
