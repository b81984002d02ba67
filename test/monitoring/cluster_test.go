package monitoring

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"trestle/client"
	"trestle/test/driver"
	"trestle/test/harness"
	"trestle/test/internal/ledger"
	"trestle/test/must"
)

func TestMetricsFollowTheLossOfANodeAndOfAMajority(t *testing.T) {
	t.Parallel()
	const ranges = 4 // With the catalog.
	cluster := harness.StartCluster(t, harness.Options{InitFlags: []string{"--ranges", "3"}})
	nodes := cluster.Nodes
	awaitHealth := func(down, underReplicated, leaderless float64, nodes ...*harness.Node) {
		t.Helper()
		await(t, "trestle_cluster_nodes_down", down, nodes...)
		await(t, "trestle_cluster_under_replicated_ranges", underReplicated, nodes...)
		await(t, "trestle_cluster_leaderless_ranges", leaderless, nodes...)
	}
	awaitHealth(0, 0, 0, nodes...)
	await(t, "trestle_replicas", ranges, nodes...)
	d := driver.GRPC(t, nodes[0].Endpoint)
	book := ledger.New(t, d, "ledger")
	book.MustWrite(d, 30)

	before := scrape(t, nodes[:2]...)
	awaitAbove(t, "trestle_leaders", 0, nodes[2])
	nodes[2].Kill()
	book.MustWrite(d, 60)
	awaitHealth(1, ranges, 0, nodes[:2]...)
	for _, selector := range []string{"trestle_leader_changes_total", "trestle_router_retries_total"} {
		awaitAbove(t, selector, before.sum(selector), nodes[:2]...)
	}
	awaitAbove(t, "trestle_replication_lag_entries", 10, nodes[:2]...)

	nodes[1].Kill()
	awaitHealth(2, ranges, ranges, nodes[0])
	// Even a node that has had no word from the catalog since it started can tell.
	nodes[0].Kill()
	nodes[0].Start()
	nodes[0].WaitForLog("listening")
	awaitHealth(2, ranges, ranges, nodes[0])
	await(t, "trestle_serving", 0, nodes[0])

	nodes[1].Start()
	nodes[2].Start()
	cluster.WaitReady()
	awaitHealth(0, 0, 0, nodes...)
	await(t, "trestle_serving", 1, nodes...)
	await(t, "trestle_replication_lag_entries", 0, nodes...)
}

// writeBulk writes rows of 20 kB, each in a partition of its own.
func writeBulk(t *testing.T, node *harness.Node, rows int) {
	t.Helper()
	d := driver.GRPC(t, node.Endpoint)
	must.OK(t, d.CreateTable(t.Context(), "bulk"))
	for i := range rows {
		op := insert("r", client.Property{Name: "Text", Value: strings.Repeat("x", 20_000)})
		op.Entity.PartitionKey = fmt.Sprint(i)
		must.OK(t, must.ErrorOf(d.Write(t.Context(), "bulk", op)))
	}
}

func TestEachSplitIsCountedOnce(t *testing.T) {
	t.Parallel()
	nodes := harness.StartCluster(t, harness.Options{ServeFlags: []string{"--split-size", "128KiB"}, InitFlags: []string{"--ranges", "1"}}).Nodes
	writeBulk(t, nodes[0], 20)
	must.Eventually(t, "as many splits as new ranges", func() error {
		splits, ranges := scrape(t, nodes...).sum("trestle_splits_total"), scrape(t, nodes[0]).sum("trestle_cluster_ranges")
		if splits < 2 || ranges != 2+splits {
			return fmt.Errorf("there are %v splits and %v ranges", splits, ranges)
		}
		return nil
	})
	awaitAbove(t, "trestle_cluster_data_bytes", 20*20_000, nodes[0])
}

func TestSnapshotsAreCountedAtBothEnds(t *testing.T) {
	t.Parallel()
	flags := []string{"--raft-log-size", "4KiB", "--snapshot-rate", "16KiB"}
	nodes := harness.StartCluster(t, harness.Options{ServeFlags: flags, InitFlags: []string{"--ranges", "1"}}).Nodes
	senders, receiver := nodes[:2], nodes[2]
	startReceiving := func() {
		incoming := filepath.Join(receiver.Dir, "store", "incoming")
		must.OK(t, os.RemoveAll(incoming))
		receiver.Start()
		receiver.Eventually("a snapshot to be on its way", func() error {
			if files, _ := os.ReadDir(incoming); len(files) == 0 {
				return errors.New("no file has come")
			}
			return nil
		})
	}
	receiver.Kill()
	writeBulk(t, nodes[0], 100)
	startReceiving()
	receiver.Kill()
	awaitAbove(t, "trestle_snapshots_sent_total result=failed", 0, senders...)

	startReceiving()
	for _, sender := range senders {
		sender.ServeFlags = []string{"--raft-log-size", "4KiB", "--snapshot-rate", "64MiB"}
		sender.Kill()
		sender.Start()
		sender.WaitForLog("listening")
	}
	awaitAbove(t, "trestle_snapshots_received_total result=refused", 0, receiver)
	awaitAbove(t, "trestle_snapshots_received_total result=installed", 0, receiver)
	awaitAbove(t, "trestle_snapshots_sent_total result=delivered", 0, senders...)
}
