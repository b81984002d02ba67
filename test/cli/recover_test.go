package cli_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"trestle/test/driver"
	"trestle/test/harness"
	"trestle/test/internal/ledger"
	"trestle/test/must"
)

const nothingLost = "No acknowledged write is lost: the survivors include a majority of every range"

var splitting = harness.Options{ServeFlags: []string{"--split-size", "8KiB"}, InitFlags: []string{"--ranges", "1"}}

// recoverFrom runs "trestle recover", starts the node that it makes, and returns that with the report.
func recoverFrom(t *testing.T, c *harness.Cluster, survivors ...*harness.Node) (*harness.Node, string) {
	t.Helper()
	n := c.AddNode()
	n.Dir = filepath.Join(n.Dir, "new")
	args := []string{"recover", "--yes", "--to", n.Dir}
	for _, survivor := range survivors {
		args = append(args, "--data", survivor.Dir)
	}
	hashes := func() (all []map[string][32]byte) {
		for _, survivor := range survivors {
			all = append(all, harness.Hashes(t, survivor.Dir))
		}
		return all
	}
	before := hashes()
	r := harness.NewShell(t).Exits(0, args...)
	must.Equal(t, r.Stderr, "")
	must.Equal(t, hashes(), before)
	n.ServeFlags = nil
	n.StartAndWait()
	return n, r.Stdout
}

func killAll(nodes []*harness.Node) {
	for _, n := range nodes {
		n.Kill()
	}
}

func TestRecoverFromOneOrTwoOfThree(t *testing.T) {
	t.Parallel()
	c, quiet, op := startFilled(t, splitting)
	old := c.Nodes
	before := op.AwaitStatus("splits", func(s harness.Status) bool { return s.Ranges >= 3 })
	op.Run("cluster", "verify") // Now every node has all of the first table.
	busy := fill(t, old[0], "busy")
	writers := []*ledger.Writer{busy.StartWriter(driver.GRPC(t, old[1].Endpoint)), busy.StartWriter(driver.REST(t, old[2].Endpoint))}
	writers[0].Await(30)
	killAll(old)
	for _, w := range writers {
		_ = w.Stop()
	}

	fromOne, report := recoverFrom(t, c, old[0])
	must.Contain(t, report, "The survivors are a minority of these ranges", "writes after 2", "minority of the catalog")
	quiet.Verify(driver.REST(t, fromOne.Endpoint))
	fromOne.Kill()

	fromTwo, report := recoverFrom(t, c, old[1], old[2])
	must.Contain(t, report, nothingLost)
	quiet.Verify(driver.REST(t, fromTwo.Endpoint))
	busy.Verify(driver.GRPC(t, fromTwo.Endpoint))

	for range 2 {
		c.AddNode().StartAndWait()
	}
	op = c.Shell().With("TRESTLE_JOIN=" + fromTwo.Address(0))
	if s := op.AwaitHealth("healthy", 3); s.Cluster == before.Cluster || s.Replicas != 1 || s.Ranges < before.Ranges {
		t.Errorf("the cluster was %+v, and is %+v", before, s)
	}
	// A lost node comes back, with the same secret and every address.
	old[0].Start()
	old[0].WaitForLog("msg=listening")
	op.Run("cluster", "replicas", "3")
	fill(t, fromTwo, "later").Verify(driver.GRPC(t, fromTwo.Endpoint))
	op.Run("cluster", "verify")
	if s := op.AwaitHealth("healthy", 3); s.Node(old[0]).ID != "" || old[0].Ready() == nil {
		t.Errorf("the lost node has rejoined: %+v", s)
	}
	fromTwo.Kill()
	busy.Verify(driver.GRPC(t, c.Nodes[len(c.Nodes)-1].Endpoint))
}

func TestRecoverWithASurvivorThatMissedTheSplits(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, splitting)
	op, old, d := c.Shell(), c.Nodes, driver.GRPC(t, c.Nodes[0].Endpoint)
	doomed := ledger.New(t, d, "doomed")
	doomed.MustWrite(d, 5)
	op.Run("cluster", "verify")
	old[2].Kill()
	must.OK(t, d.DeleteTable(t.Context(), "doomed"))
	book := fill(t, old[0], "ledger")
	op.AwaitStatus("splits", func(s harness.Status) bool { return s.Ranges >= 3 && len(s.Leaderless) == 0 })
	book.MustWrite(d, ledger.Partitions)
	killAll(old)

	n, report := recoverFrom(t, c, old[1], old[2])
	must.Contain(t, report, nothingLost, "1 table can be recovered")
	book.Verify(driver.GRPC(t, n.Endpoint))
	ledger.New(t, driver.GRPC(t, n.Endpoint), "doomed").Verify(driver.GRPC(t, n.Endpoint))
	n.Kill()

	n, report = recoverFrom(t, c, old[2])
	must.Contain(t, report, "range 1, keys 02 to 03 (about 100.0% of all): writes after 2")
	doomed.Verify(driver.GRPC(t, n.Endpoint))
}

func TestRecoverAppliesWhatOnlyTheLogHolds(t *testing.T) {
	t.Parallel()
	c, book, _ := startFilled(t, alone)
	old := c.Nodes[0]
	old.Kill()
	state, saved := filepath.Join(old.Dir, "store", "state"), filepath.Join(t.TempDir(), "state")
	must.OK(t, os.CopyFS(saved, os.DirFS(state)))
	old.StartAndWait()
	book.MustWrite(driver.GRPC(t, old.Endpoint), ledger.Partitions)
	later := fill(t, old, "later")
	old.Kill()
	// Applied state is not synced, so a power cut can do this.
	must.OK(t, os.RemoveAll(state))
	must.OK(t, os.Rename(saved, state))

	n, report := recoverFrom(t, c, old)
	must.Contain(t, report, nothingLost, "2 tables can be recovered")
	book.Verify(driver.GRPC(t, n.Endpoint))
	later.Verify(driver.GRPC(t, n.Endpoint))
	trail := c.Shell().Run("audit", "--json", "--join", n.Address(0))
	must.Contain(t, trail, `"action":"create_table","account":"`+n.Account+`","table":"later"`, `"action":"recover_cluster"`)
}

func TestRecoverNamesLostKeysAndRefusesBadInput(t *testing.T) {
	t.Parallel()
	// The catalog and the second range are on the first node, and the first range is on the second.
	c, _, _ := startFilled(t, harness.Options{Nodes: 2, InitFlags: []string{"--replicas", "1"}})
	first, second, parent := c.Nodes[0].Dir, c.Nodes[1].Dir, t.TempDir()
	to := filepath.Join(parent, "new")
	refuse := func(want, to string, survivors ...string) {
		t.Helper()
		args := []string{"recover", "--yes", "--to", to}
		for _, dir := range survivors {
			args = append(args, "--data", dir)
		}
		harness.NewShell(t).Refuses(want, args...)
	}
	refuse("is locked", to, first)
	killAll(c.Nodes)
	refuse("name each survivor", to)
	refuse("no survivor holds the catalog", to, second)
	refuse("it has no identity.json", to, first, filepath.Join(parent, "missing"))
	refuse("is named twice", to, first, first+string(filepath.Separator))
	refuse("must be empty or missing", second, first)
	refuse("must not be inside", filepath.Join(first, "new"), first)

	twin, devData := filepath.Join(t.TempDir(), "twin"), t.TempDir()
	must.OK(t, os.CopyFS(twin, os.DirFS(first)))
	refuse("copies of the same node", to, first, twin)
	dev, _ := startDev(t, "--data", devData, "--port", freePort(t))
	dev.Kill()
	refuse(`made by "trestle dev"`, to, devData)
	refuse(`made by "trestle dev"`, to, filepath.Join(devData, "node1"))

	r := harness.NewShell(t).Exits(1, "recover", "--data", first, "--to", to)
	must.Contain(t, r.Stdout, "so their entities are LOST:\n  keys 02 to 0280 (about 50.0% of all), with partitions of: testaccount/ledger")
	if left, _ := os.ReadDir(parent); !strings.Contains(r.Stderr, "give --yes") || len(left) > 0 {
		t.Errorf("with no terminal: got %q, and the refusals left %v", r.Stderr, left)
	}

	n, _ := recoverFrom(t, c, c.Nodes[0])
	fill(t, n, "later").Verify(driver.GRPC(t, n.Endpoint))
	n.Kill()
	refuse(fmt.Sprintf("different clusters: %s is of", first), to, first, n.Dir)
}
