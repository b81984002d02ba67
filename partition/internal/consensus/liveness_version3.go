package consensus

import "time"

// A node of version 3 has no epoch. Its leaders send each follower heartbeats, and its followers campaign without them.

// version3Timeout is the least that such a node waits for a heartbeat.
const version3Timeout = time.Second

// heartbeatVersion3 sends a node the heartbeats that it expects, and has its followers check on those that it sends.
func (t *Transport) heartbeatVersion3(p *peer) {
	t.alertFollowersOf(p)
	for _, g := range t.runningGroups() {
		if g.IsLeader() {
			if member := g.memberOn(p.node); member != nil {
				g.pushCommitAfter(member, 0)
			}
		}
	}
}

func (g *Group) missesHeartbeatsOf(p *peer) bool {
	return p.version3.Load() && time.Since(g.raft.LastContact()) > version3Timeout
}
