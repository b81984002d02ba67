//go:build clients

package clients

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"trestle/client"
	"trestle/test/harness"
	"trestle/test/must"
)

// The az command has no batches.
func TestAz(t *testing.T) {
	t.Parallel()
	s, config := newSandbox(t), t.TempDir()
	s.env = append(s.env, "AZURE_CONFIG_DIR="+config, "AZURE_CORE_COLLECT_TELEMETRY=0", "AZURE_CORE_SURVEY_MESSAGE=0",
		"AZURE_CORE_ERROR_RECOMMENDATION=off", "AZURE_EXTENSION_USE_DYNAMIC_INSTALL=no")
	// Each command would take several times as long if it compiled its modules anew.
	s.env = append(s.env, "PYTHONDONTWRITEBYTECODE=", "PYTHONPYCACHEPREFIX="+t.TempDir())
	// Unless its directory says that it has done so, az looks for a newer version on the internet.
	version := harness.Output(t, s.command(t, azPython, "-c", "import azure.cli.core as core; print(core.__version__, end='')"))
	must.WriteFile(t, filepath.Join(config, "versionCheck.json"), fmt.Appendf(nil, `{"versions":{"core":{"local":%q}}}`, version))

	for name, test := range map[string]func(*testing.T, az){
		"Tables": azTables, "Types": azTypes, "ETags": azETags, "Paging": azPaging, "SAS": azSAS,
	} {
		t.Run(name, func(t *testing.T) { test(t, az{s, t, s.withKey}) })
	}
}

// az runs commands of "az storage". Each is a line, which is split at spaces, and then any arguments that hold spaces.
type az struct {
	*sandbox
	t          *testing.T
	connection string
}

func (a az) storage(line string, more []string) *exec.Cmd {
	args := slices.Concat([]string{"-m", "azure.cli", "storage"}, strings.Fields(line), more, []string{"--output=json", "--connection-string=" + a.connection})
	return a.command(a.t, azPython, args...)
}

func (a az) run(line string, more ...string) string {
	a.t.Helper()
	return harness.Output(a.t, a.storage(line, more))
}

func (a az) expectFailure(want, line string, more ...string) {
	a.t.Helper()
	if output, err := a.storage(line, more).CombinedOutput(); err == nil || !strings.Contains(string(output), want) {
		a.t.Errorf("az storage %s: got %v, want a failure with %q:\n%s", line, err, want, output)
	}
}

func (a az) expectJSON(want, line string) {
	a.t.Helper()
	must.Equal(a.t, decode[any](a.t, a.run(line)), decode[any](a.t, want))
}

// fill makes a table by a quicker way than az. Each key is PARTITION/ROW.
func (a az) fill(name string, keys ...string) *client.Table {
	a.t.Helper()
	c := harness.Client(a.t, a.Endpoint)
	must.OK(a.t, c.CreateTable(a.t.Context(), name))
	for _, key := range keys {
		partitionKey, rowKey, _ := strings.Cut(key, "/")
		must.OK(a.t, must.ErrorOf(c.Table(name).Insert(a.t.Context(), client.Entity{PartitionKey: partitionKey, RowKey: rowKey})))
	}
	return c.Table(name)
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return value
}

func azTables(_ *testing.T, a az) {
	a.expectJSON(`{"created":true}`, "table create --name Made")
	a.expectFailure("TableAlreadyExists", "table create --name MADE --fail-on-exist")
	a.expectJSON(`["Made"]`, "table list --query [?name=='Made'].name")
	a.expectJSON(`{"deleted":true}`, "table delete --name Made")
	a.expectJSON(`{"exists":false}`, "table exists --name Made")
}

func azTypes(t *testing.T, a az) {
	table := a.fill("Types")
	a.run(`entity insert -t Types -e PartitionKey=o'clock RowKey=007 Text=é語😀 Int32=-7 Double=2.5
		Int64=9007199254740993 Int64@odata.type=Edm.Int64 Whole=5 Whole@odata.type=Edm.Double Flag=true Flag@odata.type=Edm.Boolean
		At=2024-05-17T09:30:00.123456Z At@odata.type=Edm.DateTime Binary=AP8= Binary@odata.type=Edm.Binary
		Guid=c9000000-0000-0000-0000-000000000033 Guid@odata.type=Edm.Guid`)
	stored, err := table.Get(t.Context(), "o'clock", "007")
	must.OK(t, err)
	got := map[string]any{}
	for _, property := range stored.Properties {
		got[property.Name] = property.Value
	}
	must.Equal(t, got, map[string]any{
		"Text": "é語😀", "Int32": int32(-7), "Double": 2.5, "Int64": int64(1<<53 + 1), "Whole": 5.0, "Flag": true,
		"At": time.Date(2024, 5, 17, 9, 30, 0, 123456000, time.UTC), "Guid": client.GUID{0: 0xc9, 15: 0x33},
		"Binary": []byte("AP8="), // az takes the text's own bytes.
	})
	a.expectJSON(`["007", "é語😀", -7, 2.5, "9007199254740993", "5.0", true, "2024-05-17T09:30:00.123456+00:00", "c9000000-0000-0000-0000-000000000033", "QVA4PQ=="]`,
		"entity show -t Types --partition-key o'clock --row-key 007 --query [RowKey,Text,Int32,Double,to_string(Int64.value),to_string(Whole),Flag,At,Guid,Binary]")
}

func azETags(t *testing.T, a az) {
	a.fill("Versions")
	const entity, keys = " -t Versions -e PartitionKey=p RowKey=r ", " -t Versions --partition-key p --row-key r "
	first := decode[string](t, a.run("entity insert"+entity+"A=1 --query etag"))
	second := decode[string](t, a.run("entity merge"+entity+"B=2 --query etag --if-match", first))
	a.expectFailure("UpdateConditionNotSatisfied", "entity replace"+entity+"C=3 --if-match", first)
	a.expectFailure("UpdateConditionNotSatisfied", "entity delete"+keys+"--if-match", first)
	a.expectJSON(fmt.Sprintf(`[1, 2, null, %q]`, second), "entity show"+keys+"--query [A,B,C,etag]")
	third := decode[string](t, a.run("entity replace"+entity+"C=3 --query etag --if-match", second))
	a.expectJSON(`[null, null, 3]`, "entity show"+keys+"--query [A,B,C]")
	a.run("entity delete"+keys+"--if-match", third)
	a.expectFailure("ResourceNotFound", "entity show"+keys)
}

func azPaging(t *testing.T, a az) {
	a.fill("Pages", "a/1", "a/skip", "a/é", "b/1", "b/語", "c/1")
	var pages []string
	var marker []string
	for range 5 {
		page := decode[struct {
			Items      []struct{ PartitionKey, RowKey string }
			NextMarker struct{ NextPartitionKey, NextRowKey string }
		}](t, a.run("entity query -t Pages --num-results 2 --filter", append([]string{"RowKey ne 'skip'"}, marker...)...))
		pages = append(pages, fmt.Sprint(page.Items))
		if page.NextMarker.NextPartitionKey == "" {
			break
		}
		marker = []string{"--marker", "nextpartitionkey=" + page.NextMarker.NextPartitionKey, "nextrowkey=" + page.NextMarker.NextRowKey}
	}
	must.Equal(t, pages, []string{"[{a 1} {a é}]", "[{b 1} {b 語}]", "[{c 1}]"})
}

func azSAS(t *testing.T, a az) {
	a.fill("Shared", "a/1", "b/1", "c/1")
	expiry := inAnHour().Format(time.RFC3339)
	guest := func(terms string) az {
		token := decode[string](t, a.run("table generate-sas --name Shared "+terms))
		return az{a.sandbox, t, "TableEndpoint=" + a.REST() + ";SharedAccessSignature=" + token}
	}
	const partitions = "entity query -t Shared --query items[].PartitionKey"
	az{a.sandbox, t, a.withSAS}.expectJSON(`["a", "b", "c"]`, partitions)
	reader := guest("--permissions r --start-pk b --end-pk b --expiry " + expiry)
	reader.expectJSON(`["b"]`, partitions)
	// For a plain insert, az shows only the status.
	reader.expectFailure("do not have the required permissions", "entity insert --if-exists merge -t Shared -e PartitionKey=b RowKey=2")

	a.run("table policy create -t Shared --name writers --permissions rau --expiry " + expiry)
	a.expectJSON(`"rau"`, "table policy list -t Shared --query writers.permission")
	writer := guest("--policy-name writers")
	writer.run("entity insert -t Shared -e PartitionKey=d RowKey=1")
	writer.expectJSON(`["a", "b", "c", "d"]`, partitions)
	a.run("table policy delete -t Shared --name writers")
	writer.expectFailure("Authentication fail", partitions)
}
