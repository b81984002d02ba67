package admin

import (
	"strings"
	"testing"

	"trestle/proto/clusterpb"
)

func TestAnUpgradeWaitsForNodesThatTheCatalogCannotJudge(t *testing.T) {
	const version = 3
	for name, c := range map[string]struct {
		node    *clusterpb.NodeStatus
		refusal string
	}{
		"a new router":      {&clusterpb.NodeStatus{Node: &clusterpb.Node{Version: version}, Up: true, RouterOnly: true}, ""},
		"an old router":     {&clusterpb.NodeStatus{Node: &clusterpb.Node{Version: version - 1}, Up: true, RouterOnly: true}, "too old for version 3"},
		"down":              {&clusterpb.NodeStatus{Node: &clusterpb.Node{Version: version}}, "is down"},
		"dead, with a copy": {&clusterpb.NodeStatus{Node: &clusterpb.Node{Version: version, Dead: true}, Replicas: 1}, "is down"},
		"dead and replaced": {&clusterpb.NodeStatus{Node: &clusterpb.Node{Version: version - 1, Dead: true}}, ""},
	} {
		err := checkUpgrade([]*clusterpb.NodeStatus{c.node}, version)
		if (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("%s: got %v, want %q", name, err, c.refusal)
		}
	}
}
