package cli_test

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"trestle/server"
	"trestle/test/driver"
	"trestle/test/harness"
	"trestle/test/must"
)

func probe(t *testing.T, n *harness.Node, path string) string {
	t.Helper()
	response, err := http.Get("http://" + n.Address(server.AdminPortOffset) + path)
	must.OK(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must.OK(t, err)
	return strings.TrimSpace(string(body))
}

// startNamed makes a cluster whose nodes are named n0, n1 and so on.
func startNamed(t *testing.T, nodes int, flags ...string) (*harness.Cluster, operator) {
	t.Helper()
	c := harness.StartCluster(t, harness.Options{Nodes: nodes, Named: true, ServeFlags: flags})
	o := operatorOf(t, c)
	o.await("every name to be known", func(s status) bool {
		return s.Health == "healthy" && len(s.Nodes) == nodes && !slices.ContainsFunc(s.Nodes, func(n nodeStatus) bool { return n.Name == "" })
	})
	// This change has the catalog record the nodes first.
	o.exits(0, "replicas", "3")
	return c, o
}

func TestANodeIsReadyOnceTheNextMayBeStopped(t *testing.T) {
	t.Parallel()
	c, _ := startNamed(t, 3)
	book := fill(t, c.Nodes[0], "ledger")

	// The node loses its disk and its address. Only its name says whose place it takes.
	n := c.Nodes[2]
	n.Kill()
	book.MustWrite(driver.GRPC(t, c.Nodes[0].Endpoint), 20)
	n.Dir, n.Port = t.TempDir(), harness.Ports(t)
	o := operatorOf(t, c)
	n.Start()
	n.WaitForLog("msg=listening")
	n.Eventually("the node to wait for the rebuild", func() error {
		if why := probe(t, n, "/readyz"); !strings.Contains(why, "has yet to replace its replica") {
			return fmt.Errorf("it says %q", why)
		}
		return nil
	})
	n.WaitReady()
	for _, r := range ask[[]rangeStatus](o, "ranges", "--all") {
		if !slices.Contains(r.Replicas, replicaStatus{Address: n.Address(0), Voter: true}) {
			t.Errorf("the node is ready, but range %d has the replicas %v", r.ID, r.Replicas)
		}
	}
	c.Nodes[0].Kill()
	book.Verify(driver.GRPC(t, n.Endpoint))

	c.Nodes[1].Kill()
	o.await("the quorum to be lost", func(s status) bool { return s.Health == "unavailable" })
	must.OK(t, n.Ready())
	n.Kill()
	n.Start()
	n.WaitForLog("msg=listening")
	if ready, serving, alive := probe(t, n, "/readyz"), probe(t, n, "/servingz"), probe(t, n, "/healthz"); ready == "ok" || serving == "ok" || alive != "ok" {
		t.Errorf("alone, a node that has just started says %q, %q and %q", ready, serving, alive)
	}
}

func TestDrainingAllButSomeNames(t *testing.T) {
	t.Parallel()
	c, o := startNamed(t, 4)
	book := fill(t, c.Nodes[0], "ledger")
	wantRefusal(t, "would leave 2 nodes for 3 replicas", o.env, "cluster", "drain", "--except", "n0,n1,absent")
	wantText(t, o.exits(0, "drain", "--except", "n0,n1,n2"), "Drained 1 node")
	if n := ask[status](o, "status").node(c.Nodes[3]); n.State != "drained" {
		t.Errorf("the last node is %+v", n)
	}
	o.exits(0, "drain", "--except", "n0,n1,n2,n3,n4")
	o.exits(0, "drain", "n0")
	book.Verify(driver.GRPC(t, c.Nodes[3].Endpoint))
}

func TestDrainingByNameIsRefusedWithoutNames(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, harness.Options{Nodes: 2, InitFlags: []string{"--replicas", "1"}})
	wantRefusal(t, "started without --name", operatorOf(t, c).env, "cluster", "drain", "--except", c.Addresses()[0])
}

func TestInitForAJob(t *testing.T) {
	t.Parallel()
	c := harness.StartEmptyNodes(t, harness.Options{Nodes: 1})
	n := c.Nodes[0]
	args := []string{"init", "--join", n.Address(0), "--replicas", "1", "--account", n.Account, "--quiet", "--if-needed"}
	wantRefusal(t, "--quiet needs the account's key", c.Env(), args...)
	for _, key := range []string{n.Key, harness.NewKey()} {
		stdout, stderr, err := run(t, append(c.Env(), "TRESTLE_ACCOUNT_KEY="+key), args...)
		if err != nil || stdout != "" || strings.Contains(stderr, key) {
			t.Errorf("got %v, output %q and errors %q", err, stdout, stderr)
		}
		wantKeyEverywhere(t, c, n.Account, n.Key, true)
	}
}

func TestANodeWithManyRangesBecomesReady(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, harness.Options{InitFlags: []string{"--ranges", "100"}})
	fill(t, c.Nodes[0], "ledger").Verify(driver.GRPC(t, c.Nodes[1].Endpoint))
}
