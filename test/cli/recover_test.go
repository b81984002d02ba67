package cli_test

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"trestle/test/driver"
	"trestle/test/harness"
	"trestle/test/internal/ledger"
	"trestle/test/must"
)

const nothingLost = "No acknowledged write is lost: the survivors include a majority of every range"

var splitting = harness.Options{ServeFlags: []string{"--split-size", "8KiB"}, InitFlags: []string{"--ranges", "1"}}

// contentOf hashes every file in the nodes' directories.
func contentOf(t *testing.T, nodes ...*harness.Node) map[string][sha256.Size]byte {
	t.Helper()
	sums := make(map[string][sha256.Size]byte)
	for _, n := range nodes {
		must.OK(t, filepath.WalkDir(n.Dir, func(path string, entry fs.DirEntry, err error) error {
			var content []byte
			if err == nil && !entry.IsDir() {
				content, err = os.ReadFile(path)
			}
			sums[path] = sha256.Sum256(content)
			return err
		}))
	}
	return sums
}

// recoverFrom runs "trestle recover", starts the node that it makes, and returns that with the report.
func recoverFrom(t *testing.T, c *harness.Cluster, survivors ...*harness.Node) (*harness.Node, string) {
	t.Helper()
	n, before := c.AddNode(), contentOf(t, survivors...)
	n.Dir = filepath.Join(n.Dir, "new")
	args := []string{"recover", "--yes", "--to", n.Dir}
	for _, survivor := range survivors {
		args = append(args, "--data", survivor.Dir)
	}
	report, stderr, err := run(t, nil, args...)
	if err != nil || stderr != "" {
		t.Fatalf("trestle recover: %v\n%s%s", err, report, stderr)
	}
	if diff := cmp.Diff(before, contentOf(t, survivors...)); diff != "" {
		t.Errorf("the survivors have changed (-before +after):\n%s", diff)
	}
	startWith(t, c, n, "--data", n.Dir)
	return n, report
}

func killAll(nodes []*harness.Node) {
	for _, n := range nodes {
		n.Kill()
	}
}

func TestRecoverFromOneOrTwoOfThree(t *testing.T) {
	t.Parallel()
	c, settled, op := startFilled(t, splitting)
	old := c.Nodes
	before := op.await("splits", func(s status) bool { return s.Ranges >= 3 })
	op.exits(0, "verify") // Now every node has all of the first table.
	busy := fill(t, old[0], "busy")
	writers := []*ledger.Writer{busy.StartWriter(driver.GRPC(t, old[1].Endpoint)), busy.StartWriter(driver.REST(t, old[2].Endpoint))}
	writers[0].Await(30)
	killAll(old)
	for _, w := range writers {
		_ = w.Stop()
	}

	fromOne, report := recoverFrom(t, c, old[0])
	wantText(t, report, "The survivors are a minority of these ranges", "writes after 2", "minority of the catalog")
	settled.Verify(driver.REST(t, fromOne.Endpoint))
	fromOne.Kill()

	fromTwo, report := recoverFrom(t, c, old[1], old[2])
	wantText(t, report, nothingLost)
	settled.Verify(driver.REST(t, fromTwo.Endpoint))
	busy.Verify(driver.GRPC(t, fromTwo.Endpoint))

	for range 2 {
		c.AddNode().Start()
		c.Nodes[len(c.Nodes)-1].WaitReady()
	}
	op = operator{t, append(c.Env(), "TRESTLE_JOIN="+fromTwo.Address(0))}
	if s := op.awaitHealthy(); s.Cluster == before.Cluster || s.Replicas != 1 || s.Ranges < before.Ranges {
		t.Errorf("the cluster was %+v, and is %+v", before, s)
	}
	// A lost node comes back, with the same secret and every address.
	old[0].Start()
	old[0].WaitForLog("msg=listening")
	op.exits(0, "replicas", "3")
	fill(t, fromTwo, "later").Verify(driver.GRPC(t, fromTwo.Endpoint))
	op.exits(0, "verify")
	if s := op.awaitHealthy(); s.node(old[0]).ID != "" || old[0].Ready() == nil {
		t.Errorf("the lost node has rejoined: %+v", s)
	}
	fromTwo.Kill()
	busy.Verify(driver.GRPC(t, c.Nodes[len(c.Nodes)-1].Endpoint))
}

func TestRecoverWithASurvivorThatMissedTheSplits(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, splitting)
	op, old, d := operatorOf(t, c), c.Nodes, driver.GRPC(t, c.Nodes[0].Endpoint)
	doomed := ledger.New(t, d, "doomed")
	doomed.MustWrite(d, 5)
	op.exits(0, "verify")
	old[2].Kill()
	must.OK(t, d.DeleteTable(t.Context(), "doomed"))
	book := fill(t, old[0], "ledger")
	op.await("splits", func(s status) bool { return s.Ranges >= 3 && len(s.Leaderless) == 0 })
	book.MustWrite(d, ledger.Partitions)
	killAll(old)

	n, report := recoverFrom(t, c, old[1], old[2])
	wantText(t, report, nothingLost, "1 table can be recovered")
	book.Verify(driver.GRPC(t, n.Endpoint))
	ledger.New(t, driver.GRPC(t, n.Endpoint), "doomed").Verify(driver.GRPC(t, n.Endpoint))
	n.Kill()

	n, report = recoverFrom(t, c, old[2])
	wantText(t, report, "range 1, keys 02 to 03 (about 100.0% of all): writes after 2")
	doomed.Verify(driver.GRPC(t, n.Endpoint))
}

func TestRecoverAppliesWhatOnlyTheLogHolds(t *testing.T) {
	t.Parallel()
	c, book, _ := startFilled(t, alone)
	old := c.Nodes[0]
	old.Kill()
	state, saved := filepath.Join(old.Dir, "store", "state"), filepath.Join(t.TempDir(), "state")
	must.OK(t, os.CopyFS(saved, os.DirFS(state)))
	old.Start()
	old.WaitReady()
	book.MustWrite(driver.GRPC(t, old.Endpoint), ledger.Partitions)
	later := fill(t, old, "later")
	old.Kill()
	// Applied state is not synced, so a power cut can do this.
	must.OK(t, os.RemoveAll(state))
	must.OK(t, os.Rename(saved, state))

	n, report := recoverFrom(t, c, old)
	wantText(t, report, nothingLost, "2 tables can be recovered")
	book.Verify(driver.GRPC(t, n.Endpoint))
	later.Verify(driver.GRPC(t, n.Endpoint))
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
		wantRefusal(t, want, nil, args...)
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

	report, stderr, err := run(t, nil, "recover", "--data", first, "--to", to)
	wantText(t, report, "so their entities are LOST:\n  keys 02 to 0280 (about 50.0% of all), with partitions of: testaccount/ledger")
	if left, _ := os.ReadDir(parent); err == nil || !strings.Contains(stderr, "give --yes") || len(left) > 0 {
		t.Errorf("with no terminal: got %v and %q, and the refusals left %v", err, stderr, left)
	}

	n, _ := recoverFrom(t, c, c.Nodes[0])
	fill(t, n, "later").Verify(driver.GRPC(t, n.Endpoint))
	n.Kill()
	refuse(fmt.Sprintf("different clusters: %s is of", first), to, first, n.Dir)
}
