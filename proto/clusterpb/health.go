package clusterpb

import "fmt"

// Health judges the cluster healthy, degraded or unavailable, and says why. The list is never nil.
func (s *StatusResponse) Health() (health string, problems []string) {
	problems = []string{}
	note := func(n int, noun, problem string) {
		if n > 1 {
			noun += "s"
		}
		if n > 0 {
			problems = append(problems, fmt.Sprint(n, " ", noun, " ", problem))
		}
	}
	if s.Replicas == 0 {
		problems = append(problems, "no word from the catalog, so nodes and ranges may be missing")
	}
	note(count(s.Ranges, (*RangeStatus).Leaderless), "range", "without a leader")
	unavailable := len(problems) > 0
	// Only a leader knows which replicas have caught up.
	note(count(s.Ranges, func(r *RangeStatus) bool { return !r.Leaderless() && len(r.Healthy) < int(r.Wanted) }), "range", "under-replicated")
	note(count(s.Nodes, func(n *NodeStatus) bool { return !n.Up && n.Replicas > 0 }), "node", "down")
	note(count(s.Nodes, (*NodeStatus).GetDiskLow), "node", "low on disk")
	note(count(s.Nodes, (*NodeStatus).GetClockWrong), "node", "with a wrong clock")
	switch {
	case unavailable:
		return "unavailable", problems
	case len(problems) > 0:
		return "degraded", problems
	default:
		return "healthy", problems
	}
}

func count[T any](items []T, counts func(T) bool) (n int) {
	for _, item := range items {
		if counts(item) {
			n++
		}
	}
	return n
}

// State describes the node in a word.
func (n *NodeStatus) State() string {
	switch {
	case n.Node.Draining && n.HoldsNothing():
		return "drained"
	case n.Node.Dead:
		return "dead"
	case !n.Up:
		return "down"
	case n.Stopping:
		return "stopping"
	case n.Node.Draining:
		return "draining"
	case n.RouterOnly:
		return "router-only"
	default:
		return "up"
	}
}

// HoldsNothing ignores the leftovers of a node that is down, which reports none.
func (n *NodeStatus) HoldsNothing() bool { return n.Replicas == 0 && n.Leftovers == 0 }
