package standby

import (
	"context"
	"slices"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/registry"
	"trestle/router"
)

func now() int64 { return int64(entity.TicksOf(time.Now())) }

func put(record *clusterpb.Record) *clusterpb.Change { return &clusterpb.Change{Record: record} }

func remove(record *clusterpb.Record) *clusterpb.Change {
	return &clusterpb.Change{Record: record, Deleted: true}
}

// swap makes some changes, unless the first is to a record that is no longer as old has it. The router's catalog then has them.
func swap(ctx context.Context, r *router.Router, old *clusterpb.Record, changes ...*clusterpb.Change) error {
	if _, err := r.ChangeCatalog(ctx, &clusterpb.Command{Kind: &clusterpb.Command_Swap{Swap: &clusterpb.Swap{Old: old, Changes: changes}}}); err != nil {
		return err
	}
	return r.Sync(ctx)
}

// tableRecord holds a table that clients can see, or could undelete.
func tableRecord(table *clusterpb.Table) *clusterpb.Record {
	if table.Deletion != nil {
		return &clusterpb.Record{Kind: &clusterpb.Record_DeletedTable{DeletedTable: table}}
	}
	return &clusterpb.Record{Kind: &clusterpb.Record_Table{Table: table}}
}

func incomingRecord(table *clusterpb.Table) *clusterpb.Record {
	return &clusterpb.Record{Kind: &clusterpb.Record_IncomingTable{IncomingTable: table}}
}

// purge leaves a table's entities to the janitor.
func purge(table *clusterpb.Table) *clusterpb.Change {
	return put(tableRecord(&clusterpb.Table{Account: table.Account, Name: table.Name, Layout: table.Layout, Deleting: true, Deletion: new(clusterpb.Deletion)}))
}

// visibleTables returns those for a tableRecord.
func visibleTables(catalog *registry.Registry) []*clusterpb.Table {
	return append(catalog.AllTables(), slices.DeleteFunc(catalog.AllDeleted(), (*clusterpb.Table).GetDeleting)...)
}

// discardIncoming gives up the tables of a copy.
func discardIncoming(catalog *registry.Registry) (changes []*clusterpb.Change) {
	for _, table := range catalog.IncomingTables() {
		changes = append(changes, remove(incomingRecord(table)), purge(table))
	}
	return changes
}
