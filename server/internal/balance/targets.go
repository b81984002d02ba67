package balance

import (
	"slices"

	"trestle/proto/clusterpb"
)

// bestTarget returns the node for a new replica, which may be in place of the one on another. It is nil if the best is busy
// receiving others: choosing the next best would only lead to a second move. A repair can't wait, and takes that chance.
func (r *round) bestTarget(sh *shard, inPlaceOf *node) *node {
	if r.receivers == 0 {
		return nil
	}
	repair, zones := inPlaceOf == nil, r.zonesOf(sh, inPlaceOf)
	var best *node
	var bestRank int
	for _, n := range r.nodes {
		if !n.takesReplicas() || sh.MemberOn(n.Id) != nil || !r.hasRoom(n, sh, repair) {
			continue
		}
		rank := 2*count(zones, n.Zone) + oneIf(repair && r.incoming[n] >= maxIncoming)
		if best == nil || rank < bestRank || rank == bestRank && r.replicas.compare(sh, n, best) < 0 {
			best, bestRank = n, rank
		}
	}
	if r.incoming[best] >= maxIncoming {
		return nil
	}
	return best
}

// zonesOf returns the zone of each of the range's lasting replicas, apart from the one on except.
func (r *round) zonesOf(sh *shard, except *node) (zones []string) {
	for _, member := range sh.Members {
		if n := r.node(member.Node); n != except && n.stays() {
			zones = append(zones, n.Zone)
		}
	}
	return zones
}

// zonePeers counts those that are in a node's zone.
func (r *round) zonePeers(sh *shard, of, except *node) int {
	return count(r.zonesOf(sh, except), of.Zone)
}

// hasEmptierZone reports whether any zone has fewer of the range's other replicas than a node's does.
func (r *round) hasEmptierZone(sh *shard, of *node) bool {
	others := r.zonesOf(sh, of)
	return slices.ContainsFunc(r.zones, func(zone string) bool { return count(others, zone) < count(others, of.Zone) })
}

func count(zones []string, zone string) (times int) {
	for _, other := range zones {
		times += oneIf(other == zone)
	}
	return times
}

// hasRoom reports whether a range fits on a node's disk. A move that is no repair must leave
// room to spare, or the node would soon be low and have to give the range back.
func (r *round) hasRoom(n *node, sh *shard, repair bool) bool {
	needed := n.report.DiskReserveBytes + uint64(max(0, r.incomingBytes[n]+sh.state.GetSize()))
	if !repair {
		needed *= 2
	}
	return n.report.DiskBytes == 0 || n.report.DiskFreeBytes >= needed
}

// bestSuccessor returns the follower that should lead next, or nil if none is fit to.
func (r *round) bestSuccessor(sh *shard) *clusterpb.Member {
	var best *clusterpb.Member
	for _, member := range sh.voters() {
		n := r.node(member.Node)
		if n == sh.leader || !n.fitToLead() || !r.healthy(sh, member) || n.Id == r.memory[sh.Id].leaving {
			continue
		}
		if best == nil || r.leaders.compare(sh, n, r.node(best.Node)) < 0 {
			best = member
		}
	}
	return best
}

// startMove books a move and returns its first step. With no source, the range only gains a replica.
func (r *round) startMove(sh *shard, from, to *node, why string) *step {
	memory := r.memory[sh.Id]
	if memory.movedAt = r.now; from != nil {
		memory.leaving = from.Id
	}
	r.replicas.move(sh, from, to)
	r.expect(sh, to)
	return &step{kind: addReplica, shard: sh, member: &clusterpb.Member{Node: to.Id}, why: why}
}

func (r *round) handOver(sh *shard, successor *clusterpb.Member, why string) *step {
	r.memory[sh.Id].handedOverAt = r.now
	r.leaders.move(sh, sh.leader, r.node(successor.Node))
	return &step{kind: handOver, shard: sh, member: successor, why: why}
}
