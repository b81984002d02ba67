package consensus

import (
	"math"
	"sync"
	"time"

	"trestle/partition/rounds"
)

const (
	// A follower that has answered this recently holds back truncation.
	activeWithin = 5 * time.Second
	// It holds back this many times LogBytes at most, or a slow one could fill the disk.
	maxHeldLogs = 8
	// But a follower that has just had a snapshot has this long to catch up whatever the size.
	// Otherwise, under heavy writes, each snapshot would lead to another.
	catchUpTime = 2 * time.Minute

	truncationPause = 100 * time.Millisecond
	quietAfter      = 5 * time.Second
)

// followers is what a leader has heard from the other replicas. Raft keeps its own copy private.
type followers struct {
	mu        sync.Mutex
	byReplica map[uint64]progress
}

type progress struct {
	// match is the last entry that the follower is known to hold.
	match               uint64
	heardAt, snapshotAt time.Time
}

func (p progress) active() bool { return time.Since(p.heardAt) < activeWithin }

func (f *followers) update(replica uint64, change func(*progress)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.byReplica == nil {
		f.byReplica = make(map[uint64]progress)
	}
	p := f.byReplica[replica]
	change(&p)
	f.byReplica[replica] = p
}

func (f *followers) holds(replica, index uint64) {
	f.update(replica, func(p *progress) { p.match, p.heardAt = index, time.Now() })
}

func (f *followers) lost(replica uint64) {
	f.update(replica, func(p *progress) { p.heardAt = time.Time{} })
}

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
		advanced := g.advanced.Next()
		if g.log.size() > 2*g.cfg.LogBytes {
			g.truncateLog()
		}
		if !rounds.Pause(g.ctx, truncationPause) {
			return
		}
		select {
		case <-advanced:
		case <-time.After(quietAfter):
			g.log.forgetCache()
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
	index := min(
		g.log.indexKeeping(g.cfg.LogBytes, applied),
		g.followers.needed(g.log.indexKeeping(maxHeldLogs*g.cfg.LogBytes, applied)),
	)
	if first, _ := g.log.bounds(); index <= first {
		return
	}
	// Until the state is synced, the log is the only durable copy of what was applied.
	g.cfg.Machine.MakeDurable()
	g.log.dropBefore(index)
}
