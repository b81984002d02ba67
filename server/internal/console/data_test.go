package console_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"trestle/client"
	"trestle/server"
	"trestle/test/harness"
	"trestle/test/must"
)

type property struct {
	Name  string `json:"name"`
	Type  string `json:"type"`
	Value string `json:"value"`
}

type stored struct {
	ETag       string
	Properties []property
}

func startWithTable(t *testing.T, cfg server.Config) browser {
	b := start(t, cfg).signIn(firstKey)
	b.do("/create-table", object{"table": "Orders", "extendedTypes": true})
	return b
}

func order(pairs ...any) object {
	args := object{"table": "Orders", "partitionKey": "<b>", "rowKey": ""}
	for pair := range slices.Chunk(pairs, 2) {
		args[pair[0].(string)] = pair[1]
	}
	return args
}

func TestAnEditKeepsEveryOtherValueExactly(t *testing.T) {
	b := startWithTable(t, server.Config{})
	kept := []property{
		{"A", "String", "=1+1\r\n\x00 "}, {"B", "String", ""}, {"C", "Boolean", "true"}, {"D", "Int32", "-2147483648"},
		{"E", "Int64", "9223372036854775807"}, {"F", "Double", "NaN"}, {"G", "Double", "0.30000000000000004"},
		{"H", "DateTime", "2030-05-17T09:30:00.1234567Z"}, {"I", "Guid", "c9da6455-213d-42c9-9a79-3e9149a57833"}, {"J", "Binary", "AP8="},
		{"K", "Single", "0.1"}, {"L", "Decimal", "12345678901234567890.123456789012345600"}, {"M", "DateTimeOffset", "2030-05-17T09:30:00+05:45"},
	}
	b.do("/insert", order("add", append([]property{{"Gone", "Int32", "1"}, {"Z", "Int32", "1"}}, kept...)))
	etag := decode[stored](b, "/get", order()).ETag
	changed := property{"Z", "String", "one"}
	b.expect(http.StatusBadRequest, "/edit", order("etag", etag, "add", []property{changed}))
	b.expect(http.StatusBadRequest, "/edit", order("etag", etag, "add", []property{{"Y", "Int32", "2147483648"}}))
	b.do("/edit", order("etag", etag, "remove", []string{"Gone", "Z"}, "add", []property{changed}))

	for _, name := range []string{"/edit", "/delete"} {
		b.expect(http.StatusPreconditionFailed, name, order("etag", etag))
		b.expect(http.StatusBadRequest, name, order("etag", "*"))
		b.expect(http.StatusBadRequest, name, order())
	}
	if got, want := decode[stored](b, "/get", order()).Properties, slices.Concat(kept, []property{changed}); !slices.Equal(got, want) {
		t.Errorf("the entity has\n%q, want\n%q", got, want)
	}
}

func TestAnExportHasEveryPageAndNoFormula(t *testing.T) {
	b := startWithTable(t, server.Config{})
	fill(b, "Orders", 12, "=1+1")
	csv := b.do("/export", object{"table": "Orders", "format": "csv", "filter": "PartitionKey ne '0'"})
	if lines, guarded := strings.Count(csv, "\n"), strings.Count(csv, ",'=1+1,String\n"); lines != 1101 || guarded != 1100 {
		t.Errorf("the file has %d lines, of which %d are guarded: %.200s", lines, guarded, csv)
	}
	b.expect(http.StatusBadRequest, "/export", object{"table": "Orders", "format": "csv", "filter": "Note eq"})
}

// fill writes 100 entities to each of some partitions.
func fill(b browser, name string, partitions int, note string) {
	table := harness.Client(b.t, b.node).Table(name)
	for partition := range partitions {
		var batch []client.Operation
		for row := range 100 {
			batch = append(batch, client.InsertOrReplace(client.Entity{
				PartitionKey: fmt.Sprint(partition), RowKey: fmt.Sprintf("%03d", row), Properties: []client.Property{{Name: "Note", Value: note}},
			}))
		}
		_, err := table.Batch(b.t.Context(), batch...)
		must.OK(b.t, err)
	}
}

func TestASASAllowsWhatWasAskedAndNoMore(t *testing.T) {
	b := startWithTable(t, server.Config{})
	fill(b, "Orders", 2, "")
	made := decode[struct{ ConnectionString string }](b, "/sas", object{"table": "Orders", "permissions": "r", "hours": 1, "partitionKey": "1"})
	c, err := client.New(made.ConnectionString)
	must.OK(t, err)
	defer c.Close()
	page, err := c.Table("Orders").QueryPage(t.Context(), client.Query{})
	if err != nil || len(page.Entities) != 100 {
		t.Errorf("the SAS read %d entities of one partition's 100: %v", len(page.Entities), err)
	}
	if err := c.Table("Orders").Delete(t.Context(), "1", "000", client.AnyETag); err == nil {
		t.Error("the SAS could delete")
	}
}

func TestALengthOfTimeCannotOverflow(t *testing.T) {
	b := startWithTable(t, server.Config{})
	for _, seconds := range []float64{-1, 0.5, 18446744075, 1e300} {
		for _, name := range []string{"/set-expiry", "/count-expiring", "/set-history"} {
			b.expect(http.StatusBadRequest, name, object{"table": "Orders", "seconds": seconds})
		}
	}
}

func TestATableIsMadeWithItsSlots(t *testing.T) {
	b := startWithTable(t, server.Config{})
	for _, bad := range []int{-16, 48, 512} {
		must.Contain(t, b.expect(http.StatusBadRequest, "/create-table", object{"table": "Wide", "slots": bad}), "power of two")
	}
	b.do("/create-table", object{"table": "Wide", "slots": 256})
	fill(b, "Wide", 60, strings.Repeat("x", 100))
	tables := decode[[]struct{ Slots, Bytes int }](b, "/tables", object{})
	if plain, wide := tables[0], tables[1]; plain.Slots != 16 || wide.Slots != 256 || wide.Bytes < 600_000 || wide.Bytes > 900_000 {
		t.Errorf("got %+v", tables)
	}
}

func TestSizesAreOfEachTablesOwnRows(t *testing.T) {
	b := startWithTable(t, server.Config{})
	b.do("/create-table", object{"table": "Empty"})
	b.do("/create-table", object{"table": "Small"})
	fill(b, "Orders", 3, strings.Repeat("x", 10_000))
	fill(b, "Small", 1, strings.Repeat("x", 1000))
	tables := decode[[]struct{ Bytes int }](b, "/tables", object{})
	for i, want := range [][2]int{{0, 0}, {3_000_000, 3_030_000}, {100_000, 110_000}} {
		if got := tables[i].Bytes; got < want[0] || got > want[1] {
			t.Errorf("table %d has %d bytes, want from %d to %d", i, got, want[0], want[1])
		}
	}
}
