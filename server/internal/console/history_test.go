package console_test

import (
	"net/http"
	"testing"
	"time"

	"trestle/proto/clusterpb"
	"trestle/server"
	"trestle/server/internal/peers"
	"trestle/test/harness"
	"trestle/test/must"
)

func TestARestoreThatWasCutShortIsListedAndResumed(t *testing.T) {
	b := start(t, server.Config{}).signIn(firstKey)
	b.do("/create-table", object{"table": "Orders"})
	orders := harness.Client(t, b.node).Table("Orders")
	must.OK(t, orders.SetHistory(t.Context(), time.Hour))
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
