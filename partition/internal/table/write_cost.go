package table

import (
	"strings"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
)

// Whether a write is staged, and where its steps end, follow from these numbers and from OpCost.
// Replicas must agree on both, so a change needs a new cluster version.
const (
	// StagedBytes is the effects above which a write is staged. It is more than any request holds by itself.
	StagedBytes = 6 << 20
	// An index entry takes about as long to make as this many more bytes take to write.
	entryOverhead = 256
	// Reading a byte costs this many times less than writing it.
	readsPerWrite = 4
	// At worst, this much of a condition reads the whole entity.
	conditionBytesPerRead = 256
)

// LargeBytes is the effects above which apply calls Machine.OnLarge.
const LargeBytes = 256 << 10

// Cost is what applying a write takes, in bytes.
type Cost struct {
	// Effects bounds what it writes, and holds in memory until then.
	Effects int
	Read    int
}

// Add adds another cost.
func (c *Cost) Add(other Cost) { c.Effects, c.Read = c.Effects+other.Effects, c.Read+other.Read }

// Total is the cost as one number.
func (c Cost) Total() int { return c.Effects + c.Read/readsPerWrite }

// OpCost returns the cost of an operation on a stored value of some size, which is 0 if there is none.
func (s State) OpCost(op *clusterpb.Write_Op, storedBytes int) Cost {
	kind, indexes, written := entity.OpKind(op.Kind), len(s.indexes()), len(op.Properties)+len(op.Add)
	if kind.Merges() {
		written += storedBytes
	}
	cost := Cost{Effects: len(op.Key) + written, Read: storedBytes}
	cost.Read += storedBytes * len(op.Condition) / conditionBytesPerRead
	if entity.Returns(op.Returns) != entity.ReturnsNothing {
		cost.Effects += max(storedBytes, written)
	}
	if kind == entity.Check {
		cost.Effects += op.Decision.SizeVT()
		return cost
	}
	if indexes > 0 && storedBytes > 0 {
		cost.Effects += storedBytes + s.entriesCost(len(op.Key), storedBytes)
	}
	if s.KeepsHistory() {
		cost.Effects += storedBytes + 2*(len(op.Key)+entryOverhead)
	}
	if kind != entity.Delete {
		cost.Effects += s.entriesCost(len(op.Key), written)
	}
	return cost
}

// entriesCost is that of an entity's index entries. Indexes on one property each take a different part of its value,
// but any number of compound ones may repeat a part.
func (s State) entriesCost(keyBytes, valueBytes int) (cost int) {
	single := 0
	for _, index := range s.indexes() {
		if more := strings.Count(index.Property, clusterpb.IndexSeparator); more > 0 {
			cost += min(keyBytes+valueBytes, (1+more)*entity.MaxSortedBytes)
		} else {
			single++
		}
	}
	return cost + len(s.indexes())*(keyBytes+entryOverhead) + min(valueBytes, single*entity.MaxSortedBytes)
}
