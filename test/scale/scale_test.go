//go:build scale && linux

// Package scale_test takes a large table through each command that moves data, and measures them.
package scale_test

import (
	"flag"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"trestle/client"
	"trestle/test/harness"
	"trestle/test/must"
)

var entities = flag.Int("entities", 1_000_000, "how many entities the table has")

const (
	memoryLimitBytes = 300_000_000
	table            = "Source"
)

func TestMain(m *testing.M) { harness.Main(m) }

// bench is a node on disk, whose table is full.
type bench struct {
	node    *harness.Node
	secret  string
	client  *client.Client
	results []string
}

func TestALargeTableSurvivesEachWayOfMovingIt(t *testing.T) {
	cluster := harness.StartCluster(t, harness.Options{Nodes: 1, InitFlags: []string{"--replicas", "1"}})
	b := &bench{node: cluster.Nodes[0], secret: cluster.Secret}
	b.client = harness.Connect(t, b.node.ConnectionString())
	fill(t, b.client)
	versions := wantGenerated(t, b.client.Table(table), sameOrder)

	for _, format := range []string{"jsonl", "csv", "parquet"} {
		t.Run(format, func(t *testing.T) {
			path, imported := filepath.Join(t.TempDir(), "table."+format), "From"+format
			b.measure(t, "export, "+format, "export", table, path)
			b.measure(t, "import, "+format, "import", imported, path)
			wantGenerated(t, b.client.Table(imported), format == "jsonl")
			must.Get(b.client.DeleteTableWith(t.Context(), imported, client.DeleteOptions{Purge: true}))
		})
	}
	t.Run("copy", func(t *testing.T) {
		target := b.shell(t).Run("account", "create", "target")
		targetClient := harness.Connect(t, target)
		must.OK(t, targetClient.CreateTableWith(t.Context(), table, everyType))
		b.measure(t, "copy --verify", "copy", "--from", b.node.ConnectionString(), "--to", target, "--table", table, "--verify", "--checkpoints", t.TempDir())
		wantGenerated(t, targetClient.Table(table), sameOrder)
		b.shell(t).Run("account", "delete", "target", "--purge", "--yes")
	})
	// Each step above has removed what it made, so the backup holds the one table.
	t.Run("backup", func(t *testing.T) {
		dir := t.TempDir()
		b.measure(t, "backup", "backup", dir)
		b.measure(t, "backup verify", "backup", "verify", dir)
		b.measure(t, "restore", "restore", dir, "--account", b.node.Account, "--table", table, "--as", "Restored")
		if wantGenerated(t, b.client.Table("Restored"), sameOrder) != versions {
			t.Error("the restored entities have other Timestamps or ETags")
		}
	})
	t.Logf("%d entities:\n%-22s %10s %12s %8s\n%s", *entities, "COMMAND", "SECONDS", "ENTITIES/S", "PEAK MB", strings.Join(b.results, "\n"))
}

func (b *bench) measure(t *testing.T, name string, args ...string) {
	t.Helper()
	took, peak := b.shell(t).Measure(args...)
	b.results = append(b.results, fmt.Sprintf("%-22s %10.1f %12.0f %8d", name, took.Seconds(), float64(*entities)/took.Seconds(), peak/1e6))
	if t.Log(b.results[len(b.results)-1]); peak > memoryLimitBytes {
		t.Errorf("%s was seen to use %d bytes; the limit is %d", name, peak, memoryLimitBytes)
	}
}

func (b *bench) shell(t *testing.T) harness.Shell {
	return b.node.Shell(t).With("TRESTLE_CLUSTER_SECRET="+b.secret, "TRESTLE_JOIN="+b.node.Address(0))
}
