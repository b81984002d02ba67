//go:build console

// Package console drives the console in Chromium, against real nodes. Run it with "make test-console".
package console

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"trestle/client"
	"trestle/partition/rounds"
	"trestle/server"
	"trestle/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestInABrowser(t *testing.T) {
	chromium, err := exec.LookPath("chromium")
	check(t, err)
	dev := harness.StartDev(t, "--nodes", "3", "--data", t.TempDir())
	address := dev.WaitForLog(`Its console is at (\S+)`)[1]
	c := harness.Client(t, dev.Endpoint)
	fillOrders(t, c)
	ctx, cancel := context.WithCancel(t.Context())
	var loading sync.WaitGroup
	defer loading.Wait()
	defer cancel()
	check(t, c.CreateTable(ctx, "Visits"))
	loading.Go(func() { keepBusy(ctx, c.Table("Visits")) })

	served := harness.StartCluster(t, harness.Options{Nodes: 1, InitFlags: []string{"--replicas", "1"}})
	token, err := harness.Command(t, served.Env(), "cluster", "token", "--valid-for", "10m").Output()
	check(t, err)
	node := served.Nodes[0]

	playwright := exec.CommandContext(ctx, "node", filepath.Join("..", "node_modules", "@playwright", "test", "cli.js"), "test")
	playwright.Stdout, playwright.Stderr = os.Stdout, os.Stderr
	playwright.Env = append(os.Environ(),
		"CHROMIUM="+chromium, "OUTPUT="+t.TempDir(), "DEV_CONSOLE="+address, "DEV_CONNECTION="+dev.ConnectionString(),
		"VICTIM_PID="+dev.WaitForLog(`node 2: pid (\d+)`)[1], "VICTIM="+dev.Node(1).Address(0),
		"SERVED_CONSOLE=http://"+node.Address(server.AdminPortOffset)+"/", "ACCOUNT="+node.Account, "KEY="+node.Key,
		"TOKEN="+strings.TrimSpace(string(token)))
	check(t, playwright.Run())
	if log := node.Log(); strings.Contains(log, node.Key) || strings.Contains(log, strings.TrimSpace(string(token))) {
		t.Error("the node's log has the key or the token")
	}
}

// fillOrders writes 250 entities of mixed shapes.
func fillOrders(t *testing.T, c *client.Client) {
	check(t, c.CreateTableWith(t.Context(), "Orders", client.TableOptions{ExtendedTypes: true}))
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
		check(t, err)
	}
}

// keepBusy gives the charts something to show, and one partition most of it.
func keepBusy(ctx context.Context, table *client.Table) {
	for i := 0; rounds.Pause(ctx, 40*time.Millisecond); i++ {
		page := []string{"home", "pricing", "home", "search", "home"}[i%5]
		// Some of these fail while a node is killed.
		_, _ = table.InsertOrMerge(ctx, client.Entity{PartitionKey: page, RowKey: fmt.Sprint(i % 500)})
		for range 2 {
			_, _ = table.QueryPage(ctx, client.Query{Filter: "PartitionKey eq '" + page + "'", PageSize: 5})
		}
	}
}
