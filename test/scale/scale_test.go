//go:build scale && linux

// Package scale_test takes a large table through each command that moves data, and measures them.
package scale_test

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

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
	env     []string
	client  *client.Client
	results []string
}

func TestALargeTableSurvivesEachWayOfMovingIt(t *testing.T) {
	cluster := harness.StartCluster(t, harness.Options{Nodes: 1, InitFlags: []string{"--replicas", "1"}})
	b := &bench{node: cluster.Nodes[0]}
	b.env = append(cluster.Env(), "TRESTLE_JOIN="+b.node.Address(0), "TRESTLE_CONNECTION_STRING="+b.node.ConnectionString())
	b.client = connect(t, b.node.ConnectionString())
	fill(t, b.client)
	versions := wantGenerated(t, b.client.Table(table), sameOrder)

	for _, format := range []string{"jsonl", "csv"} {
		t.Run(format, func(t *testing.T) {
			path, imported := filepath.Join(t.TempDir(), "table."+format), "From"+format
			b.measure(t, "export, "+format, "export", table, path)
			b.measure(t, "import, "+format, "import", imported, path)
			wantGenerated(t, b.client.Table(imported), format != "csv")
			must.OK(t, b.client.DeleteTable(t.Context(), imported))
		})
	}
	t.Run("copy", func(t *testing.T) {
		created, err := harness.Command(t, b.env, "account", "create", "target").Output()
		must.OK(t, err)
		target := strings.TrimSpace(string(created))
		targetClient := connect(t, target)
		must.OK(t, targetClient.CreateTableWith(t.Context(), table, everyType))
		b.measure(t, "copy --verify", "copy", "--from", b.node.ConnectionString(), "--to", target, "--table", table, "--verify", "--checkpoints", t.TempDir())
		wantGenerated(t, targetClient.Table(table), sameOrder)
		must.OK(t, harness.Command(t, b.env, "account", "delete", "target", "--yes").Run())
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

func connect(t *testing.T, connectionString string) *client.Client {
	t.Helper()
	c, err := client.New(connectionString)
	must.OK(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

var peakResident = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// measure runs a command to its end. It polls for the peak of its memory, since what wait4 reports counts the parent's too.
func (b *bench) measure(t *testing.T, name string, args ...string) {
	t.Helper()
	var output bytes.Buffer
	cmd := harness.Command(t, b.env, args...)
	cmd.Stdout, cmd.Stderr = &output, &output
	started := time.Now()
	must.OK(t, cmd.Start())
	ended := make(chan error)
	go func() { ended <- cmd.Wait() }()
	peak := 0
	for ticks := time.Tick(10 * time.Millisecond); ; {
		select {
		case <-ticks:
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid)) // It may have just ended.
			if match := peakResident.FindSubmatch(status); match != nil {
				kibibytes, err := strconv.Atoi(string(match[1]))
				must.OK(t, err)
				peak = max(peak, kibibytes<<10)
			}
		case err := <-ended:
			seconds := time.Since(started).Seconds()
			if err != nil {
				t.Fatalf("%s: %v\n%s", name, err, &output)
			}
			b.results = append(b.results, fmt.Sprintf("%-22s %10.1f %12.0f %8d", name, seconds, float64(*entities)/seconds, peak/1e6))
			if t.Log(b.results[len(b.results)-1]); peak == 0 || peak > memoryLimitBytes {
				t.Errorf("%s was seen to use %d bytes; the limit is %d", name, peak, memoryLimitBytes)
			}
			return
		}
	}
}
