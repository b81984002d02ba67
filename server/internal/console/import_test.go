package console_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"trestle/server"
	"trestle/test/must"
)

// upload makes a call about the table Orders with a file, as the page does.
func (b browser) upload(want int, call string, args object, file string) string {
	b.t.Helper()
	args["table"] = "Orders"
	encoded := string(must.Get(json.Marshal(args)))
	address := "http://" + b.node.Address(server.AdminPortOffset) + "/api/accounts/shop/" + call
	req := must.Get(http.NewRequestWithContext(b.t.Context(), http.MethodPost, address, strings.NewReader(encoded+file)))
	req.Header = b.with("Arguments-Length", strconv.Itoa(len(encoded))).with("Content-Type", "application/octet-stream").header
	resp, err := b.client.Do(req)
	must.OK(b.t, err)
	defer resp.Body.Close()
	body := string(must.Get(io.ReadAll(resp.Body)))
	if resp.StatusCode != want {
		b.t.Fatalf("%s answered %d, want %d: %.300s", call, resp.StatusCode, want, body)
	}
	return body
}

func TestAPreviewWritesNothingAndBadRowsStopAnImport(t *testing.T) {
	b := startWithTable(t, server.Config{})
	const file = "Shop;Id;Unit price\na;1;1,5\na;2;2,5\na;1;3,5\n"
	args := object{"name": "prices.csv", "partition-key": "Shop", "row-key": "Id", "rename": []string{"Unit price=Price"}}
	preview := b.upload(http.StatusOK, "preview-import", args, file)
	must.Contain(t, preview, `"entities":2`)
	must.Contain(t, preview, `{"header":"Unit price","property":"Price","types":["Double"]`)
	must.Contain(t, preview, `"bad":{"count":1,"first":["line 4: duplicate keys`)
	args["ifExists"] = "skip"
	must.Contain(t, b.upload(http.StatusBadRequest, "import", args, file), "Nothing was imported")
	must.Contain(t, b.do("/count", object{"table": "Orders"}), `"count":0`)
	args["skipBadRows"] = true
	must.Contain(t, b.upload(http.StatusOK, "import", args, file), `"entities":2,"written":2,"bad":1`)
	must.Contain(t, b.do("/get", order("partitionKey", "a", "rowKey", "1")), `"value":"1.5"`)
}

func TestAnImportSkipsMergesOrReplacesWhatExists(t *testing.T) {
	b := startWithTable(t, server.Config{})
	load := func(ifExists, column string, step int) string {
		file := "PartitionKey,RowKey," + column + "\n"
		for i := 0; i < 210; i += step {
			file += fmt.Sprintf("p,%d,%s-%d\n", i, ifExists, i)
		}
		return b.upload(http.StatusOK, "import", object{"name": "a.csv", "ifExists": ifExists}, file)
	}
	expect := func(row string, want ...property) {
		t.Helper()
		if got := decode[stored](b, "/get", order("partitionKey", "p", "rowKey", row)).Properties; !slices.Equal(got, want) {
			t.Errorf("row %s has %v, want %v", row, got, want)
		}
	}
	load("replace", "A", 7)
	must.Contain(t, load("skip", "B", 1), `"written":180,"bad":0,"existing":{"count":30,`)
	must.Contain(t, b.do("/count", object{"table": "Orders"}), `"count":210`)
	expect("7", property{"A", "String", "replace-7"})
	expect("8", property{"B", "String", "skip-8"})
	load("merge", "C", 7)
	expect("7", property{"A", "String", "replace-7"}, property{"C", "String", "merge-7"})
	load("replace", "D", 7)
	expect("7", property{"D", "String", "replace-7"})
}

func TestAnUploadIsBounded(t *testing.T) {
	b := startWithTable(t, server.Config{})
	for _, args := range []object{{"name": "a.parquet"}, {"name": "a.xlsx"}, {"name": "a.csv.gz"}, {"name": "a.zst", "format": "json"}, {"name": "a.csv", "format": "parquet"}} {
		must.Contain(t, b.upload(http.StatusBadRequest, "preview-import", args, "PAR1"), `or a compressed file, use \"trestle import\"`)
	}
	must.Contain(t, b.upload(http.StatusBadRequest, "preview-import", object{"name": "a.csv"}, "PK\x03\x04"), "ZIP archive: only plain text is taken here")
	// Each cell of two bytes makes a property of 500.
	header, cells := "PartitionKey,RowKey", ""
	for i := range 200 {
		header, cells = header+fmt.Sprintf(",C%0250d", i), cells+",x"
	}
	for want, file := range map[string]string{
		"a file of at most 32 MiB":   strings.Repeat("x", 32<<20+1),
		"more than 100000 rows":      "PartitionKey,RowKey\n" + strings.Repeat("p,r\n", 100_001),
		"take more than 64 MiB. Use": header + strings.Repeat("\np,r"+cells, 1400),
	} {
		must.Contain(t, b.upload(http.StatusRequestEntityTooLarge, "preview-import", object{"name": "a.csv"}, file), want)
	}
	must.Contain(t, b.upload(http.StatusOK, "preview-import", object{"name": "a.csv"}, "PartitionKey,RowKey\np,r\n"), `"entities":1`)
}

func TestAnExportOfNamedEntities(t *testing.T) {
	b := startWithTable(t, server.Config{})
	for _, row := range []string{"", "o'clock", "other"} {
		b.do("/insert", order("rowKey", row))
	}
	var keys []object
	for _, row := range []string{"o'clock", "gone' or RowKey ne '", ""} {
		keys = append(keys, object{"partitionKey": "<b>", "rowKey": row})
	}
	file := b.do("/export", object{"table": "Orders", "format": "jsonl", "filter": "RowKey eq 'other'", "keys": keys})
	if strings.Count(file, "\n") != 2 || !strings.Contains(file, "o'clock") || strings.Contains(file, "other") {
		t.Errorf("got %s", file)
	}
	b.expect(http.StatusBadRequest, "/export", object{"table": "Orders", "format": "jsonl", "keys": slices.Repeat(keys, 34)})
}

func TestThePageIsOfferedTheOrdersThatAQueryTakes(t *testing.T) {
	b := startWithTable(t, server.Config{})
	b.do("/create-index", object{"table": "Orders", "property": "Status,Placed"})
	for _, filter := range []string{"", "Status eq 'open'", "Status gt 'open'", "PartitionKey eq 'a'"} {
		offered := decode[struct{ Orders []string }](b, "/abilities", object{"table": "Orders", "filter": filter}).Orders
		for _, name := range []string{"Status", "Placed", "RowKey", "Timestamp"} {
			status, _, _ := b.send(http.MethodPost, "/api/accounts/shop/query", object{"table": "Orders", "filter": filter, "orderBy": name})
			if slices.Contains(offered, name) != (status == http.StatusOK) {
				t.Errorf("with %q the page is offered %v, but an order by %s gives %d", filter, offered, name, status)
			}
		}
	}
}
