package catalog

import (
	"cmp"

	"google.golang.org/protobuf/proto"

	"trestle/partition/errcode"
	"trestle/partition/registry"
	"trestle/proto/clusterpb"
)

// edit is one command's view of the catalog, with the changes that it wants made.
type edit struct {
	*registry.Registry
	changes []*clusterpb.Change
}

func (e *edit) put(record *clusterpb.Record) {
	e.changes = append(e.changes, &clusterpb.Change{Record: record})
}

func (e *edit) remove(record *clusterpb.Record) {
	e.changes = append(e.changes, &clusterpb.Change{Record: record, Deleted: true})
}

func tableRecord(table *clusterpb.Table) *clusterpb.Record {
	return &clusterpb.Record{Kind: &clusterpb.Record_Table{Table: table}}
}

// newID may be called once for each command.
func (e *edit) newID() uint64 {
	settings := proto.CloneOf(e.Settings())
	settings.NextId++
	e.put(&clusterpb.Record{Kind: &clusterpb.Record_Settings{Settings: settings}})
	return settings.NextId - 1
}

// A command that meets a table being deleted returns it with its failure,
// so that the router can finish that deletion.

func (e *edit) createTable(cmd *clusterpb.CreateTable) *clusterpb.Outcome {
	account, name := cmd.Table.Account, cmd.Table.Name
	switch existing := e.Table(account, name); {
	case e.Account(account) == nil:
		return errcode.NoAccount().Outcome()
	case existing.GetDeleting():
		outcome := errcode.New(errcode.TableBeingDeleted, "The table %q is being deleted.", existing.Name).Outcome()
		outcome.Table = existing
		return outcome
	case existing != nil:
		return errcode.New(errcode.TableAlreadyExists, "The table specified already exists, as %q.", existing.Name).Outcome()
	}
	layout := &clusterpb.TableLayout{Id: e.newID(), Seed: cmd.Seed, Slots: cmd.Slots}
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
	table = &clusterpb.Table{Account: table.Account, Name: table.Name, Layout: table.Layout, Deleting: true}
	e.put(tableRecord(table))
	return &clusterpb.Outcome{Table: table}
}

// finishTableDeletion may come late, or twice, when the name belongs to a newer table.
func (e *edit) finishTableDeletion(deleted *clusterpb.Table) *clusterpb.Outcome {
	if table := e.Table(deleted.Account, deleted.Name); table.GetLayout().GetId() == deleted.Layout.Id {
		e.remove(tableRecord(table))
	}
	return &clusterpb.Outcome{}
}

func (e *edit) setAccessPolicies(cmd *clusterpb.SetAccessPolicies) *clusterpb.Outcome {
	table := proto.CloneOf(e.Table(cmd.Table.Account, cmd.Table.Name))
	if table == nil || table.Deleting {
		return errcode.NoTable(cmd.Table.Name).Outcome()
	}
	table.Policies = cmd.Policies
	e.put(tableRecord(table))
	return &clusterpb.Outcome{}
}

func (e *edit) setServiceProperties(cmd *clusterpb.SetServiceProperties) *clusterpb.Outcome {
	account := proto.CloneOf(e.Account(cmd.Account))
	if account == nil {
		return errcode.NoAccount().Outcome()
	}
	given, kept := cmd.Properties, account.Properties
	account.Properties = &clusterpb.ServiceProperties{
		Logging:       cmp.Or(given.GetLogging(), kept.GetLogging()),
		HourMetrics:   cmp.Or(given.GetHourMetrics(), kept.GetHourMetrics()),
		MinuteMetrics: cmp.Or(given.GetMinuteMetrics(), kept.GetMinuteMetrics()),
		Cors:          cmp.Or(given.GetCors(), kept.GetCors()),
	}
	e.put(&clusterpb.Record{Kind: &clusterpb.Record_Account{Account: account}})
	return &clusterpb.Outcome{}
}
