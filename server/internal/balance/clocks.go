package balance

import (
	"cmp"
	"slices"

	"trestle/partition/clock"
	"trestle/proto/entity"
)

// compareClocks marks the wall clocks that their own nodes don't follow. Among three or more, it also marks those
// that are far from the median.
func (s *Survey) compareClocks() {
	var times []entity.Ticks
	for _, n := range s.nodes {
		if n.up() {
			times = append(times, n.clocks().Believed)
		}
	}
	slices.Sort(times)
	for _, n := range s.nodes {
		own := n.clocks()
		n.clockWrong = n.up() && (!clock.Agree(own.Wall, own.Believed) || len(times) >= 3 && !clock.Agree(own.Wall, times[len(times)/2]))
	}
}

func (n *node) clocks() clock.Peer {
	wall := n.report.GetTime()
	return clock.Peer{Wall: entity.Ticks(wall), Believed: entity.Ticks(cmp.Or(n.report.GetBelievedTime(), wall))}
}

// PeerClocks returns the clocks of the nodes, other than one, that are up and hold data.
func (s *Survey) PeerClocks(self string) (peers []clock.Peer) {
	for _, n := range s.nodes {
		if n.Id != self && len(n.report.GetReplicas()) > 0 {
			peers = append(peers, n.clocks())
		}
	}
	return peers
}
