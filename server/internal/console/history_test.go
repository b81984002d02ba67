package console_test

import (
	"maps"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"trestle/client"
	"trestle/proto/clusterpb"
	"trestle/server"
	"trestle/server/internal/peers"
	"trestle/test/harness"
	"trestle/test/must"
)

func startWithHistory(t *testing.T) (browser, *client.Table) {
	b := start(t, server.Config{}).signIn(firstKey)
	b.do("/create-table", object{"table": "Orders"})
	must.Contain(t, b.do("/history", object{"table": "Orders"}), `"earliest":""`)
	orders := harness.Client(t, b.node).Table("Orders")
	must.OK(t, orders.SetHistory(t.Context(), time.Hour))
	return b, orders
}

// aboutRow returns the arguments of a call about the entity p/r.
func aboutRow(more object) object {
	args := object{"table": "Orders", "partitionKey": "p", "rowKey": "r"}
	maps.Copy(args, more)
	return args
}

func total(value string) []object {
	return []object{{"name": "Total", "type": "Int32", "value": value}}
}

type changeList struct {
	Changes []struct{ Kind, Time, RowKey, Credential string }
	Count   int
	Cursor  string
}

func TestEachVersionAndEachMomentIsRead(t *testing.T) {
	b, _ := startWithHistory(t)
	etag := func() string { return decode[struct{ ETag string }](b, "/get", aboutRow(nil)).ETag }
	b.do("/insert", aboutRow(object{"add": total("11")}))
	b.do("/insert", aboutRow(object{"rowKey": "r2"}))
	b.signIn(secondKey).do("/edit", aboutRow(object{"etag": etag(), "remove": []string{"Total"}, "add": total("22")}))
	b.do("/delete", aboutRow(object{"etag": etag()}))

	versions := decode[changeList](b, "/versions", aboutRow(nil)).Changes
	var told []string
	for _, v := range versions {
		told = append(told, v.Kind+" "+v.Credential)
	}
	must.Equal(t, told, []string{"insert key/1", "update key/2", "delete key/1"})
	type properties []struct{ Value string }
	type change struct {
		Old, New   properties
		JustBefore string
	}
	update := decode[change](b, "/change", aboutRow(object{"time": versions[1].Time, "kind": "update"}))
	must.Equal(t, []properties{update.Old, update.New}, []properties{{{"11"}}, {{"22"}}})
	b.expect(http.StatusNotFound, "/change", aboutRow(object{"time": versions[1].Time, "kind": "delete"}))
	b.expect(http.StatusNotFound, "/change", aboutRow(object{"time": update.JustBefore, "kind": "update"}))

	for asOf, value := range map[string]string{update.JustBefore: "11", versions[1].Time: "22"} {
		must.Contain(t, b.do("/get-as-of", aboutRow(object{"asOf": asOf})), `"value":"`+value+`"`)
		must.Contain(t, b.do("/query", object{"table": "Orders", "asOf": asOf}), `"value":"`+value+`"`)
		must.Contain(t, b.do("/export", object{"table": "Orders", "asOf": asOf, "format": "jsonl"}), `"Total":`+value)
		must.Contain(t, b.do("/count", object{"table": "Orders", "asOf": asOf}), `"count":2`)
	}
	must.Contain(t, b.do("/count", object{"table": "Orders", "asOf": ""}), `"count":1`)
	b.expect(http.StatusNotFound, "/get-as-of", aboutRow(object{"asOf": versions[2].Time}))
	must.Contain(t, b.expect(http.StatusBadRequest, "/query", object{"table": "Orders", "asOf": "5m"}), `"message":"The moment must be a time`)
}

func TestChangesAreFollowedFromNowAndOnlyTheLastAreSent(t *testing.T) {
	b, orders := startWithHistory(t)
	b.do("/insert", aboutRow(nil))
	follow := func(cursor string) changeList {
		return decode[changeList](b, "/changes", object{"table": "Orders", "filter": "PartitionKey eq 'p'", "cursor": cursor})
	}
	page := follow("")
	must.Equal(t, page.Count, 0)
	b.do("/insert", aboutRow(object{"partitionKey": "other"}))
	for i := range 101 {
		must.Get(orders.Insert(t.Context(), client.Entity{PartitionKey: "p", RowKey: strconv.Itoa(i)}))
	}
	page = follow(page.Cursor)
	must.Equal(t, []int{page.Count, len(page.Changes)}, []int{101, 100})
	must.Equal(t, []string{page.Changes[0].RowKey, page.Changes[99].RowKey}, []string{"1", "100"})
}

func TestARestoreNeedsAnOwnerOfBothTables(t *testing.T) {
	b, _ := startWithHistory(t)
	holder := func(role string) browser {
		terms := object{"account": "shop", "name": role, "role": role, "tables": []string{"Orders", "Copy"}}
		return b.signIn(decode[struct{ Key []byte }](b.as(b.secrets, adminRole), "create-key", terms).Key)
	}
	writer, owner := holder("writer"), holder("owner")
	must.Contain(t, writer.do("/history", object{"table": "Orders"}), `"mayRestore":false`, `"earliest":"2`)
	must.Contain(t, owner.do("/history", object{"table": "Orders"}), `"mayRestore":true`)
	moment := decode[string](writer, "/moment", object{"table": "Orders", "typed": "now"})
	writer.expect(http.StatusForbidden, "/restore", object{"table": "Orders", "asOf": moment, "as": "Copy"})
	owner.expect(http.StatusForbidden, "/restore", object{"table": "Orders", "asOf": moment, "as": "Other"})
	owner.do("/restore", object{"table": "Orders", "asOf": moment, "as": "Copy"})
	must.Contain(t, strings.Join(b.as(b.secrets, auditorRole).audited(object{"table": "Copy"}), ","), "key/owner start_restore")
}

func TestARestoreThatWasCutShortIsListedAndResumed(t *testing.T) {
	b, orders := startWithHistory(t)
	b.do("/insert", object{"table": "Orders", "partitionKey": "p", "rowKey": "before"})
	moment := decode[string](b, "/moment", object{"table": "Orders", "typed": "now"})
	b.do("/insert", object{"table": "Orders", "partitionKey": "p", "rowKey": "after"})
	must.Contain(t, b.expect(http.StatusBadRequest, "/moment", object{"table": "Orders", "typed": "30m"}), "MomentNotKept")

	// This leaves what the first part of a longer restore does. The hash is that of no filter.
	conn := must.Get(server.Dial(b.secrets, b.node.Address(0)))
	defer conn.Close()
	ctx := peers.InCluster(t.Context(), must.Get(b.admin().Status(t.Context(), new(clusterpb.StatusRequest))).Cluster)
	for name, backup := range map[string]string{"Cut": "history at " + moment + ", filter ef46db3751d8e999", "FromBackup": "20260102T140300Z"} {
		must.Get(clusterpb.NewBackupServiceClient(conn).StartRestore(ctx, &clusterpb.StartRestoreRequest{Table: &clusterpb.Table{
			Account: "shop", Name: name, Layout: &clusterpb.TableLayout{Slots: 16},
			Origin: &clusterpb.Origin{Backup: backup, TableId: must.Get(orders.Describe(t.Context())).ID},
		}}))
	}
	must.Equal(t, b.do("/restores", object{}), `[{"name":"Cut","source":"Orders","asOf":"`+moment+`","filtered":false}]`)
	b.do("/restore", object{"table": "Orders", "asOf": moment, "as": "Cut"})
	must.Equal(t, b.do("/restores", object{}), "[]")
	must.Contain(t, b.do("/count", object{"table": "Cut"}), `"count":1`)
}
