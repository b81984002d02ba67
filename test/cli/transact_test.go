package cli_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"trestle/test/harness"
	"trestle/test/must"
)

func TestTransact(t *testing.T) {
	t.Parallel()
	dev := harness.StartDev(t, "--in-memory", "--ranges", "4")
	shell := dev.Shell(t)
	shell.Run("table", "create", "Stock", "--extended-types")
	shell.Run("table", "create", "Moves")
	line := func(op, table, partitionKey, rest string) string {
		return fmt.Sprintf(`{"op":%q,"table":%q,"partition_key":%q,"row_key":"bolts"%s}`, op, table, partitionKey, rest)
	}
	given := func(lines ...string) harness.Shell {
		shell.Input = strings.Join(lines, "\n")
		return shell
	}
	versions := regexp.MustCompile(`,"Timestamp":"[^"]*","odata.etag":"W/\\"[^"]*""|"PartitionKey":|,"RowKey":"bolts"|"\w+@odata.type":"Edm.|"`)
	prints := func(s harness.Shell, want ...string) {
		t.Helper()
		must.Equal(t, strings.Split(versions.ReplaceAllString(s.Run("transact", "-"), ""), "\n"), want)
	}

	etag := given(
		line("insert", "Stock", "a", `,"set":{"Count":7,"Price:Decimal":0.10,"Offer":true}`),
		line("insert_or_replace", "Stock", "c", `,"set":{"Old":1}`),
		line("insert_or_merge", "Stock", "d", `,"set":{"Old":1}`),
		line("insert", "Stock", "e", ""),
	).Run("transact", "-")
	ifMatch := fmt.Sprintf(`,"if_match":%q`, etag)
	prints(given(
		line("replace", "Stock", "c", `,"set":{"At":"2026-09-01","At@odata.type":"Edm.DateTime"},"return":"new"`+ifMatch),
		line("merge", "Stock", "d", `,"set":{"New":"007"},"return":"new"`),
		line("delete", "Stock", "e", `,"return":"new"`),
		line("check", "Moves", "m", `,"if_absent":true`),
		line("get", "Stock", "a", ""),
	), "{c,DateTime,At:2026-09-01T00:00:00Z}", "{d,New:007,Old:1}", "null", "{a,Count:7,Decimal,Price:0.10,Offer:true}")

	move := []string{
		line("update", "Stock", "b", `,"add":{"Count":5}`), "",
		line("update", "Stock", "a", `,"add":{"Count":-5,"Price:Decimal":"0.05"},"remove":["Offer"],"if":"Count ge 5"`),
	}
	first := given(move...).Run("transact", "-", "--token", "m1", "--json")
	must.Contain(t, first, `"etag": "W/`, `"timestamp": "20`, `"entities": []`)
	must.Equal(t, given(move...).Run("transact", "-", "--token", "m1", "--json"), first)
	given(move...).Refuses(`line 3, entity ("a", "bolts") of "Stock": ConditionFailed`, "transact", "-")
	must.Contain(t, given(move...).Exits(1, "transact", "-", "--json").Stdout, `"code": "ConditionFailed"`, `"line": 3`, `"partition_key": "a"`)
	given(move...).Refuses("token is empty", "transact", "-", "--token", "")
	given(line("check", "Stock", "c", ifMatch)).Refuses(`line 1, entity ("c", "bolts") of "Stock": UpdateConditionNotSatisfied`, "transact", "-")
	prints(given(line("get", "Stock", "b", ""), line("get", "Moves", "m", ""), line("get", "Stock", "a", "")),
		"{b,Int64,Count:5}", "null", "{a,Count:2,Decimal,Price:0.15}")

	must.OK(t, dev.HasMetric(`trestle_requests_total{operation="transaction",protocol="grpc",status="conflict"} 3`))
	must.OK(t, dev.HasMetric(`trestle_requests_total{operation="read_transaction",protocol="grpc",status="ok"} 1`))
}
