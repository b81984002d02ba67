package balance

import (
	"slices"
	"time"
)

// A silent node that another has replaced is dead after this long: its disk was most likely emptied.
const replacedAfter = 3 * time.Second

// liveness is when nodes were last seen to come or go. A new balancer starts the clocks afresh,
// so it may be late to call a node dead but is never early.
type liveness struct {
	deadAfter time.Duration
	up        map[string]bool
	since     map[string]time.Time
}

// observe marks the nodes in a survey that have been silent too long as dead.
func (l *liveness) observe(s *Survey, now time.Time) {
	up, since := make(map[string]bool), make(map[string]time.Time)
	for _, n := range s.nodes {
		up[n.Id], since[n.Id] = n.up(), now
		if wasUp, known := l.up[n.Id]; known && wasUp == n.up() {
			since[n.Id] = l.since[n.Id]
		}
		if n.up() {
			continue
		}
		replaced := slices.ContainsFunc(s.nodes, func(other *node) bool {
			return other.up() && other.stays() && other.Replaces(n.Node)
		})
		silence := now.Sub(since[n.Id])
		n.Dead = n.Dead || silence >= l.deadAfter || replaced && silence >= replacedAfter
	}
	l.up, l.since = up, since
}
