// Package frameworks makes the requests that frameworks built on Azure tables rely on, through Azure's Go SDK.
// The frameworks themselves need .NET, and are not run.
package frameworks

import (
	"testing"

	"trestle/client"
	"trestle/test/driver"
	"trestle/test/harness"
	"trestle/test/must"
)

func TestMain(m *testing.M) { harness.Main(m) }

func TestFrameworks(t *testing.T) {
	// With one range, where a page stops depends on the query alone.
	dev := harness.StartDev(t, "--data", t.TempDir(), "--nodes", "3", "--ranges", "1")
	dev.WaitForLog("Trestle is ready")
	var nodes []driver.Driver
	for i := range 3 {
		nodes = append(nodes, driver.REST(t, dev.Node(i)))
	}
	for name, test := range map[string]func(*testing.T, table){
		"OrleansMembership": orleansMembership, "OrleansGrainState": orleansGrainState,
		"OrleansReminders": orleansReminders, "Streamstone": streamstone,
	} {
		t.Run(name, func(t *testing.T) {
			must.OK(t, nodes[0].CreateTable(t.Context(), name))
			test(t, table{t, name, nodes})
		})
	}
}

// table is a new table, with a client of each node.
type table struct {
	t     *testing.T
	name  string
	nodes []driver.Driver
}

func (tb table) write(ops ...driver.Op) client.ETag {
	tb.t.Helper()
	etag, err := tb.nodes[0].Write(tb.t.Context(), tb.name, ops...)
	must.OK(tb.t, err)
	return etag
}

func (tb table) page(q client.Query) client.Page {
	tb.t.Helper()
	page, err := tb.nodes[1].Query(tb.t.Context(), tb.name, q)
	must.OK(tb.t, err)
	return page
}

func (tb table) expectRefusal(code string, culprit int, ops ...driver.Op) {
	tb.t.Helper()
	if _, err := tb.nodes[2].Write(tb.t.Context(), tb.name, ops...); driver.Code(err) != code || driver.Culprit(err) != culprit {
		tb.t.Errorf("got %q at index %d, want %s at %d", driver.Code(err), driver.Culprit(err), code, culprit)
	}
}

func (tb table) expectPage(q client.Query, want ...client.Entity) {
	tb.t.Helper()
	if page := tb.page(q); driver.Diff(want, page.Entities) != "" || page.Next != "" {
		tb.t.Errorf("%q gave the token %q, and (-want +got):\n%.4000s", q.Filter, page.Next, driver.Diff(want, page.Entities))
	}
}

func entity(partitionKey, rowKey string, properties ...client.Property) client.Entity {
	return client.Entity{PartitionKey: partitionKey, RowKey: rowKey, Properties: properties}
}

func at(etag client.ETag, e client.Entity) client.Entity {
	e.ETag = etag
	return e
}

func insert(e client.Entity) driver.Op { return driver.Op{Kind: driver.Insert, Entity: e} }

// replace is guarded by the entity's ETag.
func replace(e client.Entity) driver.Op {
	return driver.Op{Kind: driver.Replace, Entity: e, IfMatch: e.ETag}
}
