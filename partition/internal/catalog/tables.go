package catalog

import (
	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
	"trestle/proto/errcode"
)

func tableRecord(table *clusterpb.Table) *clusterpb.Record {
	return &clusterpb.Record{Kind: &clusterpb.Record_Table{Table: table}}
}

// A command that meets a table being deleted returns it with its failure,
// so that the router can finish that deletion.

// refuseName returns why no table can be made with a name, or nil.
func (e *edit) refuseName(account, name string) *clusterpb.Outcome {
	switch existing := e.Table(account, name); {
	case e.LiveAccount(account) == nil:
		return errcode.NoAccount().Outcome()
	case existing.GetDeleting():
		outcome := errcode.New(errcode.TableBeingDeleted, "The table %q is being deleted.", existing.Name).Outcome()
		outcome.Table = existing
		return outcome
	case existing != nil:
		return errcode.New(errcode.TableAlreadyExists, "The table specified already exists, as %q.", existing.Name).Outcome()
	}
	return nil
}

func (e *edit) createTable(cmd *clusterpb.CreateTable) *clusterpb.Outcome {
	account, name := cmd.Table.Account, cmd.Table.Name
	if refusal := e.refuseName(account, name); refusal != nil {
		return refusal
	}
	layout := &clusterpb.TableLayout{Id: e.newIDs(1), Seed: cmd.Seed, Slots: cmd.Slots, ExtendedTypes: cmd.ExtendedTypes, IgnoreCase: cmd.IgnoreCase}
	e.put(tableRecord(&clusterpb.Table{Account: account, Name: name, Layout: layout}))
	return &clusterpb.Outcome{}
}

func (e *edit) startTableDeletion(name *clusterpb.TableName) *clusterpb.Outcome {
	table := e.Table(name.Account, name.Name)
	if table == nil || table.Deleting {
		outcome := errcode.NoTable(name.Name).Outcome()
		outcome.Table = table
		return outcome
	}
	return &clusterpb.Outcome{Table: e.markDeleting(table)}
}

func (e *edit) markDeleting(table *clusterpb.Table) *clusterpb.Table {
	table = &clusterpb.Table{Account: table.Account, Name: table.Name, Layout: table.Layout, Deleting: true}
	e.put(tableRecord(table))
	return table
}

// finishTableDeletion may come late, or twice, when the name belongs to a newer table.
func (e *edit) finishTableDeletion(deleted *clusterpb.Table) *clusterpb.Outcome {
	if table := e.Table(deleted.Account, deleted.Name); table.GetLayout().GetId() == deleted.Layout.Id {
		e.remove(tableRecord(table))
		if account := e.Account(table.Account); account.GetDeleting() && e.CountTables(account.Name) == 1 {
			e.remove(accountRecord(account))
		}
	}
	return &clusterpb.Outcome{}
}

func (e *edit) setAccessPolicies(cmd *clusterpb.SetAccessPolicies) *clusterpb.Outcome {
	table := proto.CloneOf(e.Table(cmd.Table.Account, cmd.Table.Name))
	if table == nil || table.Deleting {
		return errcode.NoTable(cmd.Table.Name).Outcome()
	}
	if table.Restoring != nil {
		return errcode.BeingRestored(table.Name).Outcome()
	}
	table.Policies = cmd.Policies
	e.put(tableRecord(table))
	return &clusterpb.Outcome{}
}
