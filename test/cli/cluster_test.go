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
	wantRefusal(t, "number of storage nodes, which is 1", op.env, "cluster", "replicas", "3")
	for range 2 {
		c.AddNode().Start()
	}
	c.WaitReady()
	op = operatorOf(t, c)
	op.awaitHealthy()
	writer := book.StartWriter(driver.REST(t, c.Nodes[1].Endpoint))
	op.exits(0, "replicas", "3")
	for _, r := range ask[[]rangeStatus](op, "ranges", "--all") {
		if len(r.Replicas) != 3 {
			t.Errorf("after the wait, range %d has the replicas %v", r.ID, r.Replicas)
		}
	}

	wantRefusal(t, "would leave 2 nodes for 3 replicas", op.env, "cluster", "drain", first.Address(0))
	wantRefusal(t, "no node has the id, name or address", op.env, "cluster", "drain", "xyz")
	wantRefusal(t, "give --yes", append(op.env, "TRESTLE_YES=true"), "cluster", "replicas", "2")
	op.exits(0, "replicas", "2", "--yes", "--no-wait")
	id := ask[status](op, "status").node(first).ID
	op.exits(0, "drain", id[:8], "--no-wait")
	op.exits(0, "drain", id, "--cancel")
	op.await("the drain to be canceled", func(s status) bool { return s.node(first).State == "up" })
	if result := ask[struct{ Drained bool }](op, "drain", first.Address(0)); !result.Drained {
		t.Error("the result is not that the node is drained")
	}
	// With two replicas, any that was left on the node would stop its range.
	first.Kill()
	writer.Await(ledger.Partitions)
	must.OK(t, writer.Stop())
	book.Verify(driver.GRPC(t, c.Nodes[2].Endpoint))
	if s := op.awaitHealthy(); s.node(first).State != "drained" {
		t.Errorf("the drained node is %+v", s.node(first))
	}
}

func TestReplicasSpreadOverZonesAndAvoidARouterOnlyNode(t *testing.T) {
	t.Parallel()
	c, book, op := startFilled(t, harness.Options{Nodes: 2, ServeFlags: []string{"--zone", "east"}, InitFlags: []string{"--replicas", "2"}})
	front, west := c.AddNode(), c.AddNode()
	startWith(t, c, front, "--router-only", "--zone", "north")
	startWith(t, c, west, "--data", west.Dir, "--zone", "west")
	must.Eventually(t, "every range to be in both zones", func() error {
		for _, r := range ask[[]rangeStatus](op, "ranges", "--all") {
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
	if got := ask[status](op, "status", "--join", front.Address(0)).node(front); got.State != "router-only" || got.Replicas != 0 || got.Zone != "north" {
		t.Errorf("the router-only node is %+v", got)
	}
	wantRefusal(t, "number of storage nodes, which is 3", op.env, "cluster", "replicas", "4")
}

func TestANodeWithAnEmptiedDiskRejoinsByItself(t *testing.T) {
	t.Parallel()
	c, book, op := startFilled(t, harness.Options{})
	wiped := c.Nodes[0]
	var old string
	op.await("the catalog to know the node", func(s status) bool { old = s.node(wiped).ID; return old != "" })
	op.exits(0, "replicas", "3") // Any change has the catalog record the nodes' addresses first.
	wiped.Kill()
	op.await("the loss to show", func(s status) bool {
		return s.Health == "degraded" && s.node(wiped).State == "down" && len(s.UnderReplicated) == 4
	})
	wantText(t, op.exits(2, "verify"), "Range 0 (catalog) was not checked on every node", old)

	must.OK(t, os.RemoveAll(wiped.Dir))
	wiped.Start()
	if s := op.awaitHealthy(); s.node(wiped).ID == old || s.node(wiped).Replicas != 4 {
		t.Errorf("the node was %s, and is %+v", old, s.node(wiped))
	}
	op.exits(0, "verify")
	c.Nodes[1].Kill()
	book.Verify(driver.GRPC(t, wiped.Endpoint))

	c.Nodes[2].Kill()
	op.await("a status without a quorum", func(s status) bool { return s.Health == "unavailable" && len(s.Leaderless) == 4 })
}

func TestARollingRestartFailsNoRequest(t *testing.T) {
	if os.PathSeparator != '/' {
		t.Skip("Windows has no SIGTERM")
	}
	t.Parallel()
	c, book, op := startFilled(t, harness.Options{})
	for i, restarted := range c.Nodes {
		op.awaitHealthy()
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
		wantCleanStop(t, restarted.Process)
		restarted.Start()
		restarted.WaitReady()
		for _, w := range writers {
			w.Await(20)
			must.OK(t, w.Stop())
		}
	}
	book.Verify(driver.GRPC(t, c.Nodes[0].Endpoint))
	op.exits(0, "verify")
}

func TestVerifyFindsAReplicaThatWasAltered(t *testing.T) {
	t.Parallel()
	c, _, op := startFilled(t, harness.Options{InitFlags: []string{"--ranges", "1"}})
	// A replica that had lost an entity would know that by its sum, and be rebuilt.
	must.OK(t, harness.Client(t, c.Nodes[0].Endpoint).Table("ledger").CreateIndex(t.Context(), "RowKey", nil))
	wantText(t, op.exits(0, "verify"), "identical, in the catalog and in 1 range")
	altered := c.Nodes[2]
	wantCleanStop(t, altered.Process)
	storetest.LoseIndexEntry(t, altered.Dir)
	altered.Start()
	altered.WaitReady()

	s := op.awaitHealthy()
	report := op.exits(1, "verify")
	wantText(t, report, "Range 1 differs", "Empty no directory")
	_, line, _ := strings.Cut(report, fmt.Sprintf("node %s (%s): ", s.node(altered).ID, altered.Address(0)))
	if sum, _, _ := strings.Cut(line, "\n"); strings.Count(report, sum) != 1 || strings.Contains(report, "catalog") {
		t.Errorf("the altered node does not stand out:\n%s", report)
	}
	wantText(t, op.exits(1, "verify", "--json"), `"result": "different"`)
	operator{t, secretEnv}.exits(2, "verify", "--join", altered.Address(0))
}

func TestDevNeedsNoFlags(t *testing.T) {
	t.Parallel()
	home, port := t.TempDir(), harness.Ports(t)
	op := operator{t, []string{"HOME=" + home, "XDG_CACHE_HOME=" + home, "LocalAppData=" + home}}
	wantRefusal(t, "name a node with --join", op.env, "cluster", "status")
	wantRefusal(t, "the cluster secret is missing", op.env, "cluster", "status", "--join", harness.Address(port))
	_, connection := start(t, connectionStringPattern, op.env, "dev", "--in-memory", "--port", fmt.Sprint(port), "--split-size", "16KiB")
	if ranges := ask[[]rangeStatus](op, "ranges", "--join", harness.Address(port)); len(ranges) != 1 || ranges[0].Catalog {
		t.Errorf("the ranges are %+v, want one of data", ranges)
	}

	// The default port may be someone else's, so this run's record is given its name.
	must.OK(t, filepath.WalkDir(home, func(path string, entry os.DirEntry, err error) error {
		if err == nil && entry.Name() == fmt.Sprintf("dev-%d.json", port) {
			err = os.Rename(path, filepath.Join(filepath.Dir(path), fmt.Sprintf("dev-%d.json", server.DefaultPort)))
		}
		return err
	}))
	sdk, err := client.New(connection)
	must.OK(t, err)
	defer sdk.Close()
	must.OK(t, sdk.CreateTable(t.Context(), "notes"))
	for partition, size := range map[string]int{"small": 100, "large": 20_000} {
		_, err = sdk.Table("notes").Insert(t.Context(), client.Entity{
			PartitionKey: partition, Properties: []client.Property{{Name: "Text", Value: strings.Repeat("x", size)}},
		})
		must.OK(t, err)
	}
	op.await("a split that leaves the large partition alone", func(s status) bool {
		return s.Ranges == 2 && s.Health == "healthy" && fmt.Sprint(s.Large) == "[{notes large}]"
	})
	wantText(t, op.exits(0, "status"), "is healthy: 1 node, 2 ranges", `Too large to split: PartitionKey "large" of devstoreaccount1/notes`)
	if ranges := ask[[]rangeStatus](op, "ranges", "--all"); len(ranges) != 3 || !ranges[0].Catalog {
		t.Errorf("all the ranges are %+v", ranges)
	}
	op.exits(0, "verify")
}
