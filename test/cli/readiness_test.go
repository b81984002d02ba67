package cli_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"trestle/test/driver"
	"trestle/test/harness"
	"trestle/test/must"
)

// startNamed makes a cluster whose nodes are named n0, n1 and so on.
func startNamed(t *testing.T, nodes int, flags ...string) (*harness.Cluster, harness.Shell) {
	t.Helper()
	c := harness.StartCluster(t, harness.Options{Nodes: nodes, Named: true, ServeFlags: flags})
	o := c.Shell()
	o.AwaitStatus("every name to be known", func(s harness.Status) bool {
		return s.Health == "healthy" && len(s.Nodes) == nodes && !slices.ContainsFunc(s.Nodes, func(n harness.NodeStatus) bool { return n.Name == "" })
	})
	// This change has the catalog record the nodes first.
	o.Run("cluster", "replicas", "3")
	return c, o
}

func TestANodeIsReadyOnceTheNextMayBeStopped(t *testing.T) {
	t.Parallel()
	c, _ := startNamed(t, 3)
	book := fill(t, c.Nodes[0], "ledger")

	// The node loses its disk and its address. Only its name says which node it replaces.
	n := c.Nodes[2]
	n.Kill()
	book.MustWrite(driver.GRPC(t, c.Nodes[0].Endpoint), 20)
	n.Dir, n.Port = t.TempDir(), harness.Ports(t)
	o := c.Shell()
	n.Start()
	n.WaitForLog("msg=listening")
	n.Eventually("the node to wait for the rebuild", func() error {
		if why, _ := n.Probe("/readyz"); !strings.Contains(why, "has yet to replace its replica") {
			return fmt.Errorf("it says %q", why)
		}
		return nil
	})
	n.WaitReady()
	for _, r := range allRanges(o) {
		if !slices.Contains(r.Replicas, replicaStatus{Address: n.Address(0), Voter: true}) {
			t.Errorf("the node is ready, but range %d has the replicas %v", r.ID, r.Replicas)
		}
	}
	c.Nodes[0].Kill()
	book.Verify(driver.GRPC(t, n.Endpoint))

	c.Nodes[1].Kill()
	o.AwaitStatus("the quorum to be lost", func(s harness.Status) bool { return s.Health == "unavailable" })
	must.OK(t, n.Ready())
	n.Kill()
	n.Start()
	n.WaitForLog("msg=listening")
	probe := func(path string) string { page, _ := n.Probe(path); return strings.TrimSpace(page) }
	if ready, serving, alive := probe("/readyz"), probe("/servingz"), probe("/healthz"); ready == "" || ready == "ok" || serving == "" || serving == "ok" || alive != "ok" {
		t.Errorf("alone, a node that has just started says %q, %q and %q", ready, serving, alive)
	}
}

func TestDrainingAllButSomeNames(t *testing.T) {
	t.Parallel()
	c, o := startNamed(t, 4)
	book := fill(t, c.Nodes[0], "ledger")
	o.Refuses("would leave 2 nodes for 3 replicas", "cluster", "drain", "--except", "n0,n1,absent")
	must.Contain(t, o.Run("cluster", "drain", "--except", "n0,n1,n2"), "Drained 1 node")
	if n := harness.JSON[harness.Status](o, "cluster", "status").Node(c.Nodes[3]); n.State != "drained" {
		t.Errorf("the last node is %+v", n)
	}
	o.Run("cluster", "drain", "--except", "n0,n1,n2,n3,n4")
	o.Run("cluster", "drain", "n0")
	book.Verify(driver.GRPC(t, c.Nodes[3].Endpoint))
}

func TestDrainingByNameIsRefusedWithoutNames(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, harness.Options{Nodes: 2, InitFlags: []string{"--replicas", "1"}})
	c.Shell().Refuses("started without --name", "cluster", "drain", "--except", c.Addresses()[0])
}

func TestInitForAJob(t *testing.T) {
	t.Parallel()
	c := harness.StartEmptyNodes(t, harness.Options{Nodes: 1})
	n := c.Nodes[0]
	args := []string{"init", "--join", n.Address(0), "--replicas", "1", "--account", n.Account, "--quiet", "--if-needed"}
	c.Shell().Refuses("--quiet needs the account's key", args...)
	for _, key := range []string{n.Key, harness.NewKey()} {
		if r := c.Shell().With("TRESTLE_ACCOUNT_KEY="+key).Exits(0, args...); r.Stdout != "" || strings.Contains(r.Stderr, key) {
			t.Errorf("got %v", r)
		}
		wantKeyEverywhere(t, c, n.Account, n.Key, true)
	}
}

func TestANodeWithManyRangesBecomesReady(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, harness.Options{InitFlags: []string{"--ranges", "100"}})
	fill(t, c.Nodes[0], "ledger").Verify(driver.GRPC(t, c.Nodes[1].Endpoint))
}
