package balance

import (
	"cmp"
	"math"

	"trestle/proto/keys"
)

const (
	// Below these totals, size and load count for less and less, since their differences are noise.
	significantBytes = 16 << 20
	significantLoad  = 1000
	// The number of ranges counts too, so that empty ones spread, but for less than the other two.
	countWeight = 0.5

	// A move must narrow the gap between two nodes by more than both of these, or noise would undo it.
	marginOfRange = 0.25
	marginOfMean  = 0.1
)

// share is a part of the cluster's ranges, of its load and of its bytes.
// They are kept apart, so that a node can't make up for too much of one with too little of another.
type share [3]float64

func (s share) plus(other share, times float64) share {
	for i := range s {
		s[i] += times * other[i]
	}
	return s
}

func (s share) dot(other share) (sum float64) {
	for i := range s {
		sum += s[i] * other[i]
	}
	return sum
}

// ledger records how much each node carries, as a holder of replicas or as a leader.
type ledger struct {
	weights map[*shard]share
	carried map[*node]share
	mean    share
}

// newLedger weighs each data range. The catalog weighs nothing, so it is never moved just for balance.
func newLedger(s *Survey, loads map[uint64]float64, bySize bool) *ledger {
	var totalBytes, totalLoad float64
	for _, r := range s.ranges {
		totalBytes += float64(r.state.GetSize())
		totalLoad += loads[r.Id]
	}
	l := &ledger{weights: make(map[*shard]share), carried: make(map[*node]share)}
	for _, r := range s.ranges {
		if r.Id != keys.CatalogID {
			l.weights[r] = share{
				countWeight / float64(len(s.ranges)),
				loads[r.Id] / max(totalLoad, significantLoad),
				float64(oneIf(bySize)) * float64(r.state.GetSize()) / max(totalBytes, significantBytes),
			}
		}
	}
	return l
}

// noteMean notes the mean over the nodes that are to stay, once every range has been booked.
func (l *ledger) noteMean(s *Survey) {
	staying := s.staying()
	for _, n := range s.nodes {
		l.mean = l.mean.plus(l.carried[n], 1/float64(max(staying, 1)))
	}
}

// move books a range from one node to another. Either may be nil.
func (l *ledger) move(r *shard, from, to *node) {
	l.carried[from] = l.carried[from].plus(l.weights[r], -1)
	l.carried[to] = l.carried[to].plus(l.weights[r], 1)
}

// leastOf returns the least of each part that any node that takes replicas carries.
func (l *ledger) leastOf(nodes []*node) share {
	least := share{math.MaxFloat32, math.MaxFloat32, math.MaxFloat32}
	for _, n := range nodes {
		for i := 0; i < len(least) && n.takesReplicas(); i++ {
			least[i] = min(least[i], l.carried[n][i])
		}
	}
	return least
}

// compare orders two nodes by how much they carry of what a range would add.
func (l *ledger) compare(r *shard, a, b *node) int {
	return cmp.Compare(l.weights[r].dot(l.carried[a]), l.weights[r].dot(l.carried[b]))
}

// gain says how much more even a move would leave two nodes. It is worth making if this is positive.
// Each such move lowers the sum of the squares of what nodes carry, so a run of them must end.
func (l *ledger) gain(r *shard, from, to *node) float64 { return l.gainTo(r, from, l.carried[to]) }

func (l *ledger) gainTo(r *shard, from *node, carried share) float64 {
	weight := l.weights[r]
	gapAfter := l.carried[from].plus(carried, -1).plus(weight, -1)
	return weight.dot(gapAfter) - max(marginOfRange*weight.dot(weight), marginOfMean*weight.dot(l.mean))
}
