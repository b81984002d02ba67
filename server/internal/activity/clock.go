package activity

import (
	"time"

	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
)

// Now is the time that the node goes by, even while its wall clock is wrong. Samples and events have this time, or those of
// different nodes could not be laid side by side.
func (l *Log) Now() time.Time { return time.Now().Add(-time.Duration(l.clockError.Load())) }

// correctClock is told how far the wall clock is ahead. It also mends the time at which the node is said to have started.
func (l *Log) correctClock(ahead time.Duration) {
	l.clockError.Store(int64(ahead))
	started := l.Now().Add(-time.Since(l.began))
	if process, _ := l.Latest(l.self, l.Now()); started.Sub(entity.Ticks(process.Started).Time()).Abs() > interval {
		process = proto.CloneOf(process)
		process.Started = int64(entity.TicksOf(started))
		l.add(&clusterpb.Activity{Histories: []*clusterpb.History{{Node: l.self, Process: process}}})
	}
}
