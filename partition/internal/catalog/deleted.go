package catalog

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
	"trestle/proto/errcode"
)

func deletedRecord(table *clusterpb.Table) *clusterpb.Record {
	return &clusterpb.Record{Kind: &clusterpb.Record_DeletedTable{DeletedTable: table}}
}

// undeleteTable touches no range, since a deleted table's epoch is past its fence. It returns the table as it was kept.
func (e *edit) undeleteTable(cmd *clusterpb.UndeleteTable) *clusterpb.Outcome {
	account, name := cmd.Table.Account, cmd.Table.Name
	// A table that is about to lose the name is the last that had it.
	if named := e.Table(account, name); named.GetDeleting() || named.GetHandover() != nil {
		return obstructed(named)
	}
	kept := slices.DeleteFunc(e.DeletedTables(account, name), func(t *clusterpb.Table) bool { return cmd.TableId != 0 && t.Layout.Id != cmd.TableId })
	if len(kept) == 0 {
		failure := errcode.NoDeletedTable(name, cmd.TableId)
		if len(e.Orphans(account, 0)) > 0 {
			failure.Message += ` The tables of an earlier account of this name come back only with "trestle account undelete".`
		}
		return failure.Outcome()
	}
	table := kept[len(kept)-1]
	newName := cmp.Or(cmd.NewName, table.Name)
	if refusal := e.refuseName(account, newName); refusal.GetFailure().GetCode() == string(errcode.TableAlreadyExists) {
		return errcode.New(errcode.TableAlreadyExists, "The name %q is in use. Give the deleted table another, with --as NEW.", newName).Outcome()
	} else if refusal != nil {
		return refusal
	}
	e.revive(table, newName)
	return &clusterpb.Outcome{Table: table}
}

// revive gives a deleted table a name. The contents of a truncated table get a feed of their own, since the successor has the old one.
func (e *edit) revive(deleted *clusterpb.Table, name string) {
	table := proto.CloneOf(deleted)
	table.Name, table.Deletion = name, nil
	if deleted.Deletion.Cause == clusterpb.Deletion_CAUSE_TRUNCATE {
		table.FeedId = e.newIDs(1)
	}
	e.remove(deletedRecord(deleted))
	e.put(tableRecord(table))
}

// setOrphanedBy takes a deleted table from its account or, with 0, gives it to the account that has that name now.
func (e *edit) setOrphanedBy(deleted *clusterpb.Table, orphanedBy uint64) {
	table := proto.CloneOf(deleted)
	// Only the tables that the account had at this deletion may come back with it, or two could claim one name.
	if table.Deletion.OrphanedBy = orphanedBy; orphanedBy != 0 && table.Deletion.Cause == clusterpb.Deletion_CAUSE_ACCOUNT_DELETE {
		table.Deletion.Cause = clusterpb.Deletion_CAUSE_DELETE
	}
	e.remove(deletedRecord(deleted))
	e.put(deletedRecord(table))
}

func (e *edit) startPurge(tables []*clusterpb.Table) *clusterpb.Outcome {
	for _, given := range tables {
		if table := e.Deleted(given); table != nil && !table.Deleting {
			e.put(deletedRecord(&clusterpb.Table{Account: table.Account, Name: table.Name, Layout: table.Layout, Deletion: table.Deletion, Deleting: true}))
		}
	}
	return &clusterpb.Outcome{}
}

func (e *edit) finishPurge(purged *clusterpb.Table) *clusterpb.Outcome {
	if table := e.Deleted(purged); table.GetDeleting() {
		e.remove(deletedRecord(table))
	}
	return &clusterpb.Outcome{}
}
