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

var errDiskFull = errors.New("the disk is full")

// ShortOfRoom reports whether this leader, or so many followers that a commit would need one of them,
// should be given no more data. The caller must then propose only commands that free space or take little.
func (g *Group) ShortOfRoom() bool {
	return g.cfg.Transport.cfg.Room() >= RoomLow || g.needsFullFollower()
}

func (g *Group) needsFullFollower() bool {
	if g.cfg.Transport.peersShortOfRoom.Load() == 0 {
		return false
	}
	voters, roomy, short := g.voters(), 0, false
	for _, voter := range voters {
		if voter.Replica == g.cfg.Self.Replica || g.isActive(voter) && !g.cfg.Transport.peer(voter.Node).shortOfRoom.Load() {
			roomy++
		} else {
			short = short || g.cfg.Transport.peer(voter.Node).shortOfRoom.Load()
		}
	}
	return short && roomy <= len(voters)/2
}

func (g *Group) checkRoom(a *clusterpb.Append) error {
	if g.cfg.Transport.cfg.Room() == RoomScarce && !a.Essential {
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

// timedStorage notices a write that hangs. Raft makes one at a time.
type timedStorage struct {
	Storage
	durations prometheus.Observer
	stall     *time.Timer
	stalled   atomic.Int32
	// onNode counts the stalled writes of all the node's groups.
	onNode *atomic.Int32
}

func newTimedStorage(cfg Config) *timedStorage {
	s := &timedStorage{Storage: cfg.Storage, durations: cfg.Metrics.fsyncs, onNode: &cfg.Transport.stalledWrites}
	s.stall = time.AfterFunc(never, func() { s.count(1) })
	s.stall.Stop()
	return s
}

func (s *timedStorage) count(stalled int32) {
	s.stalled.Add(stalled)
	s.onNode.Add(stalled)
}

func (s *timedStorage) beginWrite() time.Time {
	s.stall.Reset(stalledAfter)
	return time.Now()
}

func (s *timedStorage) endWrite(began time.Time) {
	if !s.stall.Stop() {
		s.count(-1)
	}
	s.durations.Observe(time.Since(began).Seconds())
}

func (s *timedStorage) StoreLogs(entries []*raft.Log) error {
	defer s.endWrite(s.beginWrite())
	return s.Storage.StoreLogs(entries)
}

func (s *timedStorage) SetVote(vote []byte) error {
	defer s.endWrite(s.beginWrite())
	return s.Storage.SetVote(vote)
}

// Stalled reports whether the replica is stuck on its disk. The other nodes then take its node for down.
func (g *Group) Stalled() bool { return g.storage.stalled.Load() > 0 }
