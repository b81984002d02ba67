package balance

import (
	"cmp"
	"slices"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/keys"
)

// Scrubs is how far the checks of a cluster's data have got.
type Scrubs struct {
	// Compared is how many of the Ranges have a result from every voter, and Oldest is the age of the oldest of those.
	Ranges, Compared int
	Oldest           time.Duration
	Running          int
	Differing        []uint64
	// Files has the nodes that hold data.
	Files []FileScrub
}

// FileScrub is a node's check of its own files.
type FileScrub struct {
	Node *clusterpb.Node
	Up   bool
	// Ago is nil unless the node says that it has finished one.
	Ago *time.Duration
}

// Scrubs sums up what the nodes report.
func (s *Survey) Scrubs() Scrubs {
	scrubs := Scrubs{Ranges: len(s.ranges)}
	for _, r := range s.ranges {
		if last, age := r.lastScrub(); last != nil {
			scrubs.Compared, scrubs.Oldest = scrubs.Compared+1, max(scrubs.Oldest, age)
		}
		if slices.ContainsFunc(r.copies(), func(h hostedReplica) bool { return h.Scrubbing }) {
			scrubs.Running++
		}
		if len(r.disputed()) > 0 {
			scrubs.Differing = append(scrubs.Differing, r.Id)
		}
	}
	for _, n := range s.nodes {
		switch {
		case n.up() && !n.report.RouterOnly:
			scrubs.Files = append(scrubs.Files, FileScrub{n.Node, true, (*time.Duration)(n.report.FilesCheckedAgo)})
		case !n.up() && slices.ContainsFunc(s.ranges, func(r *shard) bool { return r.MemberOn(n.Id) != nil }):
			scrubs.Files = append(scrubs.Files, FileScrub{Node: n.Node})
		}
	}
	return scrubs
}

// Pins returns the journal's readers, the furthest behind first, each as the range that it has least advanced has it.
// One that any range has dropped can't go on, and is left out. So the answer is known only if every range has a leader.
func (s *Survey) Pins() (pins []*clusterpb.Lease, known bool) {
	byID, holders, ranges := make(map[uint64]*clusterpb.Lease), make(map[uint64]int), 0
	for _, r := range s.ranges {
		if r.Id == keys.CatalogID {
			continue
		}
		if ranges++; r.leader == nil {
			return nil, false
		}
		for _, pin := range r.state.Pins {
			if holders[pin.Id]++; byID[pin.Id] == nil || pin.Since < byID[pin.Id].Since {
				byID[pin.Id] = pin
			}
		}
	}
	for id, pin := range byID {
		if holders[id] == ranges {
			pins = append(pins, pin)
		}
	}
	slices.SortFunc(pins, func(a, b *clusterpb.Lease) int { return cmp.Or(cmp.Compare(a.Since, b.Since), cmp.Compare(a.Id, b.Id)) })
	return pins, ranges > 0
}
