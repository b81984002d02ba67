package balance

import (
	"slices"
	"time"

	"trestle/partition/clock"
	"trestle/partition/entity"
)

// A clock is wrong if it is this far from the median.
const maxClockOffset = 5 * time.Second

// compareClocks needs three nodes to tell which is wrong.
func (s *Survey) compareClocks() {
	var times []int64
	for _, n := range s.nodes {
		if n.up() {
			times = append(times, n.report.Time)
		}
	}
	if len(times) < 3 {
		return
	}
	slices.Sort(times)
	median := entity.Ticks(times[len(times)/2]).Time()
	for _, n := range s.nodes {
		n.clockWrong = n.up() && entity.Ticks(n.report.Time).Time().Sub(median).Abs() > maxClockOffset
	}
}

// PeerClocks returns the clocks of the nodes, other than one, that are up and hold data.
func (s *Survey) PeerClocks(self string) (peers []clock.Peer) {
	for _, n := range s.nodes {
		if n.Id != self && len(n.report.GetReplicas()) > 0 {
			peers = append(peers, clock.Peer{Wall: entity.Ticks(n.report.Time), Believed: entity.Ticks(n.report.Time)})
		}
	}
	return peers
}

// AgreesWith reports whether most of the storage nodes that aren't dead have answered with about one node's time.
func (s *Survey) AgreesWith(id string) bool {
	own, margin := entity.Ticks(s.node(id).report.GetTime()).Time(), 0
	for _, n := range s.nodes {
		switch {
		case n.Dead || n.report.GetRouterOnly():
		case n.up() && entity.Ticks(n.report.Time).Time().Sub(own).Abs() <= maxClockOffset:
			margin++
		default:
			margin--
		}
	}
	return margin > 0
}
