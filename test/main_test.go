// Package test drives real trestle processes with real SDKs.
package test

import (
	"testing"

	"trestle/client"
	"trestle/test/driver"
	"trestle/test/harness"
	"trestle/test/must"
)

func TestMain(m *testing.M) { harness.Main(m) }

func expectCode(t *testing.T, what string, err error, want string) {
	t.Helper()
	if got := driver.Code(err); got != want {
		t.Errorf("%s: got %q, want %q (%.500v)", what, got, want, err)
	}
}

// expectTable checks all that a table holds.
func expectTable(t *testing.T, d driver.Driver, table string, want ...client.Entity) {
	t.Helper()
	got, err := driver.All(t.Context(), d, table, client.Query{})
	must.OK(t, err)
	if diff := driver.Diff(want, got); diff != "" {
		t.Fatalf("the table %s by %v (-want +got):\n%.4000s", table, d, diff)
	}
}

// row makes an entity from its keys, and then names and values in turn.
func row(partitionKey, rowKey string, properties ...any) client.Entity {
	e := client.Entity{PartitionKey: partitionKey, RowKey: rowKey}
	for i := 0; i < len(properties); i += 2 {
		e.Set(properties[i].(string), properties[i+1])
	}
	return e
}

func inserts(entities ...client.Entity) []driver.Op {
	ops := make([]driver.Op, len(entities))
	for i, e := range entities {
		ops[i] = driver.Op{Kind: driver.Insert, Entity: e}
	}
	return ops
}

// store inserts entities in one write, and returns them with their ETag.
func store(t *testing.T, d driver.Driver, table string, entities ...client.Entity) []client.Entity {
	t.Helper()
	etag, err := d.Write(t.Context(), table, inserts(entities...)...)
	must.OK(t, err)
	stored := make([]client.Entity, len(entities))
	for i, e := range entities {
		e.ETag = etag
		stored[i] = e
	}
	return stored
}
