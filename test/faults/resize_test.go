//go:build faults && linux

package faults

import (
	"fmt"
	"slices"
	"testing"

	"trestle/proto/clusterpb"
	"trestle/test/harness"
	"trestle/test/must"
)

func TestGrowingToFiveNodesAndDrainingBackFailsNoRequest(t *testing.T) {
	l := startLab(t, realDisks, harness.Options{ServeFlags: []string{"--split-size", "512KiB"}, InitFlags: []string{"--ranges", "10"}})
	// Clients can't stay with a node that is to be stopped.
	drivers := l.driversOf(l.Nodes[:2])
	tables := l.probeTables(len(drivers))
	p := l.startProbes(tables, drivers)
	p.awaitRound()

	added := []*harness.Node{l.AddNode(), l.AddNode()}
	for _, n := range added {
		l.start(n)
	}
	// Each of five nodes should hold about three fifths of the ranges.
	status := l.awaitEach("the new nodes to take their share", added, func(n *clusterpb.NodeStatus, ranges int) bool {
		return int(n.Replicas) >= ranges*2/5 && n.Leaders > 0
	})
	p.awaitRound()

	// One old node leaves and one new, so that the data that is read at the end has really moved.
	leaving := []*harness.Node{l.Nodes[2], added[0]}
	for _, n := range status.Nodes {
		if slices.Contains(leaving, l.nodeOf(status, n.Node.Id)) {
			must.OK(t, l.drain(t.Context(), 0, &clusterpb.DrainRequest{Node: n.Node.Id}))
		}
	}
	l.awaitEach("the nodes to be drained", leaving, func(n *clusterpb.NodeStatus, _ int) bool { return n.Replicas == 0 })
	for _, n := range leaving {
		if code := n.Stop(); code != 0 {
			t.Errorf("node %d exited with %d", n.Index, code)
		}
	}
	p.awaitRound()
	t.Logf("the slowest request took %v", p.stop())

	for _, table := range tables {
		table.Verify(l.driversOf(added[1:])[1])
	}
	l.verify()
}

// awaitEach waits until the ranges are whole and some nodes are up and as they should be.
func (l *lab) awaitEach(what string, nodes []*harness.Node, done func(n *clusterpb.NodeStatus, ranges int) bool) *clusterpb.StatusResponse {
	l.t.Helper()
	return l.await(what, func(status *clusterpb.StatusResponse) error {
		for _, node := range nodes {
			if !slices.ContainsFunc(status.Nodes, func(n *clusterpb.NodeStatus) bool {
				return l.nodeOf(status, n.Node.Id) == node && done(n, len(status.Ranges))
			}) {
				return fmt.Errorf("node %d is not there yet: %v", node.Index, status.Nodes)
			}
		}
		return whole(status)
	})
}
