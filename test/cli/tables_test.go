package cli_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"trestle/test/must"
)

func TestIndexesCountsAndBulkDeletesFromTheCommandLine(t *testing.T) {
	t.Parallel()
	u, _ := newDataUser(t)
	file := "PartitionKey,RowKey,N\n"
	for n := range 1200 {
		file += fmt.Sprintf("p%d,%04d,%d\n", n%3, n, n)
	}
	u.piped(file, 0, "import", "Items", "-", "--format", "csv")
	explain := func(flags ...string) string {
		return u.Run(append([]string{"query", "Items", "--explain"}, flags...)...)
	}
	must.Contain(t, explain("--filter", "N eq 7"), "Plan                scan\nRows read           1200\nRows returned       1\n")
	must.Contain(t, explain(), "Rows returned       1200\n", "Pages               2\n")
	u.Refuses("trestle index create", "query", "Items", "--orderby", "N")

	must.Contain(t, u.piped("", 0, "index", "create", "Items", "N"), "The index on N is ready")
	u.Refuses("IndexAlreadyExists", "index", "create", "Items", "N")
	u.prints("", "index", "create", "Items", "N", "--if-missing")
	u.prints("PROPERTY  STATE\nN         ready", "index", "list", "Items")
	var stats struct {
		Plans        []string
		RowsRead     int `json:"rows_read"`
		RowsReturned int `json:"rows_returned"`
	}
	must.OK(t, json.Unmarshal([]byte(explain("--filter", "N lt 7", "--count", "-o", "json")), &stats))
	if got := fmt.Sprint(stats); got != "{[index on N] 7 7}" {
		t.Errorf("the count was explained as %s", got)
	}
	u.prints("PartitionKey  RowKey  N\np2            1199    1199\np1            1198    1198", "query", "Items", "--orderby", "N desc", "--top", "2", "--select", "N")
	must.Contain(t, u.piped("", 0, "index", "create", "Items", "PartitionKey, N"), "is ready")
	u.prints("PROPERTY        STATE\nN               ready\nPartitionKey,N  ready", "index", "list", "Items")
	must.Contain(t, explain("--filter", "PartitionKey eq 'p1'", "--orderby", "N desc", "--top", "20"), "index on PartitionKey,N, in its order\nRows read           20\n")
	u.Refuses("as one argument", "index", "drop", "Items", "PartitionKey,", "N")
	u.prints("", "index", "drop", "Items", "PartitionKey,N")
	u.prints("12", "query", "Items", "--count", "--filter", "endswith(RowKey,'99')")
	u.Refuses("count", "query", "Items", "--count", "--top", "1")
	u.Refuses("table or json", "query", "Items", "--explain", "-o", "csv")

	u.Refuses("--yes", "partition", "delete", "Items", "p1")
	u.Refuses("--yes", "table", "truncate", "Items")
	u.prints("", "partition", "delete", "Items", "p1", "--yes")
	u.prints("800", "query", "Items", "--count")
	u.prints("", "table", "truncate", "Items", "--yes")
	u.prints("0", "query", "Items", "--count")
	u.prints("", "index", "drop", "Items", "N")
	u.Refuses("IndexNotFound", "index", "drop", "Items", "N")
	u.prints("[]", "index", "list", "Items", "-o", "json")
}

func TestExpirySaysWhatItWouldDoFirst(t *testing.T) {
	t.Parallel()
	u, _ := newDataUser(t)
	u.piped("PartitionKey,RowKey,Until\np,old,2001-01-01\np,new,2999-01-01\np,none,\n", 0, "import", "Offers", "-", "--format", "csv")
	set := func(flags ...string) []string { return append([]string{"table", "set", "Offers"}, flags...) }
	shows := func(want, count string) {
		t.Helper()
		u.prints("Name                  Offers\nExtended types        no\nIgnore property case  no\nSlots                 16\nEntities expire       "+want+"\nProtected             no\nHistory               none", "table", "show", "offers")
		u.prints(count, "query", "Offers", "--count")
	}
	must.Contain(t, u.piped("", 1, set("--expire-by", "Until")...), "would expire 1 entity now", "--yes")
	u.Refuses("--no-expiry", set("--ttl", "0", "--yes")...)
	u.Refuses("--no-expiry", set("--expire-by", "", "--yes")...)
	u.Refuses("none of the others", set("--ttl", "1h", "--no-expiry")...)
	shows("never", "3")
	if got, want := u.piped("", 0, set("--expire-by", "Until", "--yes")...), "This would expire 1 entity now.\nEntities of Offers expire at the time in Until.\n"; got != want {
		t.Errorf("the first rule printed %q, want %q", got, want)
	}
	must.Contain(t, u.piped("", 1, set("--ttl", "720h")...), "replaces the rule that entities expire at the time in Until.", "--yes")
	shows("at the time in Until", "2")
	must.Contain(t, u.piped("", 0, set("--ttl", "720h", "--yes")...), "would expire 0 entities now")
	shows("720h after their last write", "2")
	must.Contain(t, u.Run("table", "show", "Offers", "-o", "json"), `"ttl_seconds": 2592000`)
	must.Contain(t, u.piped("", 0, set("--no-expiry")...), "replaces the rule that entities expire 720h after their last write.")
	shows("never", "2")
}

func TestATableHasTheSlotsThatItWasMadeWith(t *testing.T) {
	t.Parallel()
	u, _ := newDataUser(t)
	for _, bad := range []string{"0", "-16", "48", "512", "many"} {
		u.Refuses("power of two, up to 256", "table", "create", "Events", "--slots", bad)
	}
	u.prints("", "table", "create", "Events", "--slots", "256")
	u.prints("", "table", "create", "Events", "--slots", "256", "--if-missing")
	u.prints("", "table", "create", "Events", "--if-missing")
	u.Refuses("made with --slots 256", "table", "create", "Events", "--slots", "16", "--if-missing")
	must.Contain(t, u.Run("table", "show", "Events"), "Slots                 256")

	const file = "PartitionKey,RowKey\np,1"
	must.Contain(t, u.piped(file, 1, "import", "Events", "-", "--format", "csv", "--slots", "4"), "made with --slots 256")
	u.piped(file, 0, "import", "Few", "-", "--format", "csv", "--slots", "4")
	must.Contain(t, u.Run("table", "show", "Few", "-o", "json"), `"slots": 4`)
}

func TestFilesCarryExtendedTypesToATableThatTakesThem(t *testing.T) {
	t.Parallel()
	u, _ := newDataUser(t)
	u.prints("", "table", "create", "Ledger", "--extended-types", "--ignore-property-case")
	u.prints("", "table", "create", "Ledger", "--extended-types", "--if-missing")
	u.prints("", "table", "create", "Plain")
	u.Refuses("without --extended-types", "table", "create", "Plain", "--extended-types", "--if-missing")
	u.Run("entity", "put", "Ledger", "p", "1", "Price:Decimal=-9007199254740993.10", "Level:Single=0.1", "At:DateTimeOffset=2001-05-17 09:30-03:30")
	u.Run("entity", "put", "Ledger", "p", "2", "PRICE:Decimal=1.500")
	u.prints("PartitionKey  RowKey  price                 rowkey\np             1       -9007199254740993.10  1\np             2       1.500                 2",
		"query", "Ledger", "--select", "price,rowkey")

	const want = `{"PartitionKey":"p","RowKey":"1","Timestamp":"NOW","Price@odata.type":"Edm.Decimal","Price":"-9007199254740993.10",` +
		`"Level@odata.type":"Edm.Single","Level":0.1,"At@odata.type":"Edm.DateTimeOffset","At":"2001-05-17T09:30:00-03:30"}` + "\n" +
		`{"PartitionKey":"p","RowKey":"2","Timestamp":"NOW","PRICE@odata.type":"Edm.Decimal","PRICE":"1.500"}`
	for _, format := range []string{"jsonl", "csv"} {
		path := filepath.Join(u.dir, "ledger."+format)
		u.prints("", "export", "Ledger", path)
		must.Contain(t, u.piped("", 0, "import", "From"+format, path, "--ignore-property-case"), "with extended types")
		u.prints(want, "query", "From"+format, "-o", "jsonl")
		must.Contain(t, u.Run("table", "show", "From"+format), "Ignore property case  yes")
		must.Contain(t, u.piped("", 1, "import", "Plain", path), "nothing was imported", "without --extended-types")
		u.Refuses("without --ignore-property-case", "import", "Plain", path, "--ignore-property-case")
	}
	twice := strings.Join([]string{"PartitionKey,RowKey,A,a", "q,1,x,", "q,2,x,y"}, "\n")
	must.Contain(t, u.piped(twice, 1, "import", "Ledger", "-", "--format", "csv"), "line 3: this table ignores case", "nothing was imported")
	u.prints("2", "query", "Ledger", "--count")
}
