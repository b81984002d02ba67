package router

import (
	"cmp"
	"slices"
	"sync"

	"trestle/proto/aggregate"
	"trestle/proto/clusterpb"
)

// Stats say what a page or a count took. They are set even if it fails.
type Stats struct {
	// Plans has each way in which a range found its rows, such as "scan" or "index on Price".
	Plans []string
	// Scanned is how many rows were read.
	Scanned      int
	IndexEntries int
	// Ranges is how many were asked.
	Ranges int
}

// tally adds up the chunks of one scan, which arrive in parallel.
type tally struct {
	mu sync.Mutex
	Stats
	ranges []uint64
	count  uint64
	// groups is set for an aggregation.
	groups *aggregate.Groups
}

func (t *tally) add(rangeID uint64, chunk *clusterpb.ScanResponse, unindexed string) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.Scanned, t.IndexEntries, t.count = t.Scanned+int(chunk.Looked), t.IndexEntries+int(chunk.IndexEntries), t.count+chunk.Count
	if plan := cmp.Or(chunk.Plan, unindexed); !slices.Contains(t.Plans, plan) {
		t.Plans = append(t.Plans, plan)
		slices.Sort(t.Plans)
	}
	if i, seen := slices.BinarySearch(t.ranges, rangeID); !seen {
		t.ranges, t.Ranges = slices.Insert(t.ranges, i, rangeID), t.Ranges+1
	}
	if t.groups == nil {
		return nil
	}
	return cmp.Or(t.groups.Merge(chunk.Groups), t.groups.Err())
}

func (s *scan) unindexedPlan() string {
	switch {
	case s.positions.OnePartition():
		return "scan within one partition"
	case s.bounded:
		return "scan between keys"
	default:
		return "scan"
	}
}
