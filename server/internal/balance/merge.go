package balance

import (
	"bytes"
	"slices"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/keys"
)

const (
	// DefaultMergeAfter is how long two neighbours must have been quiet before they merge.
	DefaultMergeAfter = time.Minute

	// Two ranges merge only if together they have at most these parts of the size and the load that would split one.
	smallShare, quietShare = 0.25, 0.1
	// A range that has had this part of that load may soon be as busy again. Unless it is empty, it waits this many times longer.
	busyShare, busyHold = 0.5, 10

	eagerShare = 1.25

	// This many pairs are merged, or brought to the same nodes, at once.
	maxMerges = 32
	// A merge that fails may have frozen a range for a second, so it is not tried again at once.
	mergeCooldown = 30 * time.Second
)

// MergePolicy says which neighbours merge.
type MergePolicy struct {
	// After is how long they must have been quiet.
	After time.Duration
	// Eager merges even what is busy, or will split again at once. It is for tests that want ranges to flap.
	Eager bool
}

// noteActivity keeps the times at which a range last had load. A range that is new to the planner may just have had some.
func (m *rangeMemory) noteActivity(sh *shard, now time.Time) {
	load, limit := sh.report.GetLoad(), 0.0
	if sh.leader != nil {
		limit = float64(sh.leader.report.SplitLoad)
	}
	if m.activeAt.IsZero() || load > quietShare/2*limit {
		m.activeAt = now
	}
	if load > busyShare*limit {
		m.busyAt = now
	}
}

func (r *round) isQuiet(sh *shard) bool {
	memory, policy := r.memory[sh.Id], r.mergePolicy
	held := sh.state.Size > 0 && r.now.Sub(memory.busyAt) < busyHold*policy.After
	return policy.Eager || r.now.Sub(memory.activeAt) >= policy.After && !held
}

// shouldMerge keeps the cuts that the cluster began with, which its operator chose.
func (r *round) shouldMerge(left, right *shard) bool {
	if !bytes.Equal(left.Span.GetEnd(), right.Span.GetStart()) || keys.IsEvenCut(right.Span.GetStart()) {
		return false
	}
	for _, sh := range []*shard{left, right} {
		if sh.leader == nil || sh.state.SizeGuessedAt != 0 || len(sh.disputed()) > 0 || !r.isQuiet(sh) {
			return false
		}
	}
	limit := float64(min(left.leader.report.SplitBytes, right.leader.report.SplitBytes))
	share := smallShare
	if r.mergePolicy.Eager {
		share = eagerShare
	}
	return float64(left.state.Size+right.state.Size) < share*limit
}

// mergeNeighbours returns the next step for each of some pairs, and the ranges that are in no pair and so are still free to change.
// It leaves as many ranges as there are nodes.
func (r *round) mergeNeighbours(free []*shard) (steps []step, stillFree []*shard) {
	type pair struct{ left, right *shard }
	var underWay, together, apart []pair
	for i := 1; i < len(r.ranges) && r.version >= clusterpb.FourthVersion; i++ {
		switch p := (pair{r.ranges[i-1], r.ranges[i]}); {
		case !r.shouldMerge(p.left, p.right):
		case r.memory[p.left.Id].partner == p.right.Id:
			underWay = append(underWay, p)
		case len(strangers(p.left, p.right)) == 0:
			together = append(together, p)
		default:
			apart = append(apart, p)
		}
	}
	isFree, paired := make(map[*shard]bool, len(free)), make(map[*shard]bool)
	for _, sh := range free {
		isFree[sh] = true
	}
	pairsLeft := min(maxMerges, len(r.ranges)-1-r.staying())
	for i, p := range slices.Concat(underWay, together, apart) {
		memory := r.memory[p.left.Id]
		rested := memory.partner != p.right.Id || r.now.Sub(memory.mergedAt) >= min(mergeCooldown, r.mergePolicy.After)
		ready := isFree[p.left] && isFree[p.right] && rested
		if pairsLeft <= 0 || paired[p.left] || paired[p.right] || !ready && i >= len(underWay) {
			continue
		}
		if ready {
			next := r.mergeStep(p.left, p.right)
			if memory.partner, memory.mergedAt = 0, (time.Time{}); next == nil {
				continue
			} else if next.kind == mergeRanges {
				memory.mergedAt = r.now
			}
			steps = append(steps, *next)
		}
		pairsLeft, paired[p.left], paired[p.right], memory.partner = pairsLeft-1, true, true, p.right.Id
	}
	return steps, slices.DeleteFunc(free, func(sh *shard) bool { return paired[sh] })
}

// strangers returns the nodes that hold one range but not another.
func strangers(of, to *shard) (nodes []string) {
	for _, member := range of.Members {
		if to.MemberOn(member.Node) == nil {
			nodes = append(nodes, member.Node)
		}
	}
	return nodes
}

// mergeStep moves one range to the other's nodes, a replica at a time, and then merges them. It is the smaller, if that can move.
// It may return nil.
func (r *round) mergeStep(left, right *shard) *step {
	if len(strangers(left, right)) == 0 {
		return &step{kind: mergeRanges, shard: left, right: right, why: "both are small and quiet"}
	}
	stays, moves := left, right
	if left.state.Size < right.state.Size {
		stays, moves = right, left
	}
	if !r.canJoin(moves, stays) {
		if stays, moves = moves, stays; !r.canJoin(moves, stays) {
			return nil
		}
	}
	for _, target := range strangers(stays, moves) {
		to := r.node(target)
		for _, source := range strangers(moves, stays) {
			// A move that crowds a zone would be undone.
			if from := r.node(source); r.incoming[to] < maxIncoming && r.zonePeers(moves, to, from) <= r.zonePeers(moves, from, from) {
				return r.startMove(moves, from, to, "to merge with its neighbour")
			}
		}
	}
	return nil
}

// canJoin reports whether a range can get all the way to another's nodes. One that stopped halfway would be moved back
// for balance, again and again.
func (r *round) canJoin(moves, stays *shard) bool {
	refuses := func(id string) bool { return !r.node(id).takesReplicas() || !r.hasRoom(r.node(id), moves, false) }
	return r.crowding(stays) <= r.crowding(moves) && !slices.ContainsFunc(strangers(stays, moves), refuses)
}

// crowding rises with the pairs of a range's replicas that share a zone.
func (r *round) crowding(sh *shard) (pairs int) {
	for _, member := range sh.Members {
		pairs += r.zonePeers(sh, r.node(member.Node), r.node(member.Node))
	}
	return pairs
}
