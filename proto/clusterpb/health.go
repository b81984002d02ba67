package clusterpb

import (
	"fmt"
	"slices"
)

// Health judges the cluster healthy, degraded or unavailable, and says why. The list is never nil.
func (s *StatusResponse) Health() (health string, problems []string) {
	problems = []string{}
	note := func(subject, problem string) {
		if subject != "" {
			problems = append(problems, subject+" "+problem)
		}
	}
	if s.Replicas == 0 {
		problems = append(problems, "no word from the catalog, so nodes and ranges may be missing")
	}
	note(s.nameRanges((*RangeStatus).Leaderless), "without a leader")
	unavailable := len(problems) > 0
	note(s.nameRanges((*RangeStatus).UnderReplicated), "under-replicated")
	note(s.nameRanges((*RangeStatus).Differs), "with replicas that differ")
	note(count(s.Nodes, "node", func(n *NodeStatus) bool { return !n.Up && n.Replicas > 0 }), "down")
	note(count(s.Nodes, "node", (*NodeStatus).GetDiskLow), "low on disk")
	note(count(s.Nodes, "node", (*NodeStatus).GetClockWrong), "with a wrong clock")
	switch {
	case unavailable:
		return "unavailable", problems
	case len(problems) > 0:
		return "degraded", problems
	default:
		return "healthy", problems
	}
}

// CanSpare fails unless each range that a node votes in has a leader, and a majority that is up and caught up, without it.
func (s *StatusResponse) CanSpare(node string) error {
	needy := s.nameRanges(func(r *RangeStatus) bool {
		others := slices.DeleteFunc(slices.Clone(r.Healthy), func(healthy string) bool { return healthy == node })
		return r.Range.MemberOn(node).GetVoter() && (r.Leader == "" || r.Leader == node || len(others) <= r.Range.CountVoters()/2)
	})
	if needy != "" {
		return fmt.Errorf("the other nodes are no majority of %s", needy)
	}
	return nil
}

// KnowsLoadOf reports whether a node is up, and has measured every range that it leads.
func (s *StatusResponse) KnowsLoadOf(n *NodeStatus) bool {
	return n.Up && !slices.ContainsFunc(s.Ranges, func(r *RangeStatus) bool { return r.Leader == n.Node.Id && r.LoadUnknown })
}

func (s *StatusResponse) nameRanges(chosen func(*RangeStatus) bool) string {
	var ids []uint64
	for _, r := range s.Ranges {
		if chosen(r) {
			ids = append(ids, r.Range.Id)
		}
	}
	return CountRanges(ids)
}

// CountRanges keeps the catalog, which is range 0, out of the number, as the total of ranges does. It returns "" for none.
func CountRanges(ids []uint64) string {
	data := count(ids, "range", func(id uint64) bool { return id != 0 })
	switch {
	case !slices.Contains(ids, 0):
		return data
	case data == "":
		return "the catalog"
	default:
		return data + " and the catalog"
	}
}

// count says how many items are chosen, as in "2 nodes", or returns "" for none.
func count[T any](items []T, noun string, chosen func(T) bool) string {
	n := 0
	for _, item := range items {
		if chosen(item) {
			n++
		}
	}
	switch n {
	case 0:
		return ""
	case 1:
		return "1 " + noun
	default:
		return fmt.Sprint(n, " ", noun, "s")
	}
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
