package balance

import "trestle/partition/keys"

const (
	// Below these totals, size and load count for less and less, since their differences are noise.
	significantBytes = 16 << 20
	significantLoad  = 1000

	// A move must narrow the gap between two nodes by more than both of these, or noise would undo it.
	marginOfRange = 0.25
	marginOfMean  = 0.1
)

// ledger is how much of something each node carries.
type ledger struct {
	weights map[*shard]float64
	carried map[*node]float64
	mean    float64
}

// newLedger weighs each data range by its share of the ranges, of the load and, if bySize, of the bytes.
// The catalog weighs nothing, so it is never moved just for balance.
func newLedger(s *Survey, loads map[uint64]float64, bySize bool) *ledger {
	var totalBytes, totalLoad float64
	for _, r := range s.ranges {
		totalBytes += float64(r.state.GetSize())
		totalLoad += loads[r.Id]
	}
	l := &ledger{weights: make(map[*shard]float64), carried: make(map[*node]float64)}
	for _, r := range s.ranges {
		if r.Id == keys.CatalogID {
			continue
		}
		l.weights[r] = 1/float64(len(s.ranges)) + loads[r.Id]/max(totalLoad, significantLoad)
		if bySize {
			l.weights[r] += float64(r.state.GetSize()) / max(totalBytes, significantBytes)
		}
	}
	return l
}

// settle notes the mean over the nodes that are to stay, once every range has been added.
func (l *ledger) settle(nodes []*node) {
	total, staying := 0.0, 0
	for _, n := range nodes {
		if total += l.carried[n]; n.stays() {
			staying++
		}
	}
	l.mean = total / float64(max(staying, 1))
}

// move books a range from one node to another. Either may be nil.
func (l *ledger) move(r *shard, from, to *node) {
	l.carried[from] -= l.weights[r]
	l.carried[to] += l.weights[r]
}

// gain says how much more even a move would leave two nodes. It is worth making if this is positive.
// Each such move lowers the sum of the squares of what nodes carry, so a run of them must end.
func (l *ledger) gain(r *shard, from, to *node) float64 {
	weight := l.weights[r]
	return weight * (l.carried[from] - l.carried[to] - weight - max(marginOfRange*weight, marginOfMean*l.mean))
}
