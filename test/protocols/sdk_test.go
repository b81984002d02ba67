package protocols

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"
	"github.com/google/go-cmp/cmp"

	"trestle/client"
	"trestle/proto/tablepb"
	"trestle/server"
	"trestle/server/secret"
	"trestle/test/driver"
	"trestle/test/harness"
	"trestle/test/must"
)

// The REST driver has its own JSON, so this test covers what Azure's SDK does with its typed entities.
func TestAzuresTypedEntities(t *testing.T) {
	t.Parallel()
	dev := harness.StartDev(t, "--in-memory")
	theirs, ours := driver.Azure(t, dev.Endpoint).NewClient("typed"), harness.Client(t, dev.Endpoint).Table("typed")
	must.OK(t, must.ErrorOf(theirs.CreateTable(t.Context(), nil)))

	when, id := time.Date(2024, 5, 17, 9, 30, 0, 123456700, time.UTC), client.GUID{0: 0xc9, 15: 0x33}
	properties := map[string]any{
		"Binary": aztables.EDMBinary{0, 255}, "Boolean": true, "DateTime": aztables.EDMDateTime(when), "Double": 2.5,
		"Guid": aztables.EDMGUID(id.String()), "Int32": int32(-7), "Int64": aztables.EDMInt64(1<<62 + 1), "String": "é",
	}
	body, err := json.Marshal(aztables.EDMEntity{Entity: aztables.Entity{PartitionKey: "p", RowKey: "theirs"}, Properties: properties})
	must.OK(t, err)
	must.OK(t, must.ErrorOf(theirs.AddEntity(t.Context(), body, nil)))
	e, err := ours.Get(t.Context(), "p", "theirs")
	must.OK(t, err)
	want := driver.Row("", "", "Binary", []byte{0, 255}, "Boolean", true, "DateTime", when, "Double", 2.5,
		"Guid", id, "Int32", int32(-7), "Int64", int64(1<<62+1), "String", "é")
	if diff := cmp.Diff(want.Properties, e.Properties); diff != "" {
		t.Errorf("by Trestle's SDK (-want +got):\n%s", diff)
	}

	e.RowKey = "ours"
	must.OK(t, must.ErrorOf(ours.Insert(t.Context(), e)))
	response, err := theirs.GetEntity(t.Context(), "p", "ours", nil)
	must.OK(t, err)
	var got aztables.EDMEntity
	must.OK(t, json.Unmarshal(response.Value, &got))
	sameTime := cmp.Comparer(func(a, b aztables.EDMDateTime) bool { return time.Time(a).Equal(time.Time(b)) })
	if diff := cmp.Diff(properties, got.Properties, sameTime); diff != "" {
		t.Errorf("by Azure's SDK (-want +got):\n%s", diff)
	}
}

func TestEitherKeyOpensAnAccountAndNoOtherDoes(t *testing.T) {
	t.Parallel()
	cluster := harness.StartEmptyNodes(t, harness.Options{Nodes: 1})
	first := cluster.Nodes[0].Endpoint
	second, wrongKey, wrongAccount := first, first, first
	second.Key, wrongKey.Key, wrongAccount.Account = harness.NewKey(), harness.NewKey(), "nobody"
	development := harness.Endpoint{Port: first.Port, Account: tablepb.DevAccount, Key: tablepb.DevKey}

	// "trestle init" takes only one of the keys, so the cluster is made by the call beneath it.
	genesis := server.Genesis{Replicas: 1, Ranges: 1, Account: first.Account}
	for _, encoded := range []string{first.Key, second.Key} {
		key, err := base64.StdEncoding.DecodeString(encoded)
		must.OK(t, err)
		genesis.Keys = append(genesis.Keys, key)
	}
	ring, err := secret.Parse(cluster.Secret)
	must.OK(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), must.Timeout)
	defer cancel()
	must.OK(t, must.ErrorOf(server.Init(ctx, ring, cluster.Addresses(), genesis)))
	cluster.WaitReady()

	must.OK(t, driver.GRPC(t, first).CreateTable(ctx, "guarded"))
	var want []client.Entity
	for i, d := range slices.Concat(driver.Both(t, first), driver.Both(t, second)) {
		want = append(want, driver.Store(t, d, "guarded", driver.Row("p", fmt.Sprint(i)))...)
	}
	for _, d := range slices.Concat(driver.Both(t, wrongKey), driver.Both(t, wrongAccount), driver.Both(t, development)) {
		for call, err := range map[string]error{
			"create table": d.CreateTable(ctx, "other"),
			"delete table": d.DeleteTable(ctx, "guarded"),
			"list tables":  must.ErrorOf(d.ListTables(ctx, client.TableQuery{})),
			"get":          must.ErrorOf(d.Get(ctx, "guarded", "p", "0")),
			"query":        must.ErrorOf(d.Query(ctx, "guarded", client.Query{})),
			"insert":       must.ErrorOf(d.Write(ctx, "guarded", driver.Inserts(driver.Row("p", "x"))...)),
			"batch":        must.ErrorOf(d.Write(ctx, "guarded", driver.Inserts(driver.Row("p", "y"), driver.Row("p", "z"))...)),
		} {
			driver.WantCode(t, fmt.Sprint(call, " by ", d), err, "AuthenticationFailed")
		}
	}
	driver.WantTable(t, driver.REST(t, second), "guarded", want...)
}
