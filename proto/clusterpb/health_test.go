package clusterpb

import (
	"slices"
	"strings"
	"testing"
)

func TestHealthNamesTheCatalogApartFromTheRanges(t *testing.T) {
	for want, leaderless := range map[string][]uint64{
		"":                             nil,
		"the catalog without a leader": {0},
		"1 range without a leader":     {2},
		"2 ranges and the catalog without a leader": {0, 1, 2},
	} {
		status := &StatusResponse{Replicas: 1}
		for id := range uint64(3) {
			r := &RangeStatus{Range: &RangeDescriptor{Id: id, Members: []*Member{{Node: "a", Voter: true}}}, Wanted: 1, Healthy: []string{"a"}}
			if !slices.Contains(leaderless, id) {
				r.Leader = "a"
			}
			status.Ranges = append(status.Ranges, r)
		}
		if _, problems := status.Health(); strings.Join(problems, ", ") != want {
			t.Errorf("got %q, want %q", problems, want)
		}
	}
}
