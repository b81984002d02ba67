package console

import (
	"testing"

	"trestle/proto/clusterpb"
	"trestle/proto/registry"
)

func TestTablesThatClientsCannotSeeAreLeftOut(t *testing.T) {
	var catalog registry.Registry
	update := &clusterpb.SyncResponse{Revision: 1, Whole: true}
	for _, table := range []*clusterpb.Table{{Name: "Going", Deleting: true}, {Name: "Coming", Restoring: &clusterpb.Restoring{}}, {Name: "Orders"}} {
		table.Account = "shop"
		update.Changes = append(update.Changes, &clusterpb.Change{Record: &clusterpb.Record{Kind: &clusterpb.Record_Table{Table: table}}})
	}
	catalog.Update(update)
	if tables := usableTables(&catalog, "shop"); len(tables) != 1 || tables[0].Name != "Orders" {
		t.Errorf("the tables are %v, want only Orders", tables)
	}
}
