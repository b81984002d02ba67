package catalog

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
)

// alterTable changes a table's settings here. The router then gives them to the ranges, and says when it has.
// A failure still returns the table, so that repeating a change that was cut short finishes it.
func (e *edit) alterTable(cmd *clusterpb.AlterTable) *clusterpb.Outcome {
	table, refusal := e.tableToChange(cmd.Table)
	if refusal != nil {
		return refusal
	}
	stored := e.Table(table.Account, table.Name)
	table.Settings = cmp.Or(table.Settings, new(clusterpb.TableSettings))
	table.Settings.Version++
	table.Settings.Retired = nil
	if err := alter(table.Settings, entity.RulesOf(table.Layout), cmd); err != nil {
		outcome := err.Outcome()
		outcome.Table = stored
		return outcome
	}
	if cmd.GetSetExpiry() != nil && stored.Settings.GetExpiry() != nil && e.Version() >= clusterpb.FourthVersion {
		table.RetiringVersion = table.Settings.Version
	}
	if table.Settings.History == 0 {
		table.Predecessors, table.Consumers = nil, nil
	}
	// A history that begins now does not reach back to the last truncation.
	if stored.Settings.GetHistory() == 0 {
		table.Settings.BeginsAt = 0
	}
	e.put(tableRecord(table))
	return &clusterpb.Outcome{Table: table}
}

func alter(settings *clusterpb.TableSettings, rules entity.Rules, cmd *clusterpb.AlterTable) *errcode.Error {
	find := func(property string) int {
		return slices.IndexFunc(settings.Indexes, func(index *clusterpb.Index) bool { return rules.SameName(index.Property, property) })
	}
	switch change := cmd.Change.(type) {
	case *clusterpb.AlterTable_CreateIndex:
		switch property, err := rules.CheckIndex(change.CreateIndex); {
		case err != nil:
			return err
		case find(property) >= 0:
			return errcode.New(errcode.IndexAlreadyExists, "The table already has an index on %q.", property)
		case len(settings.Indexes) >= entity.MaxIndexes:
			return errcode.New(errcode.InvalidInput, "The table has %d indexes, which is the limit.", entity.MaxIndexes)
		default:
			settings.Indexes = append(settings.Indexes, &clusterpb.Index{Id: settings.Version, Property: property})
		}
	case *clusterpb.AlterTable_DropIndex:
		i := find(change.DropIndex)
		if i < 0 {
			return errcode.New(errcode.IndexNotFound, "The table has no index on %q.", change.DropIndex)
		}
		settings.Indexes = slices.Delete(settings.Indexes, i, i+1)
	case *clusterpb.AlterTable_SetHistory:
		settings.History = change.SetHistory
	case *clusterpb.AlterTable_SetExpiry:
		switch property := rules.Canonical(change.SetExpiry.Property); {
		case property == entity.PartitionKey || property == entity.RowKey || property == entity.Timestamp:
			return errcode.New(errcode.InvalidInput, "Entities cannot expire by %s. To count from the last write, set a time to live.", property)
		case property == "" && change.SetExpiry.Lifetime == 0:
			settings.Expiry = nil
		default:
			settings.Expiry = change.SetExpiry
		}
	}
	return nil
}

// finishTableChange may come late, or twice.
func (e *edit) finishTableChange(changed *clusterpb.Table) *clusterpb.Outcome {
	table := proto.CloneOf(e.Table(changed.Account, changed.Name))
	if table.GetLayout().GetId() == changed.Layout.Id && !table.Deleting && table.PropagatedVersion < changed.Settings.Version {
		table.PropagatedVersion = changed.Settings.Version
		e.put(tableRecord(table))
	}
	return &clusterpb.Outcome{}
}
