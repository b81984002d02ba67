package balance

import (
	"cmp"
	"slices"

	"trestle/proto/clusterpb"
)

// necessaryStep returns what a range needs whatever the balance, most urgent first, or nil.
//
// A replica is replaced by adding a non-voter and waiting until it has caught up. Then it is promoted and
// the old one removed, in whichever order keeps the number of failures that the range can survive.
func (r *round) necessaryStep(sh *shard) *step {
	if !sh.leader.fitToLead() {
		if successor := r.bestSuccessor(sh); successor != nil {
			return r.handOver(sh, successor, "the leader is draining, stopping, short of disk or has a wrong clock")
		}
	}
	if i := slices.IndexFunc(sh.Members, func(m *clusterpb.Member) bool { return !m.Voter }); i >= 0 {
		return r.advanceNonVoter(sh, sh.Members[i])
	}
	if len(sh.Members) > r.wanted(sh) {
		if next := r.removeSurplus(sh); next != nil {
			return next
		}
	}
	if next := r.addMissing(sh); next != nil {
		return next
	}
	if next := r.split(sh); next != nil {
		return next
	}
	return r.relocate(sh)
}

func (r *round) advanceNonVoter(sh *shard, member *clusterpb.Member) *step {
	memory, follower, n := r.memory[sh.Id], sh.follower(member), r.node(member.Node)
	if memory.nonVoter != member.Replica || memory.match != follower.GetMatch() || follower.GetSnapshotting() {
		memory.nonVoter, memory.match, memory.progressAt = member.Replica, follower.GetMatch(), r.now
	}
	switch {
	case !n.stays():
		return &step{kind: removeReplica, shard: sh, member: member, why: "its node is dead or draining"}
	case r.healthy(sh, member):
		// Promoted beside a lost voter, it would raise the quorum to include itself, while still untried.
		// But without a voter that has come back, the range would survive one failure less until the next step.
		for _, voter := range sh.voters() {
			if old := r.node(voter.Node); !old.up() && !old.stays() && !sh.follower(voter).GetCaughtUp() {
				if !r.keepsMajority(sh, voter) {
					return nil
				}
				return &step{kind: removeReplica, shard: sh, member: voter, ifLost: true, why: "its node is gone, and its replacement is ready"}
			}
		}
		return &step{kind: promoteReplica, shard: sh, member: member, why: "it has caught up"}
	case r.now.Sub(memory.progressAt) >= stuckAfter:
		return &step{kind: removeReplica, shard: sh, member: member, why: "it is not catching up"}
	default:
		return nil
	}
}

// removeSurplus removes the voter that the range needs least, provided that a healthy majority is left.
func (r *round) removeSurplus(sh *shard) *step {
	// When several are to go, one that is down goes first, so that the range can survive as many failures in between.
	several := len(sh.Members) > r.wanted(sh)+1
	rank := func(member *clusterpb.Member) []int {
		n := r.node(member.Node)
		return []int{
			oneIf(n.Dead), oneIf(several && !n.up()), oneIf(n.Draining), oneIf(!n.up()), oneIf(n.Id == r.memory[sh.Id].leaving),
			r.zonePeers(sh, n, n), oneIf(n.report.GetDiskLow()),
		}
	}
	spare := slices.MaxFunc(sh.Members, func(a, b *clusterpb.Member) int {
		return cmp.Or(slices.Compare(rank(a), rank(b)), r.replicas.compare(sh, r.node(a.Node), r.node(b.Node)))
	})
	if !r.keepsMajority(sh, spare) {
		return nil
	}
	if spare.Node != r.memory[sh.Id].leaving {
		r.replicas.move(sh, r.node(spare.Node), nil)
		r.memory[sh.Id].leaving = spare.Node
	}
	if spare.Node != sh.leader.Id {
		return &step{kind: removeReplica, shard: sh, member: spare, why: "the range has one too many"}
	}
	if successor := r.bestSuccessor(sh); successor != nil {
		return r.handOver(sh, successor, "the leader's replica is to be removed")
	}
	return nil
}

// keepsMajority reports whether most of the other voters are healthy. A removal holds as soon as it is in the leader's log,
// so without them it could leave the range waiting for a node that never returns.
func (r *round) keepsMajority(sh *shard, without *clusterpb.Member) bool {
	voters, healthy := sh.voters(), 0
	for _, voter := range voters {
		healthy += oneIf(voter != without && r.healthy(sh, voter))
	}
	return healthy > (len(voters)-1)/2
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

// addMissing adds a replica to a range that has too few on nodes that are to stay.
func (r *round) addMissing(sh *shard) *step {
	staying := 0
	for _, member := range sh.Members {
		staying += oneIf(r.node(member.Node).stays())
	}
	if staying >= r.wanted(sh) {
		return nil
	}
	if target := r.bestTarget(sh, nil); target != nil {
		return r.startMove(sh, nil, target, "the range has too few on nodes that are to stay")
	}
	return nil
}

func (r *round) split(sh *shard) *step {
	byLoad := sh.report.Split == clusterpb.SplitReason_SPLIT_REASON_LOAD
	if sh.report.Split == clusterpb.SplitReason_SPLIT_REASON_UNSPECIFIED || r.splitsLeft <= 0 || byLoad && r.loadSplitsLeft <= 0 {
		return nil
	}
	r.splitsLeft--
	r.loadSplitsLeft--
	r.memory[sh.Id].load /= 2
	if byLoad {
		return &step{kind: splitRange, shard: sh, why: "it is busy"}
	}
	return &step{kind: splitRange, shard: sh, why: "it is large"}
}

// relocate moves a replica out of a zone that has more than its share, or off a disk that is nearly full.
func (r *round) relocate(sh *shard) *step {
	for _, member := range sh.Members {
		source := r.node(member.Node)
		if len(sh.Members) != r.wanted(sh) || !source.report.GetDiskLow() && !r.hasEmptierZone(sh, source) {
			continue
		}
		target := r.bestTarget(sh, source)
		if target == nil {
			continue
		}
		if source.report.GetDiskLow() {
			return r.startMove(sh, source, target, "a disk is nearly full")
		}
		if r.isWhole(sh) && r.isStable(target) && r.zonePeers(sh, target, source) < r.zonePeers(sh, source, source) {
			return r.startMove(sh, source, target, "to spread over zones")
		}
	}
	return nil
}
