package monitoring

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"trestle/client"
	"trestle/test/driver"
	"trestle/test/harness"
	"trestle/test/must"
)

func insert(rowKey string, properties ...client.Property) driver.Op {
	return driver.Op{Kind: driver.Insert, Entity: client.Entity{PartitionKey: "private-partition", RowKey: rowKey, Properties: properties}}
}

// fill makes a table of ten rows, one of which matches the filter that it returns.
func fill(t *testing.T, d driver.Driver, table string) (filter string) {
	t.Helper()
	must.OK(t, d.CreateTable(t.Context(), table))
	var ops []driver.Op
	for i := range 10 {
		ops = append(ops, insert(fmt.Sprint("private-row-", i), client.Property{Name: "Name", Value: fmt.Sprint("private-value-", i)}))
	}
	must.OK(t, must.ErrorOf(d.Write(t.Context(), table, ops...)))
	return "Name eq 'private-value-3'"
}

func TestRequestsAreCountedByProtocolOperationAndStatus(t *testing.T) {
	t.Parallel()
	_, node := startNode(t)
	ctx, stranger := t.Context(), node.Endpoint
	stranger.Key = harness.NewKey()
	want := map[string]float64{"rest other denied": 1, "grpc get denied": 1, "rest settings ok": 1}
	for i, protocol := range []string{"rest", "grpc"} {
		d := driver.Both(t, node.Endpoint)[i]
		filter := fill(t, d, "things")
		must.OK(t, must.ErrorOf(d.Write(ctx, "things", insert("one"))))
		_, _ = d.Write(ctx, "things", insert("one"))
		_, _ = d.Write(ctx, "things", insert("two"), insert("one"))
		must.OK(t, must.ErrorOf(d.Get(ctx, "things", "private-partition", "one")))
		_, _ = d.Get(ctx, "things", "private-partition", "two")
		must.OK(t, must.ErrorOf(d.Query(ctx, "things", client.Query{Filter: filter})))
		_, _ = d.Query(ctx, "things", client.Query{Filter: "Name is"})
		must.OK(t, must.ErrorOf(d.ListTables(ctx, client.TableQuery{})))
		must.OK(t, d.DeleteTable(ctx, "things"))
		_, _ = driver.Both(t, stranger)[i].Get(ctx, "things", "p", "r")
		for _, kind := range []string{
			"create_table ok", "batch ok", "write ok", "write conflict", "batch conflict", "get ok", "get not_found",
			"query ok", "query invalid", "list_tables ok", "delete_table ok",
		} {
			want[protocol+" "+kind] = 1
		}
	}
	must.OK(t, must.ErrorOf(driver.Azure(t, node.Endpoint).GetProperties(ctx, nil)))

	metrics := scrape(t, node)
	for _, name := range []string{"trestle_requests_total", "trestle_request_duration_seconds_count"} {
		got := make(map[string]float64)
		for _, sample := range metrics.matching(name) {
			if m := sample.Metric; sample.Value > 0 {
				got[fmt.Sprintf("%s %s %s", m["protocol"], m["operation"], m["status"])] = float64(sample.Value)
			}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
	if scanned, returned := metrics.sum("trestle_rows_scanned_total"), metrics.sum("trestle_rows_returned_total"); scanned != 22 || returned != 2 {
		t.Errorf("%v rows were scanned and %v returned, want 22 and 2", scanned, returned)
	}
	for _, name := range []string{"trestle_request_duration_seconds_sum", "trestle_fsync_duration_seconds_sum", "trestle_store_bytes", "trestle_disk_free_bytes"} {
		if metrics.sum(name) <= 0 {
			t.Errorf("%s is %v", name, metrics.sum(name))
		}
	}
}

func TestNoClientCanAddSeries(t *testing.T) {
	t.Parallel()
	_, node := startNode(t)
	series := func(round int) map[string]bool {
		word := fmt.Sprint("chosen", round)
		stranger := node.Endpoint
		stranger.Account = word
		for i, d := range driver.Both(t, node.Endpoint) {
			table := fmt.Sprint(word, "x", i)
			must.OK(t, must.ErrorOf(d.Query(t.Context(), table, client.Query{Filter: fill(t, d, table) + " or " + word + " eq 1"})))
			_, _ = d.Get(t.Context(), table, word, word)
			_, _ = driver.Both(t, stranger)[i].Get(t.Context(), table, word, word)
		}
		request, err := http.NewRequest(strings.ToUpper(word), node.REST()+"/"+word+"?comp="+word, nil)
		must.OK(t, err)
		response, err := http.DefaultClient.Do(request)
		must.OK(t, err)
		must.OK(t, response.Body.Close())

		awaitAbove(t, "trestle_cluster_ranges", 0, node)
		found := make(map[string]bool)
		for _, sample := range scrape(t, node) {
			found[sample.Metric.String()] = true
		}
		return found
	}
	if diff := cmp.Diff(series(1), series(2)); diff != "" {
		t.Errorf("other names gave other series:\n%s", diff)
	}
}

func TestAnAccountsOwnLimitIsNoFailureOfTheServer(t *testing.T) {
	t.Parallel()
	cluster, node := startNode(t)
	cluster.Shell().Run("account", "limit", node.Account, "1")
	for _, d := range driver.Both(t, node.Endpoint) {
		must.Eventually(t, "a refusal", func() error {
			if _, err := d.ListTables(t.Context(), client.TableQuery{}); driver.Code(err) != "ServerBusy" {
				return fmt.Errorf("got %q", driver.Code(err))
			}
			return nil
		})
	}
	if metrics := scrape(t, node); metrics.sum("trestle_requests_total status=throttled") != 2 || strings.Contains(node.Log(), "not served") {
		t.Errorf("got %v", metrics.matching("trestle_requests_total operation=list_tables"))
	}
}

func TestAClientThatLeavesIsNoFailureOfTheServer(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, harness.Options{Nodes: 2, InitFlags: []string{"--replicas", "2"}})
	node := cluster.Nodes[0]
	fill(t, driver.GRPC(t, node.Endpoint), "things")
	cluster.Nodes[1].Kill()
	for i, d := range driver.Both(t, node.Endpoint) {
		must.Eventually(t, "the node to have a request that is given up", func() error {
			ctx, cancel := context.WithCancel(t.Context())
			defer time.AfterFunc(200*time.Millisecond, cancel).Stop()
			_, err := d.Get(ctx, "things", "p", "r")
			if scrape(t, node).sum("trestle_requests_total status=abandoned protocol="+[]string{"rest", "grpc"}[i]) == 0 {
				return fmt.Errorf("the last gave: %w", err)
			}
			return nil
		})
	}
	if strings.Contains(node.Log(), "not served") {
		t.Error("the node took the blame")
	}
}

func TestTheCertificatesExpiryFollowsItsReplacement(t *testing.T) {
	t.Parallel()
	const metric = "trestle_tls_certificate_expiry_timestamp_seconds"
	dir := t.TempDir()
	_, node := startNode(t, writeCertificate(t, dir, time.Unix(2e9, 0))...)
	await(t, metric, 2e9, node)
	writeCertificate(t, dir, time.Unix(3e9, 0))
	await(t, metric, 3e9, node)
}
