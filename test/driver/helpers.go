package driver

import (
	"fmt"
	"testing"

	"trestle/client"
	"trestle/test/must"
)

// Row makes an entity from its keys, and then names and values in turn.
func Row(partitionKey, rowKey string, properties ...any) client.Entity {
	e := client.Entity{PartitionKey: partitionKey, RowKey: rowKey}
	for i := 0; i < len(properties); i += 2 {
		e.Set(properties[i].(string), properties[i+1])
	}
	return e
}

// Inserts returns an insert of each entity.
func Inserts(entities ...client.Entity) []Op {
	ops := make([]Op, len(entities))
	for i, e := range entities {
		ops[i] = Op{Kind: Insert, Entity: e}
	}
	return ops
}

// Store inserts entities in one write, and returns them with their ETag.
func Store(t testing.TB, d Driver, table string, entities ...client.Entity) []client.Entity {
	t.Helper()
	etag, err := d.Write(t.Context(), table, Inserts(entities...)...)
	must.OK(t, err)
	stored := make([]client.Entity, len(entities))
	for i, e := range entities {
		e.ETag = etag
		stored[i] = e
	}
	return stored
}

// WantCode checks the [Code] of an error.
func WantCode(t testing.TB, what string, err error, want string) {
	t.Helper()
	if got := Code(err); got != want {
		t.Errorf("%s: got %q, want %q (%.500v)", what, got, want, err)
	}
}

// WantTable checks all that a table holds.
func WantTable(t testing.TB, d Driver, table string, want ...client.Entity) {
	t.Helper()
	got, err := All(t.Context(), d, table, client.Query{})
	must.OK(t, err)
	if diff := Diff(want, got); diff != "" {
		t.Fatalf("the table %s by %v (-want +got):\n%.4000s", table, d, diff)
	}
}

// Numbered returns a partition whose RowKeys count up.
func Numbered(partitionKey string, count int) []client.Entity {
	entities := make([]client.Entity, count)
	for i := range entities {
		entities[i] = Row(partitionKey, fmt.Sprintf("%03d", i), "N", int32(i))
	}
	return entities
}
