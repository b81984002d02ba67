//go:build clients

package clients

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"trestle/test/harness"
	"trestle/test/must"
)

// runSQL prints the rows of its last statement. DuckDB would otherwise download any extension that it misses.
const runSQL = `
import duckdb, sys
database = duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False})
for row in database.execute(sys.argv[1]).fetchall():
    print(*row, sep="|")
`

const orders = `
{"PartitionKey":"p","RowKey":"1","Cents@odata.type":"Edm.Int64","Cents":"9007199254740993","Mixed":1,"Text":"","Ratio@odata.type":"Edm.Double","Ratio":"NaN"}
{"PartitionKey":"p","RowKey":"2","Cents@odata.type":"Edm.Int64","Cents":"2","Mixed":"one","Ratio":0.5,"At@odata.type":"Edm.DateTime","At":"1601-01-01T00:00:00.0000001Z"}
{"PartitionKey":"p","RowKey":"3","At@odata.type":"Edm.DateTime","At":"9999-12-31T23:59:59.9999999Z","Price@odata.type":"Edm.Decimal","Price":"-1.50"}
{"PartitionKey":"p","RowKey":"4","Price@odata.type":"Edm.Decimal","Price":"7","Id@odata.type":"Edm.Guid","Id":"0f8fad5b-d9cb-469f-a165-70867728950e"}
`

func TestDuckDB(t *testing.T) {
	t.Parallel()
	dir, s := t.TempDir(), newSandbox(t)
	trestle := harness.NewShell(t).With("TRESTLE_CONNECTION_STRING=" + s.withKey)
	sql := func(statement string) string {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), must.Get(filepath.Abs("../../bin/clients/duckdb/bin/python")), "-c", runSQL, statement)
		cmd.Dir, cmd.Env = dir, s.env
		output, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %s", err, output)
		}
		return strings.TrimSpace(string(output))
	}
	want := func(got, want string) {
		t.Helper()
		if got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
	imported := func(table, file string) string {
		t.Helper()
		trestle.Run("import", table, filepath.Join(dir, file))
		return regexp.MustCompile(`"Timestamp":"[^"]*",?`).ReplaceAllString(strings.TrimSpace(trestle.Run("export", table, "-", "--format", "jsonl")), "")
	}

	must.OK(t, os.WriteFile(filepath.Join(dir, "orders.jsonl"), []byte(orders), 0o600))
	original := imported("Orders", "orders.jsonl")
	trestle.Run("export", "Orders", filepath.Join(dir, "orders.parquet"))
	want(sql(`SELECT sum(Cents), sum(Price), max("Mixed@Int32"), max("Mixed@String"), count(Text), max(Id), epoch_us(min("At")), count(*) FILTER (Ratio > 1)
		FROM 'orders.parquet'`), "9007199254740995|5.50|1|one|1|0f8fad5b-d9cb-469f-a165-70867728950e|-11644473600000000|1")

	sql(`COPY (FROM 'orders.parquet') TO 'copy.parquet'`)
	want(imported("Copied", "copy.parquet"), original)

	for _, version := range []string{"v1", "v2"} {
		sql(`COPY (SELECT 'p' PartitionKey, 7 RowKey, 4000000000::UBIGINT U, -12.5::DECIMAL(30,2) D, DATE '1969-12-31' T, 'a'::ENUM('a') E, NULL N)
			TO 'made.parquet' (COMPRESSION zstd, PARQUET_VERSION ` + version + `)`)
		want(imported("Made"+version, "made.parquet"), `{"PartitionKey":"p","RowKey":"7","U@odata.type":"Edm.Int64","U":"4000000000",`+
			`"D@odata.type":"Edm.Decimal","D":"-12.50","T@odata.type":"Edm.DateTime","T":"1969-12-31T00:00:00Z","E":"a"}`)
	}
}
