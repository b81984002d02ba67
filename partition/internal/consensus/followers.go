package consensus

import (
	"sync"
	"time"

	"trestle/proto/clusterpb"
)

// A leader sends each follower an append at least every two commit timeouts.
const activeWithin = 3 * commitTimeout

// followers is what a leader has heard from the other replicas. Raft keeps its own copy private.
type followers struct {
	mu        sync.Mutex
	byReplica map[uint64]progress
}

type progress struct {
	// match is the last entry that the follower is known to hold.
	match uint64
	// levelAt is when the follower last held all that the leader had to send it.
	heardAt, levelAt, snapshotAt time.Time
	shortOfRoom                  bool
	snapshotting                 bool
}

func (p progress) active() bool { return time.Since(p.heardAt) < activeWithin }

func (f *followers) get(replica uint64) progress {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.byReplica[replica]
}

func (f *followers) anyShortOfRoom() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, p := range f.byReplica {
		if p.shortOfRoom {
			return true
		}
	}
	return false
}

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

// holds records a follower's answer, given the leader's last entry when it sent the call.
func (f *followers) holds(replica, index, leaderLast uint64) {
	f.update(replica, func(p *progress) {
		p.match, p.heardAt = index, time.Now()
		if index+maxAppendEntries >= leaderLast {
			p.levelAt = p.heardAt
		}
	})
}

func (f *followers) lost(replica uint64) {
	f.update(replica, func(p *progress) { p.heardAt, p.levelAt = time.Time{}, time.Time{} })
}

func (g *Group) followerReport(replica uint64) *clusterpb.FollowerReport {
	p := g.followers.get(replica)
	return &clusterpb.FollowerReport{Replica: replica, Match: p.match, CaughtUp: time.Since(p.levelAt) < activeWithin, Snapshotting: p.snapshotting}
}

// Followers returns what this replica, as leader, knows of the others.
func (g *Group) Followers() []*clusterpb.FollowerReport {
	var reports []*clusterpb.FollowerReport
	for _, member := range g.Members() {
		if member.Replica != g.cfg.Self.Replica {
			reports = append(reports, g.followerReport(member.Replica))
		}
	}
	return reports
}
