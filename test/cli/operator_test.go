package cli_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"trestle/test/driver"
	"trestle/test/harness"
	"trestle/test/internal/ledger"
	"trestle/test/must"
)

// The shapes that docs/cluster.md promises, as far as the tests use them.
type (
	status struct {
		Cluster, Health  string
		Replicas, Ranges int
		Size             int `json:"size_bytes"`
		Nodes            []nodeStatus
		Leaderless       []int `json:"leaderless_ranges"`
		UnderReplicated  []int `json:"under_replicated_ranges"`
		Large            []struct {
			Table string
			Key   string `json:"partition_key"`
		} `json:"large_partitions"`
	}
	nodeStatus struct {
		ID, Name, Address, Zone, State string
		Replicas                       int
	}
	rangeStatus struct {
		ID       int
		Catalog  bool
		Size     int `json:"size_bytes"`
		Replicas []replicaStatus
	}
	replicaStatus struct {
		Address, Zone string
		Voter         bool
	}
)

func (s status) node(n *harness.Node) nodeStatus {
	if i := slices.IndexFunc(s.Nodes, func(status nodeStatus) bool { return status.Address == n.Address(0) }); i >= 0 {
		return s.Nodes[i]
	}
	return nodeStatus{}
}

// operator runs "trestle cluster" with some variables.
type operator struct {
	t   *testing.T
	env []string
}

func operatorOf(t *testing.T, c *harness.Cluster) operator {
	return operator{t, append(c.Env(), "TRESTLE_JOIN="+strings.Join(c.Addresses(), ","))}
}

// exits runs a command that must end with the given code, and returns its standard output.
func (o operator) exits(want int, args ...string) string {
	o.t.Helper()
	stdout, stderr, err := run(o.t, o.env, append([]string{"cluster"}, args...)...)
	if exit, _ := errors.AsType[*exec.ExitError](err); err == nil && want != 0 || err != nil && (exit == nil || exit.ExitCode() != want) {
		o.t.Fatalf("trestle cluster %q: got %v, want exit code %d; it printed:\n%s%s", args, err, want, stdout, stderr)
	}
	return stdout
}

func ask[T any](o operator, args ...string) (result T) {
	o.t.Helper()
	must.OK(o.t, json.Unmarshal([]byte(o.exits(0, append(args, "--json")...)), &result))
	return result
}

func (o operator) await(what string, done func(status) bool) (s status) {
	o.t.Helper()
	must.Eventually(o.t, what, func() error {
		stdout, stderr, err := run(o.t, o.env, "cluster", "status", "--json")
		if s = (status{}); err == nil && json.Unmarshal([]byte(stdout), &s) == nil && done(s) {
			return nil
		}
		return fmt.Errorf("the status is %s%s", stdout, stderr)
	})
	return s
}

// awaitHealthy is for a cluster of three nodes.
func (o operator) awaitHealthy() status {
	o.t.Helper()
	return o.await("three healthy nodes", func(s status) bool { return s.Health == "healthy" && len(s.Nodes) == 3 })
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

// startFilled starts a cluster with a table that has an entity in every range.
func startFilled(t *testing.T, o harness.Options) (*harness.Cluster, *ledger.Ledger, operator) {
	t.Helper()
	c := harness.StartCluster(t, o)
	return c, fill(t, c.Nodes[0], "ledger"), operatorOf(t, c)
}

func fill(t *testing.T, n *harness.Node, table string) *ledger.Ledger {
	t.Helper()
	d := driver.GRPC(t, n.Endpoint)
	book := ledger.New(t, d, table)
	book.MustWrite(d, ledger.Partitions)
	return book
}

// startWith runs a node of a cluster with flags of its own, and waits until it is ready.
func startWith(t *testing.T, c *harness.Cluster, n *harness.Node, flags ...string) {
	t.Helper()
	n.Process = startServe(t, c.Env(), append(flags, "--port", fmt.Sprint(n.Port), "--join", strings.Join(c.Addresses(), ","))...)
	n.WaitReady()
}
