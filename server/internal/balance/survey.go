package balance

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"trestle/partition/clock"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
	"trestle/proto/registry"
	"trestle/router"
	"trestle/server/internal/parallel"
)

const (
	reportTimeout = time.Second
	// The reports of a large cluster take time just to decode.
	reportTimePerRange = 50 * time.Microsecond
	// In a large enough cluster the catalog has this many replicas, since all else depends on it.
	catalogReplicas = 5
)

// Cluster reaches the nodes, this one included.
type Cluster interface {
	router.Cluster
	Report(ctx context.Context, node string) (*clusterpb.NodeReport, error)
}

// Survey is the cluster at about one moment: the catalog's records, with what each node says of itself.
type Survey struct {
	replicas int
	version  uint32
	// nodes is sorted by id.
	nodes []*node
	// ranges has the catalog first, and the rest by their keys.
	ranges []*shard
	// merged has the ids of the ranges that are gone, but that the catalog or some replica still shows.
	merged map[uint64]bool
}

type node struct {
	// Node is what the catalog should say of the node. An answer makes it alive, and gives its zone and address.
	*clusterpb.Node
	// report is nil if the node did not answer.
	report     *clusterpb.NodeReport
	clockWrong bool
}

func (n *node) up() bool { return n.report != nil }

// stays reports whether the node's replicas count towards their ranges' number. A node that is only down still does.
func (n *node) stays() bool { return !n.Dead && !n.Draining && !n.report.GetRouterOnly() }

// takesReplicas reports whether the node can be given more.
func (n *node) takesReplicas() bool {
	return n.up() && n.stays() && !n.report.Stopping && !n.report.DiskLow
}

func (n *node) fitToLead() bool { return n.takesReplicas() && !n.clockWrong }

// shard is a range as the survey found it. "range" is a keyword.
type shard struct {
	*clusterpb.RangeDescriptor
	// state is the leader's, or else the newest that any replica has, or nil.
	state *clusterpb.RangeState
	// leader and report are nil if no node leads the range.
	leader *node
	report *clusterpb.LeaderReport
	// replicas has every replica that has state, whether or not it is a member.
	replicas []hostedReplica
	// differing is what compare found.
	differing []*clusterpb.Copy
}

// TakeSurvey asks every node that gossip or the catalog knows of.
func TakeSurvey(ctx context.Context, cluster Cluster, catalog *registry.Registry) *Survey {
	ids := cluster.Nodes()
	for _, record := range catalog.Nodes() {
		ids = append(ids, record.Id)
	}
	slices.Sort(ids)
	ids = slices.Compact(ids)

	ctx, cancel := context.WithTimeout(ctx, reportTimeout+time.Duration(len(catalog.Ranges()))*reportTimePerRange)
	defer cancel()
	reports := parallel.Map(ids, func(id string) *clusterpb.NodeReport {
		if report, err := cluster.Report(ctx, id); err == nil {
			return report
		}
		return nil
	})
	return newSurvey(catalog, slices.DeleteFunc(reports, func(r *clusterpb.NodeReport) bool { return r == nil }))
}

func newSurvey(catalog *registry.Registry, reports []*clusterpb.NodeReport) *Survey {
	s := &Survey{replicas: int(catalog.Settings().GetReplicas()), version: catalog.Version(), merged: make(map[uint64]bool)}
	for _, record := range catalog.Nodes() {
		s.node(record.Id).Node = proto.CloneOf(record)
	}
	ranges := make(map[uint64]*shard)
	for _, descriptor := range catalog.Ranges() {
		ranges[descriptor.Id] = &shard{RangeDescriptor: descriptor}
	}
	for _, report := range reports {
		// A node of too old a release is about to exit, and must be given nothing meanwhile.
		if report.Version < catalog.Version() {
			continue
		}
		n := s.node(report.Node)
		n.report, n.Zone, n.Address, n.Dead = report, report.Zone, report.Address, false
		n.Name, n.Version = report.Name, report.Version
		for _, replica := range report.Replicas {
			if replica.State == nil {
				continue
			}
			if ranges[replica.RangeId] == nil {
				ranges[replica.RangeId] = &shard{RangeDescriptor: replica.State.Range}
			}
			ranges[replica.RangeId].hear(n, replica)
		}
	}
	for _, r := range s.withoutMerged(ranges) {
		// A leader that another replica has overtaken is deposed, or was asked a moment too early.
		if r.leader != nil && r.state.Range.Generation < r.Generation {
			r.leader, r.report = nil, nil
		}
		for _, member := range r.Members {
			s.node(member.Node)
		}
		r.differing = r.compare()
		s.ranges = append(s.ranges, r)
	}
	s.compareClocks()
	return s
}

// withoutMerged sorts ranges by their keys, and leaves out those that another supersedes.
func (s *Survey) withoutMerged(ranges map[uint64]*shard) (living []*shard) {
	sorted := slices.SortedFunc(maps.Values(ranges), func(a, b *shard) int {
		return cmp.Or(bytes.Compare(a.Span.GetStart(), b.Span.GetStart()), cmp.Compare(b.Generation, a.Generation))
	})
	var around []*shard
	for _, r := range sorted {
		around = slices.DeleteFunc(around, func(earlier *shard) bool { return !keys.SpanOf(earlier.Span).Contains(r.Span.GetStart()) })
		if slices.ContainsFunc(around, func(earlier *shard) bool { return earlier.Supersedes(r.RangeDescriptor) }) {
			s.merged[r.Id] = true
		} else {
			living = append(living, r)
		}
		around = append(around, r)
	}
	return living
}

func (r *shard) hear(n *node, replica *clusterpb.ReplicaReport) {
	r.replicas = append(r.replicas, hostedReplica{n, replica})
	if replica.State.Range.Generation > r.Generation {
		r.RangeDescriptor = replica.State.Range
	}
	switch {
	case replica.Leader.GetTerm() > r.report.GetTerm():
		r.leader, r.report, r.state = n, replica.Leader, replica.State
	case r.leader == nil && replica.State.Index > r.state.GetIndex():
		r.state = replica.State
	}
}

// node returns the node with an id, and adds it if need be.
func (s *Survey) node(id string) *node {
	i, found := slices.BinarySearchFunc(s.nodes, id, func(n *node, id string) int { return cmp.Compare(n.Id, id) })
	if !found {
		s.nodes = slices.Insert(s.nodes, i, &node{Node: &clusterpb.Node{Id: id}})
	}
	return s.nodes[i]
}

// staying counts the nodes that are to stay.
func (s *Survey) staying() (count int) {
	for _, n := range s.nodes {
		count += oneIf(n.stays())
	}
	return count
}

// wanted returns how many voters a range should have.
func (s *Survey) wanted(r *shard) int {
	if r.Id == keys.CatalogID && s.replicas >= 3 && s.staying() >= catalogReplicas {
		return max(s.replicas, catalogReplicas)
	}
	return s.replicas
}

func (r *shard) voters() []*clusterpb.Member {
	return slices.DeleteFunc(slices.Clone(r.Members), func(m *clusterpb.Member) bool { return !m.Voter })
}

func (r *shard) follower(member *clusterpb.Member) *clusterpb.FollowerReport {
	for _, follower := range r.report.GetFollowers() {
		if follower.Replica == member.Replica {
			return follower
		}
	}
	return nil
}

// healthy reports whether a member is up and caught up.
func (s *Survey) healthy(r *shard, member *clusterpb.Member) bool {
	n := s.node(member.Node)
	return n.up() && (n == r.leader || r.follower(member).GetCaughtUp())
}

// CatalogUpdates returns the commands that bring the catalog up to date with the survey.
func (s *Survey) CatalogUpdates(catalog *registry.Registry) []*clusterpb.Command {
	var commands []*clusterpb.Command
	var newer []*clusterpb.RangeDescriptor
	holders := make(map[string]bool)
	for _, r := range s.ranges {
		if r.Generation > catalog.Range(r.Id).GetGeneration() {
			newer = append(newer, r.RangeDescriptor)
		}
		for _, member := range r.Members {
			holders[member.Node] = true
		}
	}
	merged := slices.DeleteFunc(slices.Sorted(maps.Keys(s.merged)), func(id uint64) bool { return catalog.Range(id) == nil })
	if len(newer)+len(merged) > 0 {
		commands = append(commands, &clusterpb.Command{Kind: &clusterpb.Command_UpdateRanges{UpdateRanges: &clusterpb.UpdateRanges{Ranges: newer, Merged: merged}}})
	}
	for _, n := range s.nodes {
		switch {
		case n.report.GetRouterOnly():
		case !proto.Equal(n.Node, catalog.Node(n.Id)):
			commands = append(commands, &clusterpb.Command{Kind: &clusterpb.Command_ObserveNode{ObserveNode: n.Node}})
		case n.Dead && !holders[n.Id]:
			commands = append(commands, &clusterpb.Command{Kind: &clusterpb.Command_ForgetNode{ForgetNode: n.Id}})
		}
	}
	return commands
}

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
