//go:build azurite

package copying

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"trestle/client"
	"trestle/proto/tablepb"
	"trestle/test/driver"
	"trestle/test/harness"
	"trestle/test/must"
)

func startAzurite(t *testing.T) harness.Endpoint {
	t.Helper()
	e := harness.Endpoint{Port: harness.Ports(t), Account: tablepb.DevAccount, Key: tablepb.DevKey}
	program, err := filepath.Abs("../bench/node_modules/azurite/dist/src/table/main.js")
	must.OK(t, err)
	cmd := exec.Command("node", program, "--disableTelemetry", "--inMemoryPersistence", "--silent",
		"--tableHost", harness.Host, "--tablePort", strconv.Itoa(e.Port))
	cmd.Dir = t.TempDir()
	harness.Start(t, "Azurite", cmd).WaitForLog("successfully started")
	return e
}

func TestToAzuriteAndBack(t *testing.T) {
	first, last, _ := startPair(t)
	azurite := startAzurite(t)
	tables := map[string][]client.Entity{"Awkward": awkward(), "empty": nil, "numbered": numbered(0, 2500)}
	// Azurite's limit of 1 MiB is on an entity's JSON.
	tables["large"] = append(large("binary", 6, 11, fullBinary), large("text", 6, 5, strings.Repeat("語", 32_000))...)
	// This is written outside a batch, where Azurite damages long text that isn't ASCII.
	tables["alone"] = large("text", 1, 5, strings.Repeat("語", 32_000))
	// Pages end at an empty PartitionKey, and at an empty RowKey.
	for i := range 600 {
		tables["emptyPartition"] = append(tables["emptyPartition"], driver.Row("", fmt.Sprint(i)))
		tables["emptyRows"] = append(tables["emptyRows"], driver.Row(fmt.Sprint(i), ""))
	}
	for name, entities := range tables {
		first.put(t, name, entities...)
	}
	setPolicies(t, first.Endpoint, "empty", policy("readers", "r"), policy("<writers>", "raud"))

	there := newCopier(t, first.ConnectionString(), azurite.ConnectionString())
	there.run(0, "--verify")
	there.run(1).says("already has entities")
	newCopier(t, azurite.ConnectionString(), last.ConnectionString()).run(0, "--verify")
	for name, entities := range tables {
		last.want(t, name, entities)
	}
	wantPolicies(t, last.Endpoint, "empty", policy("readers", "r"), policy("<writers>", "raud"))
}

func TestOverwritingInAzurite(t *testing.T) {
	first, last, _ := startPair(t)
	azurite := startAzurite(t)
	for i, e := range awkward() {
		if i%3 != 0 {
			first.put(t, "orders", driver.Row(e.PartitionKey, e.RowKey, "Stale", true))
		}
	}
	there := newCopier(t, first.ConnectionString(), azurite.ConnectionString())
	there.run(0)
	first.put(t, "orders", awkward()...)
	there.run(2, "--verify-only")
	there.run(0, "--overwrite", "--verify")
	newCopier(t, azurite.ConnectionString(), last.ConnectionString()).run(0)
	last.want(t, "orders", awkward())
}

// Azurite answers with values as they were spelled when they were written.
func TestFromAzuriteAsAnotherClientFilledIt(t *testing.T) {
	t.Parallel()
	azurite, target := startAzurite(t), startNode(t)
	table := azureTable(t, azurite, "orders")
	must.OK(t, must.ErrorOf(table.CreateTable(t.Context(), nil)))
	must.OK(t, must.ErrorOf(table.AddEntity(t.Context(), json.RawMessage(`{"PartitionKey": "p", "RowKey": "r", "Nothing": null,
		"Whole": 5, "Whole@odata.type": "Edm.Double", "Wide": 3000000000, "Big": "9007199254740993", "Big@odata.type": "Edm.Int64",
		"When": "2024-05-06T09:00:00.1200000+02:00", "When@odata.type": "Edm.DateTime",
		"Id": "AB000000-0000-0000-0000-0000000000CD", "Id@odata.type": "Edm.Guid"}`), nil)))

	newCopier(t, sas(t, azurite, "table", "orders"), target.ConnectionString()).run(0, "--verify")
	want := driver.Row("p", "r", "Whole", 5.0, "Wide", 3e9, "Big", int64(1<<53+1),
		"When", time.Date(2024, 5, 6, 7, 0, 0, 12e7, time.UTC), "Id", client.GUID{0: 0xab, 15: 0xcd})
	target.want(t, "orders", []client.Entity{want})

	target.put(t, "more", numbered(0, 200)...)
	newCopier(t, target.ConnectionString(), sas(t, azurite, "account", "--permissions", "rca")).run(0, "--table", "more", "--verify")
}
