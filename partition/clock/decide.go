package clock

import (
	"slices"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
)

// evidence is what a node can tell by itself.
type evidence struct {
	wall entity.Ticks
	// counted is the time that it last believed, plus what has passed since.
	counted entity.Ticks
	// doubted is how long the wall clock has been in doubt, without another jump.
	doubted time.Duration
	// fresh is set if it had nothing to count from, so that counted is only the wall clock again.
	fresh bool
}

func estimate(last *clusterpb.ClockRecord, wall entity.Ticks, uptime Uptime) evidence {
	if last == nil {
		return evidence{wall: wall, counted: wall, fresh: true}
	}
	own, lastTime, lastWall := evidence{wall: wall}, entity.Ticks(last.Time), entity.Ticks(last.Wall)
	plausible := func(downtime entity.Ticks) bool { return downtime >= 0 && downtime <= ticks(maxDowntime) }
	var passed entity.Ticks
	switch {
	case last.Boot == uptime.Boot && int64(uptime.Elapsed) >= last.UptimeNanos:
		passed = ticks(uptime.Elapsed - time.Duration(last.UptimeNanos))
	case plausible(wall - lastWall):
		passed = wall - lastWall
	case plausible(wall - lastTime):
		passed = wall - lastTime
	}
	if own.counted = lastTime + passed; last.DoubtedNanos > 0 && Agree(wall, lastWall+passed) {
		own.doubted = time.Duration(last.DoubtedNanos) + time.Duration(passed)*entity.Tick
	}
	return own
}

type verdict struct {
	Reading
	// believed is the time to count on from.
	believed entity.Ticks
	// doubted is 0 unless the wall clock may yet be believed by lasting.
	doubted time.Duration
}

func sure(now entity.Ticks) verdict { return verdict{Reading: Reading{now, now}, believed: now} }

// decide weighs a node's own evidence and its peers' answers.
func decide(own evidence, peers []Peer) verdict {
	var walls, beliefs []entity.Ticks
	for _, peer := range peers {
		walls, beliefs = append(walls, peer.Wall), append(beliefs, peer.Believed)
	}
	// mostAgree reports whether most nodes have a time, when this one has vote.
	mostAgree := func(with, vote entity.Ticks, others []entity.Ticks) bool {
		margin := 0
		for _, other := range append(slices.Clip(others), vote) {
			if margin--; Agree(with, other) {
				margin += 2
			}
		}
		return margin > 0
	}
	steady, wallsAgree := Agree(own.wall, own.counted), mostAgree(own.wall, own.wall, walls)
	witnessed := len(peers) > 0 && mostAgree(own.wall, own.wall, beliefs)
	if witnessed || wallsAgree && (steady && (!own.fresh || len(peers) == 0) || own.doubted >= Probation) {
		return sure(own.wall)
	}

	v := verdict{believed: own.counted}
	times := append([]entity.Ticks{own.counted}, beliefs...)
	if i := slices.IndexFunc(times, func(t entity.Ticks) bool { return mostAgree(t, own.counted, beliefs) }); i >= 0 {
		v.believed, times = times[i], times[i:i+1]
	}
	// If the wall clocks have all jumped together, or there is only one, it may be the count that has missed a pause.
	if wallsAgree {
		v.doubted, times = max(own.doubted, time.Nanosecond), append(times, own.wall)
	}
	v.Reading = Reading{slices.Min(times), slices.Max(times)}
	return v
}
