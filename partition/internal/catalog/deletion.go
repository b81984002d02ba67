package catalog

import (
	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
	"trestle/proto/errcode"
)

// refuseDeletion returns why a table can't be deleted or truncated, or nil. One that is half restored can always be deleted.
func refuseDeletion(table *clusterpb.Table) *clusterpb.Outcome {
	switch {
	case table.Handover != nil:
		return obstructed(table)
	case table.Protected && table.Restoring == nil:
		return errcode.New(errcode.TableProtected,
			`The table %q is protected from deletion and truncation. "trestle table set %s --no-protect" ends that.`, table.Name, table.Name).Outcome()
	default:
		return nil
	}
}

// startTableDeletion keeps the table if it is soft. If a deletion is under way, it returns that with its failure.
func (e *edit) startTableDeletion(name *clusterpb.TableName, soft *clusterpb.SoftDelete) *clusterpb.Outcome {
	table := e.Table(name.Account, name.Name)
	if table == nil || table.Deleting {
		outcome := errcode.NoTable(name.Name).Outcome()
		outcome.Table = table
		return outcome
	}
	if refusal := refuseDeletion(table); refusal != nil {
		return refusal
	}
	table = e.markedDeleting(table, soft, clusterpb.Deletion_CAUSE_DELETE)
	e.put(tableRecord(table))
	return &clusterpb.Outcome{Table: table}
}

// markedDeleting returns a copy of a table whose deletion has begun. One that some range may have dropped is never kept.
func (e *edit) markedDeleting(table *clusterpb.Table, soft *clusterpb.SoftDelete, cause clusterpb.Deletion_Cause) *clusterpb.Table {
	if soft != nil && table.Deletion != nil {
		return proto.CloneOf(table)
	}
	if soft != nil && !table.Deleting && table.Restoring == nil {
		if deletion := e.newDeletion(table, cause, soft, soft.Keep); deletion.KeptUntil != 0 {
			table = proto.CloneOf(table)
			table.Deleting, table.Deletion = true, deletion
			raiseFence(table)
			return table
		}
	}
	return &clusterpb.Table{Account: table.Account, Name: table.Name, Layout: table.Layout, Deleting: true}
}

func (e *edit) newDeletion(table *clusterpb.Table, cause clusterpb.Deletion_Cause, cmd *clusterpb.SoftDelete, keep int64) *clusterpb.Deletion {
	// Nodes' clocks differ, and the last table to be deleted must sort last.
	previous := e.LastDeleted(table.Account, table.Name).GetDeletion().GetDeletedAt()
	deletion := &clusterpb.Deletion{Cause: cause, DeletedAt: max(cmd.Earliest, previous+1)}
	if keep > 0 && !cmd.Purge {
		deletion.KeptUntil = cmd.Latest + keep
	}
	if table.NeededUntil > cmd.Earliest && !cmd.Purge {
		deletion.KeptUntil = max(deletion.KeptUntil, table.NeededUntil)
	}
	return deletion
}

// finishTableDeletion may come late, or twice. By then the name may be a newer table's, or this one's again.
// Nor does a fence finish a deletion that has since become one that keeps nothing.
func (e *edit) finishTableDeletion(deleted *clusterpb.Table) *clusterpb.Outcome {
	table := e.Table(deleted.Account, deleted.Name)
	if !table.GetLayout().Is(deleted.Layout) || (table.Deletion == nil) != (deleted.Deletion == nil) {
		return &clusterpb.Outcome{}
	}
	e.remove(tableRecord(table))
	if table.Deletion != nil {
		kept := pastFence(table)
		kept.Deleting = false
		e.put(deletedRecord(kept))
	}
	if account := e.Account(table.Account); account.GetDeleting() && e.CountTables(account.Name) == 1 {
		e.remove(accountRecord(account))
	}
	return &clusterpb.Outcome{}
}
