package copying

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"trestle/client"
	"trestle/test/driver"
	"trestle/test/harness"
	"trestle/test/must"
)

// awkward has values and keys that are easily changed on the way. Each is in a batch, and alone in its partition.
func awkward() (entities []client.Entity) {
	values := []any{
		"", " ", "2020-01-01T00:00:00Z", "5", "NaN", "null", "\"\\\x00\r\n\t\u2028\u2029<&>%41", "é😀\uffff", "}\r\n--batch_\r\nHTTP/1.1 500 ",
		true, false, int32(0), int32(math.MinInt32), int32(math.MaxInt32),
		int64(5), int64(1<<53 + 1), int64(math.MinInt64), int64(math.MaxInt64),
		0.0, 5.0, -3e9, 0.1 + math.Nextafter(0.2, 1), 1e15, 1e21, 1e-7, math.MaxFloat64, math.SmallestNonzeroFloat64, math.NaN(), math.Inf(1), math.Inf(-1),
		time.Date(1601, 1, 1, 0, 0, 0, 0, time.UTC), time.Date(2024, 2, 29, 1, 2, 3, 100, time.UTC), time.Date(9999, 12, 31, 23, 59, 59, 999999900, time.UTC),
		client.GUID{}, client.GUID{0: 0xab, 15: 0xcd}, []byte{}, []byte{0, 0xfb, 0xff},
	}
	for i, value := range values {
		name := fmt.Sprintf("%02d", i)
		entities = append(entities, driver.Row("values", name, "V", value, "größe", value), driver.Row("value"+name, "r", "V", value))
	}
	keys := []string{"", " ", "'", "''", "a',RowKey='b')", "%", "%27", "%2F", "a+b c", "&=;$", `"{}"`, "é", "\u2028", "😀", "\uff5e"}
	for i, partitionKey := range keys {
		entities = append(entities, driver.Row(partitionKey+"alone", partitionKey))
		for _, rowKey := range keys {
			entities = append(entities, driver.Row(partitionKey, rowKey, "timestamp", int32(i), "ETag", rowKey))
		}
	}
	return entities
}

// large returns entities of one partition that each have count copies of a value.
func large(partitionKey string, entities, count int, value any) (all []client.Entity) {
	for i := range entities {
		e := driver.Row(partitionKey, fmt.Sprint(i))
		for p := range count {
			e.Set(fmt.Sprint("P", p), value)
		}
		all = append(all, e)
	}
	return all
}

var fullBinary = bytes.Repeat([]byte{0xfb}, 65_500)

// numbered returns entities of every type, from first on, in partitions of 100.
func numbered(first, count int) (entities []client.Entity) {
	for i := first; i < first+count; i++ {
		entities = append(entities, driver.Row(fmt.Sprintf("p%06d", i/100), fmt.Sprintf("r%02d", i%100),
			"Text", strings.Repeat(fmt.Sprint(i, " "), 8), "Flag", i%2 == 0, "Small", int32(i), "Big", int64(i)<<32, "Real", float64(i)/4,
			"When", time.Unix(int64(i), 100).UTC(), "Id", client.GUID{byte(i), byte(i >> 8)}, "Data", fmt.Append(nil, i)))
	}
	return entities
}

// put creates the table if need be.
func (n node) put(t testing.TB, table string, entities ...client.Entity) {
	t.Helper()
	if err := n.CreateTable(t.Context(), table); !errors.Is(err, client.ErrTableExists) {
		must.OK(t, err)
	}
	var batch []client.Operation
	for i, e := range entities {
		batch = append(batch, client.InsertOrReplace(e))
		const manyProperties = 10
		if i+1 == len(entities) || entities[i+1].PartitionKey != e.PartitionKey || len(batch) == client.MaxBatchOperations || len(e.Properties) >= manyProperties {
			must.OK(t, must.ErrorOf(n.Table(table).Batch(t.Context(), batch...)))
			batch = nil
		}
	}
}

func (n node) all(t testing.TB, table string) (entities []client.Entity) {
	t.Helper()
	for e, err := range n.Table(table).Query(t.Context(), client.Query{}) {
		must.OK(t, err)
		entities = append(entities, e)
	}
	return entities
}

// want compares keys, types and values, in any order.
func (n node) want(t *testing.T, table string, want []client.Entity) {
	t.Helper()
	flatten := func(entities []client.Entity) (lines []string) {
		for _, e := range entities {
			lines = append(lines, fmt.Sprintf("%q %q", e.PartitionKey, e.RowKey))
			for _, p := range e.Properties {
				value := p.Value
				if data, ok := value.([]byte); ok {
					value = string(data)
				}
				lines = append(lines, fmt.Sprintf("%q %q %s %T %v", e.PartitionKey, e.RowKey, p.Name, p.Value, value))
			}
		}
		slices.Sort(lines)
		return lines
	}
	if want, got := flatten(want), flatten(n.all(t, table)); !slices.Equal(want, got) {
		t.Errorf("table %s (-want +got):\n%.4000s", table, cmp.Diff(want, got))
	}
}

func (n node) wantTables(t *testing.T, want ...string) {
	t.Helper()
	page, err := n.ListTablesPage(t.Context(), client.TableQuery{})
	must.OK(t, err)
	if !slices.Equal(page.Names, want) {
		t.Errorf("the tables are %q, want %q", page.Names, want)
	}
}

func policy(id, permission string) *aztables.SignedIdentifier {
	start := time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)
	return &aztables.SignedIdentifier{ID: &id, AccessPolicy: &aztables.AccessPolicy{Start: &start, Expiry: new(start.AddDate(1, 0, 0)), Permission: &permission}}
}

func setPolicies(t *testing.T, e harness.Endpoint, table string, policies ...*aztables.SignedIdentifier) {
	t.Helper()
	must.OK(t, must.ErrorOf(azureTable(t, e, table).SetAccessPolicy(t.Context(), &aztables.SetAccessPolicyOptions{TableACL: policies})))
}

func wantPolicies(t *testing.T, e harness.Endpoint, table string, want ...*aztables.SignedIdentifier) {
	t.Helper()
	got, err := azureTable(t, e, table).GetAccessPolicy(t.Context(), nil)
	must.OK(t, err)
	if diff := cmp.Diff(want, got.SignedIdentifiers, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("the policies of %s (-want +got):\n%s", table, diff)
	}
}
