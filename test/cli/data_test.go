package cli_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"trestle/client"
	"trestle/test/harness"
	"trestle/test/must"
)

// dataUser runs the commands that work on one account's data.
type dataUser struct {
	harness.Shell
	t   *testing.T
	dir string
}

func newDataUser(t *testing.T) (dataUser, *client.Client) {
	t.Helper()
	dev := harness.StartDev(t, "--in-memory")
	return dataUser{dev.Shell(t), t, t.TempDir()}, harness.Client(t, dev.Endpoint)
}

var anyTimestamp = regexp.MustCompile(`20[2-9]\d-\d\d-\d\dT[\d:.]+Z`)

// prints runs a command that must succeed with the given output, in which any Timestamp is NOW.
func (u dataUser) prints(want string, args ...string) {
	u.t.Helper()
	if got := anyTimestamp.ReplaceAllString(u.Run(args...), "NOW"); got != want {
		u.t.Errorf("trestle %q printed:\n%s\nwant:\n%s", args, got, want)
	}
}

// piped runs a command that must end with the given code, and returns both its outputs.
func (u dataUser) piped(input string, code int, args ...string) string {
	u.t.Helper()
	u.Input = input
	p := u.Start(args...)
	if got := p.Wait(); got != code {
		u.t.Fatalf("trestle %q exited with %d, want %d", args, got, code)
	}
	return p.Log()
}

func TestTablesAndEntitiesFromTheCommandLine(t *testing.T) {
	t.Parallel()
	u, _ := newDataUser(t)
	u.prints("", "table", "create", "Stock")
	u.Refuses("TableAlreadyExists", "table", "create", "stock")
	u.prints("", "table", "create", "Stock", "--if-missing")
	u.prints("NAME\nStock", "table", "list")

	apple := []string{"Stock", "fruit", "007"}
	entity := func(verb string, more ...string) []string {
		return append(append([]string{"entity", verb}, apple...), more...)
	}
	first := u.Run(entity("put", "Colour=a=b", "Count:int32=12", "Code=007")...)
	u.Refuses("--replace or --merge", entity("put")...)
	u.Refuses(`"x" is not a valid Int32`, entity("put", "Count:Int32=x")...)
	u.Refuses("--if-match goes with", entity("put", "--if-match", first)...)
	u.Refuses("InvalidInput", entity("put", "--replace", "--if-match", "")...)
	second := u.Run(entity("put", "Count:Int64=11", "--merge", "--if-match", first)...)
	u.Refuses("UpdateConditionNotSatisfied", entity("put", "--replace", "--if-match", first)...)

	printed := u.Run(entity("get")...)
	var got map[string]string
	must.OK(t, json.Unmarshal([]byte(printed), &got))
	if got["odata.etag"] != second || got["Count"] != "11" || got["Count@odata.type"] != "Edm.Int64" || got["Colour"] != "a=b" {
		t.Errorf("got %s", printed)
	}
	u.piped(strings.Replace(printed, `"fruit"`, `""`, 1), 0, "entity", "put", "Stock", "--file", "-")
	u.Run("entity", "put", "Stock", "nut", "1", "Colour=\x1b[31m")

	u.prints(`PartitionKey  RowKey  Count  Colour
""            007     11     a=b
fruit         007     11     a=b
nut           1       -      "\x1b[31m"`, "query", "Stock", "--select", "Count, Colour")
	u.prints("PartitionKey,RowKey,Timestamp,Code,Code@type\nfruit,007,NOW,007,String",
		"query", "Stock", "--filter", "PartitionKey gt 'a'", "--top", "1", "--select", "Code", "-o", "csv")
	u.prints("[]", "query", "Stock", "--filter", "Count lt 0", "-o", "json")
	u.Refuses("InvalidInput", "query", "Stock", "--filter", "Count >")
	u.Refuses("--output must be", "query", "Stock", "-o", "xml")

	u.Refuses("--yes", entity("delete")...)
	u.Refuses("UpdateConditionNotSatisfied", entity("delete", "--yes", "--if-match", first)...)
	u.prints("", entity("delete", "--yes")...)
	u.Refuses("ResourceNotFound", entity("get")...)
	u.Refuses("--yes", "table", "delete", "Stock")
	u.prints("Stock", "table", "list", "-o", "name")
	u.prints("", "table", "delete", "Stock", "--yes")
	u.prints("[]", "table", "list", "-o", "json")
}

func TestImportChangesOnlyWhatItIsToldTo(t *testing.T) {
	t.Parallel()
	u, _ := newDataUser(t)
	importCSV := func(code int, file string, flags ...string) string {
		t.Helper()
		return u.piped(file, code, append([]string{"import", "People", "-", "--format", "csv", "--partition", "p", "--row-key", "Id"}, flags...)...)
	}
	holds := func(rows string) {
		t.Helper()
		u.prints("PartitionKey  RowKey  Age  Town\n"+rows, "query", "People", "--select", "Age,Town")
	}
	const file = "Id,Age\n007,41\n8,9\n"
	must.Contain(t, importCSV(0, file, "--dry-run"), "Age     Age           Int32   2       41", "Would import 2 entities")
	must.Contain(t, importCSV(1, file+"007,1\na/b,2\n"), `line 5, column "Id"`, "line 4: duplicate keys: line 2", "nothing was imported")
	must.Contain(t, importCSV(1, "Id\n"+strings.Repeat("a/b\n", 50)), "line 21,", "more than 20 bad rows")
	u.prints("", "table", "list", "-o", "name")

	must.Contain(t, importCSV(0, file+"007,1\n", "--skip-bad-rows"), "line 4: duplicate", "Imported 2 entities", "left out 1 bad row")
	holds("p             007     41   -\np             8       9    -")
	const towns = "Id,Town\n9,Ely\n8,Rye\n"
	must.Contain(t, importCSV(1, towns), `line 3: PartitionKey "p" and RowKey "8": EntityAlreadyExists`, "Imported 1 entity", "--if-exists")
	must.Contain(t, importCSV(0, towns, "--if-exists", "skip"), "Imported 0 entities", "left 2 that the table had")
	holds("p             007     41   -\np             8       9    -\np             9       -    Ely")
	importCSV(0, towns, "--if-exists", "merge")
	importCSV(0, "Id,Town\n007,Wye\n", "--if-exists", "replace")
	holds("p             007     -    Wye\np             8       9    Rye\np             9       -    Ely")

	sas := u.Run("sas", "table", "People", "--permissions", "a", "-o", "connection-string")
	must.Contain(t, importCSV(0, "Id\nnew\n", "--connection-string", sas), "Imported 1 entity")

	u.Refuses("--format", "import", "People", "-")
	u.Refuses("workbook", "import", "People", "people.xls")
	u.Refuses("not one of the types", "import", "People", "people.csv", "--type", "Age=Number")
}

func TestExportedFilesImportAsTheyWere(t *testing.T) {
	t.Parallel()
	u, c := newDataUser(t)
	// More than two pages, with a property that only the last has.
	const entities = 2100
	must.OK(t, c.CreateTable(t.Context(), "Source"))
	writer := client.NewBulkWriter(t.Context(), c.Table("Source"), client.BulkOptions[int]{})
	for i := range entities {
		e := client.Entity{PartitionKey: fmt.Sprint(i / 700), RowKey: fmt.Sprintf("%04d", i)}
		if e.Set("A", []any{"=1", "", int64(i), 0.5, []byte{}}[i%5]); i == entities-1 {
			e.Set("Last", true)
		}
		must.OK(t, writer.Add(client.Insert(e), i))
	}
	must.OK(t, writer.Flush())
	contents := func(table string) string {
		return anyTimestamp.ReplaceAllString(u.Run("export", table, "-", "--format", "jsonl"), "")
	}
	want := contents("Source")
	if got := strings.Count(want, "\n") + 1; got != entities {
		t.Fatalf("exported %d entities", got)
	}
	for _, format := range []string{"jsonl.zst", "CSV", "parquet"} {
		path, table := filepath.Join(u.dir, "out."+format), "From"+strings.ReplaceAll(format, ".", "")
		u.prints("", "export", "Source", path)
		u.prints("", "import", table, path)
		if contents(table) != want {
			t.Errorf("the table from %s differs", format)
		}
	}
	if got := u.Run("query", "Source", "--top", "1001"); strings.Count(got, "PartitionKey") != 2 || !strings.Contains(got, "1000") || strings.Contains(got, " 1001 ") {
		t.Errorf("the first 1,001 entities end with:\n%s", got[len(got)-300:])
	}
}

func TestExportLosesNoFile(t *testing.T) {
	t.Parallel()
	u, c := newDataUser(t)
	must.OK(t, c.CreateTable(t.Context(), "Empty"))
	path := must.WriteFile(t, filepath.Join(u.dir, "old.json"), "precious")
	holds := func(want string) {
		t.Helper()
		got, err := os.ReadFile(path)
		if files, _ := os.ReadDir(u.dir); err != nil || string(got) != want || len(files) != 1 {
			t.Errorf("got %q, %v among %v; want only %q", got, err, files, want)
		}
	}
	u.Refuses("old.json exists", "export", "Empty", path)
	u.Refuses("TableNotFound", "export", "Missing", path, "--yes")
	u.Refuses("TableNotFound", "export", "Missing", filepath.Join(u.dir, "new.csv"))
	u.Refuses("not a regular file", "export", "Empty", u.dir, "--format", "csv", "--yes")
	holds("precious")
	u.prints("", "export", "Empty", path, "--yes")
	holds("[]\n")
}

func TestDataCommandsTrustAGivenAuthority(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	cert, key := harness.NewCertificate(time.Now().Add(time.Hour))
	authority := must.WriteFile(t, filepath.Join(dir, "crt"), cert)
	_, _, connection := startAlone(t, "--tls-cert", authority, "--tls-key", must.WriteFile(t, filepath.Join(dir, "key"), key))
	harness.NewShell(t).Run("table", "create", "Secure", "--connection-string", connection, "--tls-ca", authority)
	harness.NewShell(t, "TRESTLE_TLS_CA="+must.WriteFile(t, filepath.Join(dir, "other"), "x")).Refuses("no PEM certificate", "table", "list", "--connection-string", connection)
}

func TestALongWholeNumberKeepsItsDigitsOrIsRefused(t *testing.T) {
	t.Parallel()
	u, c := newDataUser(t)
	const long = "1234567890123456789"
	body := func(rowKey string) string { return `{"PartitionKey":"p","RowKey":"` + rowKey + `","N":` + long + `}` }
	u.piped(body("json"), 0, "import", "Numbers", "-", "--format", "jsonl")
	u.piped("PartitionKey,RowKey,N\np,csv,"+long+"\n", 0, "import", "Numbers", "-", "--format", "csv")
	u.piped(body("put"), 0, "entity", "put", "Numbers", "--file", "-")
	for _, rowKey := range []string{"json", "csv", "put"} {
		e, err := c.Table("Numbers").Get(t.Context(), "p", rowKey)
		must.OK(t, err)
		if got := e.Properties[0].Value; got != int64(1234567890123456789) {
			t.Errorf("%s stored the %T %[2]v", rowKey, got)
		}
	}
	u.Refuses("with L to match an Edm.Int64, or with .0", "query", "Numbers", "--filter", "N eq "+long)

	// Azure's Go SDK would round the number before sending it.
	account, sas, _ := strings.Cut(u.Run("sas", "account", "--permissions", "au", "-o", "url"), "?")
	batch := strings.Join([]string{
		"--b", "Content-Type: multipart/mixed; boundary=c", "", "--c", "Content-Type: application/http", "",
		"MERGE " + account + "Numbers(PartitionKey='p',RowKey='batch') HTTP/1.1", "", body("batch"), "--c--", "--b--", "",
	}, "\r\n")
	for path, content := range map[string][2]string{"Numbers": {"application/json", body("rest")}, "$batch": {"multipart/mixed; boundary=b", batch}} {
		response, err := http.Post(account+path+"?$format=application/json&"+sas, content[0], strings.NewReader(content[1]))
		must.OK(t, err)
		answer, err := io.ReadAll(response.Body)
		must.OK(t, errors.Join(err, response.Body.Close()))
		must.Contain(t, string(answer), "InvalidInput", "Edm.Int64")
	}
	u.prints("3", "query", "Numbers", "--count")
}
