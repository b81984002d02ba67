package consensus

import (
	"context"
	"math"
	"time"

	"trestle/proto/wait"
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

	// A log that has been idle this long is truncated once it is this large, or many idle ranges would add up.
	idleAfter      = 20 * time.Second
	idleSpentBytes = 128 << 10

	// Raft reads its last entry for every append, so that one stays in memory. A leader that falls idle
	// for this long after one of this size adds an empty one.
	largeEntryPause = 100 * time.Millisecond
	largeEntryBytes = 32 << 10
)

// needed returns the first entry that an active follower still needs, but not one below floor
// unless that follower is catching up after a snapshot.
func (g *Group) needed(floor uint64) uint64 {
	needed := uint64(math.MaxUint64)
	for _, member := range g.others() {
		switch p := g.progressOf(member); {
		case !g.isActive(member):
		case time.Since(p.snapshotAt) < catchUpTime:
			needed = min(needed, p.match)
		default:
			needed = min(needed, max(p.match, floor))
		}
	}
	return needed
}

func (g *Group) keepLogBounded() {
	for spent := int64(spentBytes); ; {
		advanced, applied := g.advanced.Next(), g.applied.Load()
		if g.log.size() > min(spent, 2*g.cfg.LogBytes) {
			g.truncateLog(spent)
		}
		if !wait.Pause(g.ctx, truncationPause) {
			return
		}
		_, last := g.log.bounds()
		g.log.uncacheBefore(min(applied+1, last))
		// What holds truncation back may pass with no entry applied.
		var again, idle, afterLarge <-chan time.Time
		if size := g.log.size(); size > 2*g.cfg.LogBytes {
			again = time.After(time.Second)
		} else if size > idleSpentBytes {
			idle = time.After(idleAfter)
		}
		if g.IsLeader() {
			if entry, _ := g.log.entry(last); len(entry.Data) > largeEntryBytes {
				afterLarge = time.After(largeEntryPause)
			}
		}
		spent = spentBytes
		select {
		case <-advanced:
		case <-again:
		case <-idle:
			if spent = idleSpentBytes; g.IsLeader() && g.log.sizeBefore(g.reckonHeldByAll()) >= idleSpentBytes/2 {
				g.addEmptyEntry()
			}
		case <-afterLarge:
			g.addEmptyEntry()
		case <-g.ctx.Done():
			return
		}
	}
}

// addEmptyEntry also tells the followers how much every member holds.
func (g *Group) addEmptyEntry() {
	g.reckonHeldByAll()
	ctx, cancel := context.WithTimeout(g.ctx, time.Second)
	defer cancel()
	_ = g.Announce(ctx) // A later round tries again.
}

func (g *Group) truncateLog(spent int64) {
	applied := g.applied.Load()
	if g.snapshotsOut.Load() > 0 {
		return
	}
	// A snapshot that starts from here on is at applied or later, so it loses nothing.
	index := min(applied, g.reckonHeldByAll())
	if g.log.size() > 2*g.cfg.LogBytes {
		index = max(index, min(
			g.log.indexKeeping(g.cfg.LogBytes, applied),
			g.needed(g.log.indexKeeping(maxHeldLogs*g.cfg.LogBytes, applied)),
		))
	}
	// A sync for every few entries would cost more than it saved.
	if g.log.sizeBefore(index) < min(spent, g.cfg.LogBytes)/2 {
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
