package balance

import (
	"cmp"

	"trestle/proto/clusterpb"
)

// bestTarget returns the node for a new replica, which may be in place of the one on another. It is nil
// if the best is busy receiving others: choosing the next best would only lead to a second move.
func (r *round) bestTarget(sh *shard, inPlaceOf *node) *node {
	var best *node
	for _, n := range r.nodes {
		if !n.takesReplicas() || sh.MemberOn(n.Id) != nil || !r.hasRoom(n, sh, inPlaceOf == nil) {
			continue
		}
		if best == nil || cmp.Or(
			cmp.Compare(r.zonePeers(sh, n, inPlaceOf), r.zonePeers(sh, best, inPlaceOf)),
			r.replicas.compare(sh, n, best),
		) < 0 {
			best = n
		}
	}
	if r.incoming[best] >= maxIncoming {
		return nil
	}
	return best
}

// zonePeers counts the range's lasting replicas in a node's zone, apart from the one on except.
func (r *round) zonePeers(sh *shard, of, except *node) (peers int) {
	for _, member := range sh.Members {
		n := r.node(member.Node)
		peers += oneIf(n != except && n.stays() && n.Zone == of.Zone)
	}
	return peers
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
	return &step{addReplica, sh, &clusterpb.Member{Node: to.Id}, why}
}

func (r *round) handOver(sh *shard, successor *clusterpb.Member, why string) *step {
	r.memory[sh.Id].handedOverAt = r.now
	r.leaders.move(sh, sh.leader, r.node(successor.Node))
	return &step{handOver, sh, successor, why}
}
