package harness

import (
	"encoding/json"
	"fmt"
	"slices"

	"trestle/test/must"
)

// Status is the output of "trestle cluster status --json" that "trestle help scripts" promises, as far as the tests use it.
type Status struct {
	Cluster, Health           string
	Version, Replicas, Ranges int
	Size                      int `json:"size_bytes"`
	Nodes                     []NodeStatus
	Leaderless                []int                 `json:"leaderless_ranges"`
	UnderReplicated           []int                 `json:"under_replicated_ranges"`
	Differing                 []struct{ Range int } `json:"differing_ranges"`
	Large                     []struct {
		Table string
		Key   string `json:"partition_key"`
	} `json:"large_partitions"`
}

// NodeStatus is one node of a Status.
type NodeStatus struct {
	ID, Name, Address, Zone, State string
	Up, Draining                   bool
	Version, Replicas              int
}

// Node returns what the status says of the node at n's address, or nothing.
func (s Status) Node(n *Node) NodeStatus {
	if i := slices.IndexFunc(s.Nodes, func(status NodeStatus) bool { return status.Address == n.Address(0) }); i >= 0 {
		return s.Nodes[i]
	}
	return NodeStatus{}
}

// AwaitStatus returns the first status of the cluster for which done reports true.
func (s Shell) AwaitStatus(what string, done func(Status) bool) (status Status) {
	s.t.Helper()
	must.Eventually(s.t, what, func() error {
		r := s.Try("cluster", "status", "--json")
		if status = (Status{}); r.Code == 0 && json.Unmarshal([]byte(r.Stdout), &status) == nil && done(status) {
			return nil
		}
		return fmt.Errorf("the status ended with %v", r)
	})
	return status
}

// AwaitHealth waits until the cluster has the given health and number of nodes.
func (s Shell) AwaitHealth(health string, nodes int) Status {
	s.t.Helper()
	return s.AwaitStatus(fmt.Sprintf("a %s cluster of %d nodes", health, nodes), func(s Status) bool { return s.Health == health && len(s.Nodes) == nodes })
}
