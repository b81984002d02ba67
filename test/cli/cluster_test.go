package cli_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"trestle/client"
	"trestle/partition/storetest"
	"trestle/server"
	"trestle/test/driver"
	"trestle/test/harness"
	"trestle/test/internal/ledger"
	"trestle/test/must"
)

var alone = harness.Options{Nodes: 1, InitFlags: []string{"--replicas", "1", "--ranges", "2"}}

func TestOneNodeGrowsIntoThreeAndIsDrainedAway(t *testing.T) {
	t.Parallel()
	c, book, op := startFilled(t, alone)
	first := c.Nodes[0]
	op.Refuses("number of storage nodes, which is 1", "cluster", "replicas", "3")
	for range 2 {
		c.AddNode().Start()
	}
	c.WaitReady()
	op = c.Shell()
	op.AwaitHealth("healthy", 3)
	writer := book.StartWriter(driver.REST(t, c.Nodes[1].Endpoint))
	op.Run("cluster", "replicas", "3")
	for _, r := range allRanges(op) {
		if len(r.Replicas) != 3 {
			t.Errorf("after the wait, range %d has the replicas %v", r.ID, r.Replicas)
		}
	}

	op.Refuses("would leave 2 nodes for 3 replicas", "cluster", "drain", first.Address(0))
	op.Refuses("no node has the id, name or address", "cluster", "drain", "xyz")
	op.With("TRESTLE_YES=true").Refuses("give --yes", "cluster", "replicas", "2")
	op.Run("cluster", "replicas", "2", "--yes", "--no-wait")
	id := harness.JSON[harness.Status](op, "cluster", "status").Node(first).ID
	op.Run("cluster", "drain", id[:8], "--no-wait")
	op.Run("cluster", "drain", id, "--cancel")
	op.AwaitStatus("the drain to be canceled", func(s harness.Status) bool { return s.Node(first).State == "up" })
	if result := harness.JSON[struct{ Drained bool }](op, "cluster", "drain", first.Address(0)); !result.Drained {
		t.Error("the result is not that the node is drained")
	}
	// With two replicas, any that was left on the node would stop its range.
	first.Kill()
	writer.Await(ledger.Partitions)
	must.OK(t, writer.Stop())
	book.Verify(driver.GRPC(t, c.Nodes[2].Endpoint))
	if s := op.AwaitHealth("healthy", 3); s.Node(first).State != "drained" {
		t.Errorf("the drained node is %+v", s.Node(first))
	}
}

func TestReplicasSpreadOverZonesAndAvoidARouterOnlyNode(t *testing.T) {
	t.Parallel()
	c, book, op := startFilled(t, harness.Options{Nodes: 2, ServeFlags: []string{"--zone", "east"}, InitFlags: []string{"--replicas", "2"}})
	front, west := c.AddNode(), c.AddNode()
	front.Dir, front.ServeFlags, west.ServeFlags = "", []string{"--router-only", "--zone", "north"}, []string{"--zone", "west"}
	front.StartAndWait()
	west.StartAndWait()
	must.Eventually(t, "every range to be in both zones", func() error {
		for _, r := range allRanges(op) {
			var zones []string
			for _, replica := range r.Replicas {
				zones = append(zones, replica.Zone)
			}
			if slices.Sort(zones); !slices.Equal(zones, []string{"east", "west"}) {
				return fmt.Errorf("range %d is in %s", r.ID, zones)
			}
		}
		return nil
	})
	for _, d := range driver.Both(t, front.Endpoint) {
		book.MustWrite(d, 10)
		book.Verify(d)
	}
	if got := harness.JSON[harness.Status](op, "cluster", "status", "--join", front.Address(0)).Node(front); got.State != "router-only" || got.Replicas != 0 || got.Zone != "north" {
		t.Errorf("the router-only node is %+v", got)
	}
	op.Refuses("number of storage nodes, which is 3", "cluster", "replicas", "4")
}

func TestANodeWithAnEmptiedDiskRejoinsByItself(t *testing.T) {
	t.Parallel()
	c, book, op := startFilled(t, harness.Options{})
	wiped := c.Nodes[0]
	var old string
	op.AwaitStatus("the catalog to know the node", func(s harness.Status) bool { old = s.Node(wiped).ID; return old != "" })
	op.Run("cluster", "replicas", "3") // Any change has the catalog record the nodes' addresses first.
	wiped.Kill()
	op.AwaitStatus("the loss to show", func(s harness.Status) bool {
		return s.Health == "degraded" && s.Node(wiped).State == "down" && len(s.UnderReplicated) == 4
	})
	must.Contain(t, op.Exits(2, "cluster", "verify").Stdout, "Range 0 (catalog) was not checked on every node", old)

	must.OK(t, os.RemoveAll(wiped.Dir))
	wiped.Start()
	if s := op.AwaitHealth("healthy", 3); s.Node(wiped).ID == old || s.Node(wiped).Replicas != 4 {
		t.Errorf("the node was %s, and is %+v", old, s.Node(wiped))
	}
	op.Run("cluster", "verify")
	c.Nodes[1].Kill()
	book.Verify(driver.GRPC(t, wiped.Endpoint))

	c.Nodes[2].Kill()
	op.AwaitStatus("a status without a quorum", func(s harness.Status) bool { return s.Health == "unavailable" && len(s.Leaderless) == 4 })
}

func TestARollingRestartFailsNoRequest(t *testing.T) {
	if os.PathSeparator != '/' {
		t.Skip("Windows has no SIGTERM")
	}
	t.Parallel()
	c, book, op := startFilled(t, harness.Options{})
	for i, restarted := range c.Nodes {
		op.AwaitHealth("healthy", 3)
		writers := []*ledger.Writer{
			book.StartWriter(driver.REST(t, c.Nodes[(i+1)%3].Endpoint)), book.StartWriter(driver.GRPC(t, c.Nodes[(i+2)%3].Endpoint)),
		}
		// These share a client, and so a stream, on the node that stops.
		shared := driver.GRPC(t, restarted.Endpoint, c.Nodes[(i+1)%3].Endpoint)
		for range 8 {
			writers = append(writers, book.StartWriter(shared))
		}
		for _, w := range writers {
			w.Await(5)
		}
		restarted.StopCleanly()
		restarted.StartAndWait()
		for _, w := range writers {
			w.Await(20)
			must.OK(t, w.Stop())
		}
	}
	book.Verify(driver.GRPC(t, c.Nodes[0].Endpoint))
	op.Run("cluster", "verify")
}

func TestVerifyFindsAReplicaThatWasAltered(t *testing.T) {
	t.Parallel()
	c, _, op := startFilled(t, harness.Options{InitFlags: []string{"--ranges", "1"}})
	// A replica that had lost an entity would know that by its sum, and be rebuilt.
	must.OK(t, harness.Client(t, c.Nodes[0].Endpoint).Table("ledger").CreateIndex(t.Context(), "RowKey", nil))
	must.Contain(t, op.Run("cluster", "verify"), "identical, in the catalog and in 1 range")
	altered := c.Nodes[2]
	altered.StopCleanly()
	storetest.LoseIndexEntry(t, altered.Dir)
	altered.StartAndWait()

	s := op.AwaitHealth("healthy", 3)
	report := op.Exits(1, "cluster", "verify").Stdout
	must.Contain(t, report, "Range 1 differs", "Empty no directory")
	_, line, _ := strings.Cut(report, fmt.Sprintf("node %s (%s): ", s.Node(altered).ID, altered.Address(0)))
	if sum, _, _ := strings.Cut(line, "\n"); strings.Count(report, sum) != 1 || strings.Contains(report, "catalog") {
		t.Errorf("the altered node does not stand out:\n%s", report)
	}
	must.Contain(t, op.Exits(1, "cluster", "verify", "--json").Stdout, `"result": "different"`)
	withSecret(t).Exits(2, "cluster", "verify", "--join", altered.Address(0))
}

func TestDevNeedsNoFlags(t *testing.T) {
	t.Parallel()
	home, port := t.TempDir(), harness.Ports(t)
	op := harness.NewShell(t, "HOME="+home, "XDG_CACHE_HOME="+home, "LocalAppData="+home)
	op.Refuses("name a node with --join", "cluster", "status")
	op.Refuses("the cluster secret is missing", "cluster", "status", "--join", harness.Address(port))
	connection := op.Start("dev", "--in-memory", "--port", fmt.Sprint(port), "--split-size", "16KiB").WaitForConnectionString()
	if ranges := harness.JSON[[]rangeStatus](op, "cluster", "ranges", "--join", harness.Address(port)); len(ranges) != 1 || ranges[0].Catalog {
		t.Errorf("the ranges are %+v, want one of data", ranges)
	}

	// The default port may be someone else's, so this run's record is given its name.
	must.OK(t, filepath.WalkDir(home, func(path string, entry os.DirEntry, err error) error {
		if err == nil && entry.Name() == fmt.Sprintf("dev-%d.json", port) {
			err = os.Rename(path, filepath.Join(filepath.Dir(path), fmt.Sprintf("dev-%d.json", server.DefaultPort)))
		}
		return err
	}))
	sdk := harness.Connect(t, connection)
	must.OK(t, sdk.CreateTable(t.Context(), "notes"))
	for partition, size := range map[string]int{"small": 100, "large": 20_000} {
		_, err := sdk.Table("notes").Insert(t.Context(), client.Entity{
			PartitionKey: partition, Properties: []client.Property{{Name: "Text", Value: strings.Repeat("x", size)}},
		})
		must.OK(t, err)
	}
	op.AwaitStatus("a split that leaves the large partition alone", func(s harness.Status) bool {
		return s.Ranges == 2 && s.Health == "healthy" && fmt.Sprint(s.Large) == "[{notes large}]"
	})
	must.Contain(t, op.Run("cluster", "status"), "is healthy: 1 node, 2 ranges", `Too large to split: PartitionKey "large" of devstoreaccount1/notes`)
	if ranges := allRanges(op); len(ranges) != 3 || !ranges[0].Catalog {
		t.Errorf("all the ranges are %+v", ranges)
	}
	op.Run("cluster", "verify")
}
