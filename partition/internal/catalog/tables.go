package catalog

import (
	"cmp"

	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
	"trestle/proto/errcode"
)

func tableRecord(table *clusterpb.Table) *clusterpb.Record {
	return &clusterpb.Record{Kind: &clusterpb.Record_Table{Table: table}}
}

// obstructed is the failure of a command that meets a table's unfinished change. The router finishes that, and tries again.
func obstructed(table *clusterpb.Table) *clusterpb.Outcome {
	failure := errcode.New(errcode.ServerBusy, "The table %q is being renamed or truncated. Try again later.", table.Name)
	if table.Deleting {
		failure = errcode.New(errcode.TableBeingDeleted, "The table %q is being deleted.", table.Name)
	}
	outcome := failure.Outcome()
	outcome.Table = table
	return outcome
}

// refuseName returns why no table can be given a name, or nil.
func (e *edit) refuseName(account, name string) *clusterpb.Outcome {
	switch existing := cmp.Or(e.Table(account, name), e.Claimant(account, name)); {
	case e.LiveAccount(account) == nil:
		return errcode.NoAccount().Outcome()
	case existing.GetDeleting() || existing.GetHandover().GetNewName() != "":
		return obstructed(existing)
	case existing != nil:
		return errcode.New(errcode.TableAlreadyExists, "The table specified already exists, as %q.", existing.Name).Outcome()
	}
	return nil
}

// tableToChange returns a copy of a table, or why it can't be changed.
func (e *edit) tableToChange(name *clusterpb.TableName) (*clusterpb.Table, *clusterpb.Outcome) {
	switch table := e.Table(name.Account, name.Name); {
	case table == nil || table.Deleting:
		return nil, errcode.NoTable(name.Name).Outcome()
	case table.Restoring != nil:
		return nil, errcode.BeingRestored(table.Name).Outcome()
	case table.Handover != nil:
		return nil, obstructed(table)
	default:
		return proto.CloneOf(table), nil
	}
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

func (e *edit) setAccessPolicies(cmd *clusterpb.SetAccessPolicies) *clusterpb.Outcome {
	return e.changeTable(cmd.Table, func(table *clusterpb.Table) { table.Policies = cmd.Policies })
}

func (e *edit) setProtection(cmd *clusterpb.SetProtection) *clusterpb.Outcome {
	return e.changeTable(cmd.Table, func(table *clusterpb.Table) { table.Protected = cmd.Protected })
}

// changeTable makes a change that no range need hear of.
func (e *edit) changeTable(name *clusterpb.TableName, change func(*clusterpb.Table)) *clusterpb.Outcome {
	table, refusal := e.tableToChange(name)
	if refusal != nil {
		return refusal
	}
	change(table)
	e.put(tableRecord(table))
	return &clusterpb.Outcome{}
}
