package client_test

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"trestle/client"
	"trestle/test/harness"
	"trestle/test/must"
)

var tablesMade atomic.Int32

// emptyTable returns a table of the test's own, on the real node.
func emptyTable(t testing.TB) *client.Table {
	t.Helper()
	return tableWith(t, client.TableOptions{})
}

var extendedTypes = client.TableOptions{ExtendedTypes: true}

func tableWith(t testing.TB, options client.TableOptions) *client.Table {
	t.Helper()
	c := harness.Connect(t, connectionString())
	name := fmt.Sprint("test", tablesMade.Add(1))
	must.OK(t, c.CreateTableWith(t.Context(), name, options))
	return c.Table(name)
}

func expectFailure(t *testing.T, err, kind error, mentions string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), mentions) {
		t.Errorf("error = %v, want %q with a mention of %q", err, kind, mentions)
	}
}

// entityWith takes names and values in turn.
func entityWith(partitionKey, rowKey string, properties ...any) client.Entity {
	e := client.Entity{PartitionKey: partitionKey, RowKey: rowKey}
	for i := 0; i < len(properties); i += 2 {
		e.Set(properties[i].(string), properties[i+1])
	}
	return e
}

func fill(t testing.TB, table *client.Table, entities ...client.Entity) {
	t.Helper()
	w := client.NewBulkWriter(t.Context(), table, client.BulkOptions[int]{})
	for i, e := range entities {
		must.OK(t, w.Add(client.Insert(e), i))
	}
	must.OK(t, w.Flush())
}

func keyOf(e client.Entity) string { return e.PartitionKey + "/" + e.RowKey }

func queryAll(t *testing.T, table *client.Table, q client.Query) (found []client.Entity) {
	t.Helper()
	for e, err := range table.Query(t.Context(), q) {
		must.OK(t, err)
		found = append(found, e)
	}
	return found
}
