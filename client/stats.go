package client

import (
	"slices"

	"trestle/proto/tablepb"
)

// Stats say how the servers answered a query or a count. See [Query.Explain].
type Stats struct {
	// Plans has each way in which a range found its rows, such as "scan" or "index on Price". The wording is for people.
	Plans []string
	// RowsReturned is those that were fetched or counted.
	RowsRead, RowsReturned int
	IndexEntriesRead       int
	// Ranges is the most that were asked for one page.
	Ranges int
	Pages  int
}

// add does nothing to nil Stats.
func (s *Stats) add(page *tablepb.QueryStats, returned int) {
	if s == nil {
		return
	}
	s.Plans = slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.Plans, page.GetPlans()))))
	s.RowsRead += int(page.GetRowsRead())
	s.RowsReturned += returned
	s.IndexEntriesRead += int(page.GetIndexEntriesRead())
	s.Ranges = max(s.Ranges, int(page.GetRanges()))
	s.Pages++
}
