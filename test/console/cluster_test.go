//go:build console

package console

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"trestle/client"
	"trestle/proto/wait"
	"trestle/test/harness"
	"trestle/test/must"
)

// serveSteps returns the variable by which a spec has things done to its cluster, one at a time.
func serveSteps(t *testing.T, steps map[string]func()) string {
	var turn sync.Mutex
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		turn.Lock()
		defer turn.Unlock()
		steps[r.URL.Path[1:]]()
	}))
	t.Cleanup(server.Close)
	return "STEPS=" + server.URL
}

// keepWriting writes to one partition until the test ends. Each write gives up after two seconds.
func keepWriting(t *testing.T, table *client.Table, partitionKey string) {
	var writing sync.WaitGroup
	t.Cleanup(writing.Wait)
	writing.Go(func() {
		for wait.Pause(t.Context(), 50*time.Millisecond) {
			writing.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
				defer cancel()
				_, _ = table.InsertOrMerge(ctx, client.Entity{PartitionKey: partitionKey}) // It fails during an outage.
			})
		}
	})
}

func TestAnOutage(t *testing.T) {
	t.Parallel()
	const longName = "trestle-2.trestle-nodes.storage-production.svc.cluster.x"
	cluster := harness.NewCluster(t, harness.Options{Named: true})
	survivor, lost := cluster.AddNode(), []*harness.Node{cluster.AddNode(), cluster.AddNode()}
	lost[1].ServeFlags = []string{"--name", longName}
	for _, n := range cluster.Nodes {
		n.Start()
	}
	shell, routed := cluster.Shell().With("TRESTLE_ACCOUNT_KEY="+survivor.Key), survivor.Endpoint
	routed.Port = harness.Ports(t)
	var router *harness.Process
	steps := serveSteps(t, map[string]func(){
		"init": func() {
			shell.Run("init", "--account", survivor.Account)
			router = shell.Start("serve", "--router-only", "--name", "router", "--host", harness.Host, "--port", fmt.Sprint(routed.Port))
			router.Eventually("the router to be ready", routed.Ready)
			must.OK(t, harness.Client(t, routed).CreateTable(t.Context(), "Visits"))
			keepWriting(t, harness.Client(t, routed).Table("Visits"), "home")
		},
		"kill-the-rest": func() {
			router.Kill()
			for _, n := range lost {
				n.Kill()
			}
			keepWriting(t, harness.Client(t, survivor.Endpoint).Table("Visits"), "home")
		},
		"restart-alone": func() {
			survivor.StopCleanly()
			survivor.Start()
			survivor.WaitForLog("listening")
		},
		"start-the-rest": func() {
			for _, n := range lost {
				n.Start()
			}
		},
	})
	survivor.WaitForLog("not in a cluster yet")
	drive(t, "outage.spec.js", survivor.Admin("/"), steps, "TOKEN="+operatorToken(cluster), "LONG_NAME="+longName, "LOST_ADDRESS="+lost[1].Address(0))
}

func TestRanges(t *testing.T) {
	t.Parallel()
	hotKey := "tenant:" + strings.Repeat("0123456789", 15) + ":end"
	cluster := harness.StartCluster(t, harness.Options{
		Nodes: 1, Named: true, ServeFlags: []string{"--split-size", "64KiB"}, InitFlags: []string{"--replicas", "1", "--ranges", "60"},
	})
	node := cluster.Nodes[0]
	c := harness.Client(t, node.Endpoint)
	// With so many partitions, the hot one shares its range.
	must.OK(t, c.CreateTable(t.Context(), "Visits"))
	for i := range 200 {
		must.Get(c.Table("Visits").InsertOrMerge(t.Context(), client.Entity{PartitionKey: fmt.Sprint(i)}))
	}
	keepWriting(t, c.Table("Visits"), hotKey)
	steps := serveSteps(t, map[string]func(){"grow": func() {
		var batch []client.Operation
		for i := range 10 {
			e := client.Entity{PartitionKey: hotKey, RowKey: fmt.Sprint(i)}
			e.Set("Note", strings.Repeat("x", 20<<10))
			batch = append(batch, client.Insert(e))
		}
		must.Get(c.Table("Visits").Batch(t.Context(), batch...))
	}})
	drive(t, "ranges.spec.js", node.Admin("/"), steps, "TOKEN="+operatorToken(cluster), "HOT_KEY="+hotKey)
}
