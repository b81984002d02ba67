package balance

import (
	"cmp"
	"slices"
)

// A round weighs at most this many moves, and as many changes of leader. Weighing a move looks at every node.
const maxWeighed = 1024

// evenOut returns steps for balance, at most one for each of some ranges. Each is booked before the next is weighed,
// so that they don't all go to one node.
func (r *round) evenOut(ranges []*shard) (steps []step) {
	least := r.replicas.leastOf(r.nodes)
	promising := byGain(ranges, func(sh *shard) float64 { return r.mostFromMove(sh, least) })
	if r.passedOver >= len(promising) {
		r.passedOver = 0
	}
	for _, sh := range firstWeighed(promising[r.passedOver:]) {
		if next := r.evenMove(sh); next != nil {
			steps = append(steps, *next)
		}
	}
	// Zones or disks may rule out the same moves in every round.
	if len(r.incoming) == 0 {
		r.passedOver += maxWeighed
	}
	for _, sh := range firstWeighed(byGain(ranges, r.gainFromHandover)) {
		if r.gainFromHandover(sh) > 0 {
			steps = append(steps, *r.handOver(sh, r.bestSuccessor(sh), "to even out load"))
		}
	}
	return steps
}

func firstWeighed(ranges []*shard) []*shard { return ranges[:min(len(ranges), maxWeighed)] }

// byGain returns the ranges with positive gains, from the greatest down.
func byGain(ranges []*shard, gainOf func(*shard) float64) (chosen []*shard) {
	gains := make(map[*shard]float64)
	for _, sh := range ranges {
		if gain := gainOf(sh); gain > 0 {
			chosen, gains[sh] = append(chosen, sh), gain
		}
	}
	slices.SortStableFunc(chosen, func(a, b *shard) int { return cmp.Compare(gains[b], gains[a]) })
	return chosen
}

// mostFromMove bounds what moving a replica of a range could gain, given the least that any node carries.
func (r *round) mostFromMove(sh *shard, least share) (most float64) {
	if r.now.Sub(r.memory[sh.Id].movedAt) < moveCooldown {
		return 0
	}
	for _, member := range sh.Members {
		most = max(most, r.replicas.gainTo(sh, r.node(member.Node), least))
	}
	return most
}

// evenMove returns the first step of the range's best move, or nil if none is worth making.
func (r *round) evenMove(sh *shard) *step {
	var from, to *node
	bestGain := 0.0
	for _, member := range sh.Members {
		source := r.node(member.Node)
		target := r.bestTarget(sh, source)
		if target == nil || !r.isStable(target) || r.zonePeers(sh, target, source) > r.zonePeers(sh, source, source) {
			continue
		}
		if gain := r.replicas.gain(sh, source, target); gain > bestGain {
			from, to, bestGain = source, target, gain
		}
	}
	if to == nil {
		return nil
	}
	return r.startMove(sh, from, to, "to even out size and load")
}

// gainFromHandover is positive if the range should be led by its best successor.
func (r *round) gainFromHandover(sh *shard) float64 {
	memory, successor := r.memory[sh.Id], r.bestSuccessor(sh)
	if successor == nil || !r.isStable(r.node(successor.Node)) || r.now.Sub(memory.handedOverAt) < handoverCooldown || memory.movedAt.Equal(r.now) {
		return 0
	}
	return r.leaders.gain(sh, sh.leader, r.node(successor.Node))
}
