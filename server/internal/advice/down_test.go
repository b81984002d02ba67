package advice

import (
	"fmt"
	"strings"
	"testing"

	"trestle/proto/clusterpb"
	"trestle/test/must"
)

// adviceFor takes a letter for each node: up, down, dead (x), leaving (draining), or a router. The first three hold the one range.
func adviceFor(states string, ordinals []int) string {
	s := &clusterpb.StatusResponse{Replicas: 3, Ranges: []*clusterpb.RangeStatus{{Range: &clusterpb.RangeDescriptor{}}}}
	for i, state := range states {
		n := &clusterpb.NodeStatus{
			Node: &clusterpb.Node{Id: fmt.Sprint("id", i), Name: fmt.Sprint("db-", ordinals[i]), Dead: state == 'x', Draining: state == 'l'},
			Up:   state != 'd' && state != 'x', RouterOnly: state == 'r',
		}
		if s.Nodes = append(s.Nodes, n); i < 3 {
			n.Replicas = 1
			s.Ranges[0].Range.Members = append(s.Ranges[0].Range.Members, &clusterpb.Member{Node: n.Node.Id, Voter: true})
		}
	}
	var out strings.Builder
	adviseOnDownNodes(&out, s)
	return out.String()
}

func TestStatusSaysWhatToDoAboutNodesThatAreDown(t *testing.T) {
	t.Setenv("KUBERNETES_SERVICE_HOST", "192.0.2.1")
	for _, c := range []struct {
		states      string
		ordinals    []int
		want, scale string
	}{
		{"uuud", []int{0, 1, 2, 3}, "", ""},
		{"uudu", []int{0, 1, 3, 2}, `If db-3 is gone for good, "trestle cluster drain id2"`, ""},
		{"uuxu", []int{0, 1, 3, 2}, "being rebuilt", ""},
		{"uud", []int{0, 1, 2}, "add 1 node.", "db --replicas=3"},
		{"uuxr", []int{0, 1, 2, 77}, "add 1 node.", "db --replicas=3"},
		{"uudl", []int{0, 1, 2, 3}, "add 1 node.", ""},
		{"udu", []int{0, 1, 2}, "add 1 node.", ""},
		{"udduu", []int{0, 4, 3, 1, 2}, "db-3, db-4\nSome ranges have no majority", "db --replicas=5"},
		{"udduu", []int{0, 1, 2, 1, 2}, "trestle recover", ""},
	} {
		advice := adviceFor(c.states, c.ordinals)
		_, scale, _ := strings.Cut(advice, "kubectl scale statefulset ")
		scale, _, _ = strings.Cut(scale, "\n")
		if !strings.Contains(advice, c.want) || (advice == "") != (c.want == "") || scale != c.scale {
			t.Errorf("for %s as %v, want %q and %q, got:\n%s", c.states, c.ordinals, c.want, c.scale, advice)
		}
	}
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	must.Equal(t, strings.Contains(adviceFor("uud", []int{0, 1, 2}), "kubectl"), false)
}
