//go:build console

package console

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"trestle/client"
	"trestle/test/harness"
	"trestle/test/must"
)

func TestWorkloadAndProtection(t *testing.T) {
	const victimName = "trestle-2.trestle.storage-production-europe-west.svc.cluster"
	longTable := "Ledger" + strings.Repeat("OfAVeryLongName", 3)
	cluster := harness.NewCluster(t, harness.Options{})
	for _, name := range []string{"n0", "n1", victimName} {
		cluster.AddNode().ServeFlags = []string{"--name", name, "--scrub-every", "2s"}
	}
	for _, n := range cluster.Nodes {
		n.Start()
	}
	first, victim, shell := cluster.Nodes[0], cluster.Nodes[2], cluster.Shell()
	shell.With("TRESTLE_ACCOUNT_KEY="+first.Key).Run("init", "--account", first.Account, "--ranges", "1")
	cluster.WaitReady()

	c := harness.Client(t, first.Endpoint)
	fill(t, c, "Orders", 140, "ok")
	fill(t, c, longTable, 1, "ok")
	saveConsumer(t, c.Table("Orders"), "billing", 24*time.Hour)
	saveConsumer(t, c.Table(longTable), "search-"+strings.Repeat("indexer", 8), time.Second)
	for i, n := range cluster.Nodes {
		orders := harness.Client(t, n.Endpoint).Table("Orders")
		must.Get(orders.QueryPage(t.Context(), client.Query{Filter: fmt.Sprintf("Note eq 'secret-%d'", i)}))
	}
	must.Get(c.Table(longTable).QueryPage(t.Context(), client.Query{Filter: strings.Repeat("AVeryLongNameOfAProperty ne 'secret' and ", 40) + "Paid"}))
	must.Get(c.Table("Orders").Aggregate(t.Context(), client.Query{Filter: "Note ge 'a'"}))
	for range 2 {
		if _, err := c.Table(longTable).QueryPage(t.Context(), client.Query{OrderBy: "Total desc"}); err == nil {
			t.Fatal("an order with no index was served")
		}
	}

	west := harness.StartCluster(t, harness.Options{Nodes: 1, InitFlags: []string{"--replicas", "1", "--ranges", "1"}})
	west.Shell().Run("account", "delete", first.Account, "--yes")
	west.Shell().Run("standby", "follow", "--link-file", must.TempFile(t, shell.Run("standby", "link")))
	shell.Start("backup", t.TempDir(), "--follow")

	drive(t, "insight.spec.js", first.Admin("/"), "TOKEN="+operatorToken(cluster), "LONG_TABLE="+longTable,
		"VICTIM="+victimName, fmt.Sprint("VICTIM_PID=", victim.Pid()),
		"TRESTLE="+harness.Binary(t), "CONNECTION="+first.ConnectionString())
}

// saveConsumer has a table keep its history for so long, and leaves a consumer at the end of its feed.
func saveConsumer(t *testing.T, table *client.Table, name string, history time.Duration) {
	must.OK(t, table.SetHistory(t.Context(), history))
	for page, err := range table.ChangePages(t.Context(), client.FeedQuery{Start: client.FromNow()}) {
		must.OK(t, err)
		must.OK(t, table.SaveConsumer(t.Context(), name, page.Cursor))
		return
	}
}
