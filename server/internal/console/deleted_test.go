package console_test

import (
	"net/http"
	"testing"
	"time"

	"trestle/server"
	"trestle/test/must"
)

func TestATableIsProtectedDeletedAndUndeleted(t *testing.T) {
	b := start(t, server.Config{KeepDeleted: time.Hour}).signIn(firstKey)
	orders := object{"table": "Orders"}
	b.do("/create-table", orders)
	b.do("/set-protection", object{"table": "Orders", "protected": true})
	must.Contain(t, b.do("/settings", orders), `"protected":true`, `"keepSeconds":3600`)
	must.Contain(t, b.expect(http.StatusForbidden, "/delete-table", orders), "TableProtected")
	b.do("/set-protection", orders)
	b.do("/delete-table", orders)
	b.do("/create-table", orders)
	id := decode[[]struct{ ID uint64 }](b, "/deleted-tables", object{})[0].ID
	must.Contain(t, b.expect(http.StatusBadRequest, "/undelete-table", object{"table": "Orders", "id": id}), "Choose another")
	b.do("/undelete-table", object{"table": "Orders", "id": id, "as": "Before"})
	must.Contain(t, b.do("/tables", object{}), "Before")
}
