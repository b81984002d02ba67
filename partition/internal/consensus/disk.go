package consensus

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
	"github.com/prometheus/client_golang/prometheus"

	"trestle/proto/clusterpb"
)

// Room says how much space a node's disk has left. Each level is less than the one before.
type Room int

const (
	// RoomAmple is no limit.
	RoomAmple Room = iota
	// RoomLow is when a node should be given no more data.
	RoomLow
	// RoomScarce is when a follower falls behind rather than take entries, unless its leader can't do without it.
	RoomScarce
)

var (
	errDiskFull    = errors.New("the disk is full")
	errDiskStalled = errors.New("the disk has stalled")
)

// ShortOfRoom reports whether this leader, or so many followers that a commit would need one of them,
// should be given no more data. The caller must then propose only commands that free space or take little.
func (g *Group) ShortOfRoom() bool {
	return g.cfg.Room() >= RoomLow || g.needsFullFollower()
}

func (g *Group) needsFullFollower() bool {
	if !g.followers.anyShortOfRoom() {
		return false
	}
	voters, roomy := g.voters(), 0
	for _, voter := range voters {
		if p := g.followers.get(voter.Replica); voter.Replica == g.cfg.Self.Replica || p.active() && !p.shortOfRoom {
			roomy++
		}
	}
	return roomy <= len(voters)/2
}

func (g *Group) checkRoom(a *clusterpb.Append) error {
	if g.cfg.Room() == RoomScarce && !a.Essential {
		for _, entry := range a.Entries {
			if len(entry.Data) > 0 {
				return errDiskFull
			}
		}
	}
	return nil
}

// A write to the log that has taken this long has stalled.
const stalledAfter = 3 * time.Second

// timedStorage notes how long the write in progress has taken. Raft makes one at a time.
type timedStorage struct {
	Storage
	writingSince atomic.Pointer[time.Time]
	durations    prometheus.Observer
}

func (s *timedStorage) beginWrite() *time.Time {
	began := time.Now()
	s.writingSince.Store(&began)
	return &began
}

func (s *timedStorage) endWrite(began *time.Time) {
	s.writingSince.Store(nil)
	s.durations.Observe(time.Since(*began).Seconds())
}

func (s *timedStorage) StoreLogs(entries []*raft.Log) error {
	defer s.endWrite(s.beginWrite())
	return s.Storage.StoreLogs(entries)
}

func (s *timedStorage) SetVote(vote []byte) error {
	defer s.endWrite(s.beginWrite())
	return s.Storage.SetVote(vote)
}

// Stalled reports whether the replica is stuck on its disk. A leader that is stops sending heartbeats,
// which never touch the disk and would otherwise keep the followers from replacing it.
func (g *Group) Stalled() bool {
	since := g.storage.writingSince.Load()
	return since != nil && time.Since(*since) > stalledAfter
}
