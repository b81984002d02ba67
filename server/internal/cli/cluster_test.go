package cli

import (
	"encoding/json"
	"strings"
	"testing"

	"trestle/proto/clusterpb"
	"trestle/proto/keys"
	"trestle/server/internal/human"
	"trestle/test/must"
)

// healthyStatus describes a cluster of the nodes a1 and a2, with one data range.
func healthyStatus() *clusterpb.StatusResponse {
	resp := &clusterpb.StatusResponse{Cluster: "c", Replicas: 2, Nodes: []*clusterpb.NodeStatus{
		{Node: &clusterpb.Node{Id: "a1", Address: "127.0.0.1:1"}, Up: true, Replicas: 1},
		{Node: &clusterpb.Node{Id: "a2", Address: "127.0.0.1:2"}, Up: true, Replicas: 1},
	}}
	for id, span := range []keys.Span{{}, keys.AllEntities()} {
		members := []*clusterpb.Member{{Node: "a1", Voter: true}, {Node: "a2", Voter: true}}
		resp.Ranges = append(resp.Ranges, &clusterpb.RangeStatus{
			Range: &clusterpb.RangeDescriptor{Id: uint64(id), Span: span.Proto(), Members: members}, Leader: "a1", Wanted: 2, Healthy: []string{"a1", "a2"},
		})
	}
	return resp
}

func TestStatusNamesEachTrouble(t *testing.T) {
	type status = clusterpb.StatusResponse
	for _, c := range []struct {
		change       func(*status)
		health, want string
	}{
		{func(*status) {}, "healthy", "2 nodes, 1 range, 2 replicas of each"},
		{func(s *status) { s.Ranges[0].Leader = "" }, "unavailable", "Ranges without a leader: 0 (catalog)"},
		{func(s *status) { s.Ranges[1].LoadUnknown = true }, "healthy", "0B    -     -\n"},
		{func(s *status) { s.Replicas = 0 }, "unavailable", "no word from the catalog"},
		{func(s *status) { s.Ranges[1].Wanted = 3 }, "degraded", "Under-replicated ranges: 1"},
		{func(s *status) { s.Ranges[1].Healthy = []string{"a1"} }, "unavailable", "Ranges without a leader: 1"},
		{func(s *status) { s.Nodes[0].Up, s.Nodes[0].Node.Dead = false, true }, "degraded", " dead "},
		{func(s *status) { s.Nodes[0].DiskLow, s.Nodes[0].ClockWrong = true, true }, "degraded", "up, disk low, wrong clock"},
		{func(s *status) { s.Nodes[0].Stopping, s.Nodes[0].Node.Draining = true, true }, "healthy", "stopping, draining"},
		{func(s *status) { s.Nodes[0].Node.Draining, s.Nodes[0].Replicas, s.Nodes[0].Leftovers = true, 0, 1 }, "healthy", " draining "},
		{func(s *status) { s.Nodes[0].Node.Draining, s.Nodes[0].Replicas, s.Nodes[0].Up = true, 0, false }, "healthy", "drained, down"},
		{
			func(s *status) {
				s.Ranges[1].HotPartition = &clusterpb.Partition{Account: "shop", Table: "carts", PartitionKey: "é"}
			},
			"healthy", `Too hot to split: PartitionKey "é" of shop/carts, in range 1`,
		},
	} {
		resp, out := healthyStatus(), new(strings.Builder)
		c.change(resp)
		if err := viewStatus(resp).print(out); err != nil || !strings.HasPrefix(out.String(), "Cluster c is "+c.health+":") || !strings.Contains(out.String(), c.want) {
			t.Errorf("want %s and %q, got %v and:\n%s", c.health, c.want, err, out)
		}
	}
}

func TestUsersTextCannotDriveATerminal(t *testing.T) {
	const hostile = "\x1b[2J\u009b\u202e\U000e0041\x7f\t\r\nCluster"
	resp := healthyStatus()
	resp.Nodes[0].Node.Zone, resp.Ranges[1].LargePartition = hostile, &clusterpb.Partition{PartitionKey: hostile}
	var text, encoded strings.Builder
	var decoded statusView
	for _, err := range []error{viewStatus(resp).print(&text), printJSON(&encoded, viewStatus(resp)), json.Unmarshal([]byte(encoded.String()), &decoded)} {
		must.OK(t, err)
	}
	if both := text.String() + encoded.String(); !human.IsPrintable(strings.ReplaceAll(both, "\n", "")) || strings.Contains(both, "\nCluster") {
		t.Errorf("the output is %q", both)
	}
	if decoded.Nodes[0].Zone != hostile || decoded.LargePartitions[0].PartitionKey != hostile {
		t.Errorf("JSON changed the text: %+v", decoded)
	}
}
