//go:build faults

package limits

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"trestle/client"
	"trestle/test/driver"
	"trestle/test/harness"
	"trestle/test/must"
)

const budgetMiB = 256

// heavyTables has a table for each way in which an answer can be large.
func heavyTables(t *testing.T, sdk *client.Client) {
	fill := func(name string, count, perBatch int, entity func(i int) client.Entity) {
		must.OK(t, sdk.CreateTable(t.Context(), name))
		for first := 0; first < count; first += perBatch {
			var batch []client.Operation
			for i := first; i < first+perBatch; i++ {
				batch = append(batch, client.Insert(entity(i)))
			}
			_, err := sdk.Table(name).Batch(t.Context(), batch...)
			must.OK(t, err)
		}
	}
	fill("pages", 1000, 100, func(i int) client.Entity { return withBlobs(driver.Row("p", fmt.Sprint(i)), 1, 17_000) })
	fill("large", 48, 1, func(i int) client.Entity { return withBlobs(driver.Row(fmt.Sprint(i), "r"), 15, 64<<10) })
	fill("wide", 1000, 100, func(i int) client.Entity { return withFlags(driver.Row("p", fmt.Sprint(i))) })
	fill("escaped", 8, 1, func(i int) client.Entity {
		e := driver.Row("p", fmt.Sprint(i))
		for i := range 15 {
			e.Set(fmt.Sprint("S", i), strings.Repeat("\x01", 32<<10))
		}
		return e
	})
	must.OK(t, sdk.CreateTable(t.Context(), "written"))
}

func withBlobs(e client.Entity, count, size int) client.Entity {
	for i := range count {
		blob := make([]byte, size)
		rand.Read(blob)
		e.Set(fmt.Sprint("Blob", i), blob)
	}
	return e
}

func withFlags(e client.Entity) client.Entity {
	for i := range 250 {
		e.Set(fmt.Sprintf("F%x", i), true)
	}
	return e
}

// heavyLoad is a burst of callers that each make one call.
type heavyLoad struct {
	name    string
	callers int
	call    func(ctx context.Context, caller int) error
}

func heavyLoads(t *testing.T, node *harness.Node) []heavyLoad {
	sdk, drivers := harness.Client(t, node.Endpoint), driver.Both(t, node.Endpoint)
	signed := readingSAS(t, node)
	web := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	// fetch pauses before it reads the answer, so that many are under way at once.
	fetch := func(path string, query url.Values) func(context.Context, int) error {
		return func(ctx context.Context, _ int) error {
			request, _ := http.NewRequestWithContext(ctx, http.MethodGet, node.REST()+"/"+path+"?"+signed+"&"+query.Encode(), nil)
			request.Header.Set("Accept", "application/json;odata=fullmetadata")
			response, err := web.Do(request)
			if err != nil {
				return err
			}
			defer response.Body.Close()
			if response.StatusCode != http.StatusOK {
				return &client.Error{Code: response.Header.Get("X-Ms-Error-Code")}
			}
			time.Sleep(200 * time.Millisecond)
			_, err = io.Copy(io.Discard, response.Body)
			return err
		}
	}
	page := func(table, filter string) func(context.Context, int) error {
		return func(ctx context.Context, _ int) error {
			_, err := sdk.Table(table).QueryPage(ctx, client.Query{Filter: filter})
			return err
		}
	}
	write := func(entities ...client.Entity) func(context.Context, int) error {
		return func(ctx context.Context, caller int) error {
			batch := slices.Clone(entities)
			for i := range batch {
				batch[i].PartitionKey = fmt.Sprint(len(entities), "-", caller)
			}
			_, err := drivers[caller%2].Write(ctx, "written", driver.Inserts(batch...)...)
			return err
		}
	}
	var names, rowKeys []string
	var flagged []client.Entity
	for i := range 250 {
		names = append(names, fmt.Sprint(strings.Repeat("N", 250), i))
	}
	for i := range 1500 {
		rowKeys = append(rowKeys, fmt.Sprintf("RowKey eq '%d'", i))
	}
	for i := range 100 {
		flagged = append(flagged, withFlags(driver.Row("", fmt.Sprint(i))))
	}
	squared := "PartitionKey eq '" + strings.Repeat("p", 32<<10) + "' and (" + strings.Join(rowKeys, " or ") + ")"
	return []heavyLoad{
		{"gRPC pages", 120, page("pages", "PartitionKey eq 'p'")},
		{"REST pages", 120, fetch("pages()", nil)},
		{"pages of many properties", 60, page("wide", "")},
		{"pages across ranges", 60, page("large", "")},
		{"a long $select", 40, fetch("wide()", url.Values{"$select": {strings.Join(names, ",")}})},
		{"text that JSON escapes", 200, fetch("escaped(PartitionKey='p',RowKey='0')", nil)},
		{"large entities", 1500, func(ctx context.Context, caller int) error {
			_, err := sdk.Table("large").Get(ctx, fmt.Sprint(caller%48), "r")
			return err
		}},
		{"a long filter over gRPC", 64, page("pages", squared)},
		{"a long filter over REST", 64, fetch("pages()", url.Values{"$filter": {squared}})},
		{"large batches", 60, write(withBlobs(driver.Row("", "a"), 15, 64<<10), withBlobs(driver.Row("", "b"), 15, 64<<10))},
		{"batches of many properties", 60, write(flagged...)},
	}
}

// Through the first of three nodes, most calls are forwarded. Through all, each leader has two routers calling it too.
func TestANodeKeepsWithinItsMemory(t *testing.T) {
	cluster := harness.StartCluster(t, harness.Options{
		ServeFlags: []string{"--memory", fmt.Sprint(budgetMiB, "MiB")}, InitFlags: []string{"--ranges", "16"},
	})
	heavyTables(t, harness.Client(t, cluster.Nodes[0].Endpoint))
	loads := [][]heavyLoad{heavyLoads(t, cluster.Nodes[0]), heavyLoads(t, cluster.Nodes[1])}
	for i, load := range loads[0] {
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
		var calling sync.WaitGroup
		var served atomic.Int64
		began := time.Now()
		for caller := range load.callers {
			calling.Go(func() {
				switch err := loads[caller/2%2][i].call(ctx, caller); driver.Code(err) {
				case "":
					served.Add(1)
				case "ServerBusy", "OperationTimedOut":
				default:
					t.Errorf("%s: %.200v", load.name, err)
				}
			})
		}
		calling.Wait()
		cancel()
		peak := 0
		for _, node := range cluster.Nodes {
			peak = max(peak, node.PeakMemory()>>20)
		}
		t.Logf("%s: %d of %d served in %v; the peak so far is %d MiB", load.name, served.Load(), load.callers, time.Since(began).Round(time.Second), peak)
		if served.Load() == 0 || peak > budgetMiB {
			t.Fatalf("%s: want some served within %d MiB", load.name, budgetMiB)
		}
	}
}
