//go:build console

// Package console drives the console in Chromium, against real nodes. Run it with "make test-console".
package console

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"trestle/client"
	"trestle/partition/storetest"
	"trestle/proto/wait"
	"trestle/test/harness"
	"trestle/test/must"
)

func TestMain(m *testing.M) { harness.Main(m) }

// drive runs the tests of one file against a console. Each of env is NAME=VALUE.
func drive(t *testing.T, spec, address string, env ...string) {
	chromium, err := exec.LookPath("chromium")
	must.OK(t, err)
	playwright := exec.CommandContext(t.Context(), "node", filepath.Join("..", "node_modules", "@playwright", "test", "cli.js"), "test", spec)
	playwright.Stdout, playwright.Stderr = os.Stdout, os.Stderr
	playwright.Env = slices.Concat(os.Environ(), env, []string{"CHROMIUM=" + chromium, "OUTPUT=" + t.TempDir(), "CONSOLE=" + address})
	must.OK(t, playwright.Run())
}

func startDev(t *testing.T) (dev *harness.Dev, address string) {
	dev = harness.StartDev(t, "--nodes", "3", "--keep-deleted", "1h", "--data", t.TempDir())
	return dev, dev.WaitForLog(`Its console is at (\S+)`)[1]
}

func operatorToken(cluster *harness.Cluster) string {
	return cluster.Shell().Run("cluster", "token", "--valid-for", "10m")
}

func TestData(t *testing.T) {
	const readings = 5050
	dev, address := startDev(t)
	c := harness.Client(t, dev.Endpoint)
	fillOrders(t, c)
	fill(t, c, "Readings", readings, "ok")
	drive(t, "data.spec.js", address, "CONNECTION="+dev.ConnectionString(), fmt.Sprint("READINGS=", readings))
}

func TestClicks(t *testing.T) {
	dev := harness.StartDev(t, "--in-memory")
	drive(t, "clicks.spec.js", dev.WaitForLog(`Its console is at (\S+)`)[1], "CONNECTION="+dev.ConnectionString())
}

func TestALostNode(t *testing.T) {
	dev, address := startDev(t)
	c := harness.Client(t, dev.Endpoint)
	must.OK(t, c.CreateTable(t.Context(), "Visits"))
	ctx, cancel := context.WithCancel(t.Context())
	var loading sync.WaitGroup
	defer loading.Wait()
	defer cancel()
	loading.Go(func() { keepBusy(ctx, c.Table("Visits")) })
	drive(t, "cluster.spec.js", address, fmt.Sprint("VICTIM_PID=", dev.Child(1).Pid), "VICTIM="+dev.Node(1).Address(0))
}

func TestALostQuorum(t *testing.T) {
	cluster := harness.StartCluster(t, harness.Options{Named: true})
	nodes := cluster.Nodes
	drive(t, "quorum.spec.js", nodes[0].Admin("/"),
		"TOKEN="+operatorToken(cluster), fmt.Sprintf("MAJORITY_PIDS=%d %d", nodes[1].Pid(), nodes[2].Pid()))
}

func TestAMove(t *testing.T) {
	cluster := harness.StartCluster(t, harness.Options{
		Nodes: 1, Named: true, ServeFlags: []string{"--snapshot-rate", "16KiB"}, InitFlags: []string{"--replicas", "1"},
	})
	from, to := cluster.Nodes[0], cluster.AddNode()
	// At that rate the move takes five minutes, which outlasts the test.
	fill(t, harness.Client(t, from.Endpoint), "Pages", 300, strings.Repeat("x", 16<<10))
	to.Start()
	to.Eventually("the drain to begin", func() error {
		return cluster.Shell().Try("cluster", "drain", from.Address(0), "--no-wait", "--join", from.Address(0)).Err()
	})
	drive(t, "move.spec.js", from.Admin("/"), "TOKEN="+operatorToken(cluster))
}

func TestReplicasThatDiffer(t *testing.T) {
	cluster := harness.StartCluster(t, harness.Options{Named: true, ServeFlags: []string{"--scrub-every", "1s"}, InitFlags: []string{"--ranges", "1"}})
	c, odd := harness.Client(t, cluster.Nodes[0].Endpoint), cluster.Nodes[2]
	fill(t, c, "Pages", 10, "ok")
	must.OK(t, c.Table("Pages").CreateIndex(t.Context(), "Note", nil))
	// Every replica then has the index.
	cluster.Shell().Run("cluster", "verify")
	odd.Stop()
	storetest.LoseIndexEntry(t, odd.Dir)
	odd.StartAndWait()
	drive(t, "differ.spec.js", cluster.Nodes[0].Admin("/"), "TOKEN="+operatorToken(cluster))
}

func TestSignIn(t *testing.T) {
	cluster := harness.StartCluster(t, harness.Options{Nodes: 1, InitFlags: []string{"--replicas", "1"}})
	node, token := cluster.Nodes[0], operatorToken(cluster)
	drive(t, "sign_in.spec.js", node.Admin("/"), "ACCOUNT="+node.Account, "KEY="+node.Key, "TOKEN="+token)

	var refusals []string
	for _, match := range regexp.MustCompile(`audit action=authenticate result=AuthenticationFailed address=\S+(.*)`).FindAllStringSubmatch(node.Log(), -1) {
		refusals = append(refusals, match[1])
	}
	if want := []string{" account=" + node.Account, ""}; !slices.Equal(refusals, want) {
		t.Errorf("the node logged the refusals %q, want %q", refusals, want)
	}
	if log := node.Log(); strings.Contains(log, node.Key) || strings.Contains(log, token) {
		t.Error("the node's log has the key or the token")
	}
}

// fill makes a table whose RowKeys count up from 00000, in partitions that no page lines up with.
func fill(t *testing.T, c *client.Client, table string, entities int, note string) {
	const perPartition = 70
	must.OK(t, c.CreateTable(t.Context(), table))
	for first := 0; first < entities; first += perPartition {
		var batch []client.Operation
		for i := first; i < min(first+perPartition, entities); i++ {
			e := client.Entity{PartitionKey: fmt.Sprintf("from-%05d", first), RowKey: fmt.Sprintf("%05d", i)}
			e.Set("Note", note)
			batch = append(batch, client.Insert(e))
		}
		_, err := c.Table(table).Batch(t.Context(), batch...)
		must.OK(t, err)
	}
}

// fillOrders writes 250 entities of mixed shapes.
func fillOrders(t *testing.T, c *client.Client) {
	must.OK(t, c.CreateTableWith(t.Context(), "Orders", client.TableOptions{ExtendedTypes: true}))
	for _, customer := range []string{"acme", "globex", "initech", "umbrella", "wayne"} {
		var batch []client.Operation
		for i := range 50 {
			e := client.Entity{PartitionKey: customer, RowKey: fmt.Sprintf("order-%03d", i)}
			e.Set("Status", []string{"shipped", "open", "paid"}[i%3])
			e.Set("Total", client.NewDecimal(int64(1250+i*7919%40000), 2))
			e.Set("Serial", int64(1<<53+1+i))
			e.Set("Ref", []any{int32(4100 + i), fmt.Sprint("PO-", 70+i)}[i%2])
			if i%4 < 2 {
				e.Set("Note", []string{"", "Leave at the door"}[i%4])
			}
			batch = append(batch, client.Insert(e))
		}
		_, err := c.Table("Orders").Batch(t.Context(), batch...)
		must.OK(t, err)
	}
}

// keepBusy gives the charts something to show, and one partition most of it.
func keepBusy(ctx context.Context, table *client.Table) {
	for i := 0; wait.Pause(ctx, 40*time.Millisecond); i++ {
		page := []string{"home", "pricing", "home", "search", "home"}[i%5]
		// Some of these fail while a node is killed.
		_, _ = table.InsertOrMerge(ctx, client.Entity{PartitionKey: page, RowKey: fmt.Sprint(i % 500)})
		for range 2 {
			_, _ = table.QueryPage(ctx, client.Query{Filter: "PartitionKey eq '" + page + "'", PageSize: 5})
		}
	}
}
