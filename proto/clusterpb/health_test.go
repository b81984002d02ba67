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

func TestANodeIsSparedOnlyByAMajorityOfOthersWithALeader(t *testing.T) {
	for _, c := range []struct {
		voters, healthy, leader string
		spared                  bool
	}{
		{"a b c", "b c", "b", true},
		{"a b c", "a b", "b", false},
		{"a b c", "b c", "", false},
		{"a b c", "a b c", "a", false},
		{"a b c d", "b c", "b", false},
		{"b c d", "", "", true},
	} {
		r := &RangeStatus{Range: &RangeDescriptor{Id: 1}, Healthy: strings.Fields(c.healthy), Leader: c.leader}
		for node := range strings.FieldsSeq(c.voters) {
			r.Range.Members = append(r.Range.Members, &Member{Node: node, Voter: true})
		}
		if err := (&StatusResponse{Ranges: []*RangeStatus{r}}).CanSpare("a"); (err == nil) != c.spared {
			t.Errorf("%+v: %v", c, err)
		}
	}
}
