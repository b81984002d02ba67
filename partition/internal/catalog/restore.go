package catalog

import (
	"cmp"

	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
	"trestle/proto/errcode"
)

// restoreAccount never changes an account's keys, nor anything of one that has tables.
// One that has none, as "trestle init" leaves it, gets the settings that it lacks.
func (e *edit) restoreAccount(saved *clusterpb.Account) *clusterpb.Outcome {
	switch {
	case e.LiveAccount(saved.Name) == nil:
		return e.createAccount(saved)
	case e.CountTables(saved.Name) > 0:
		return &clusterpb.Outcome{}
	default:
		return e.changeAccount(saved.Name, func(account *clusterpb.Account) {
			account.Properties = cmp.Or(account.Properties, saved.Properties)
			account.RateLimit = cmp.Or(account.RateLimit, saved.RateLimit)
		})
	}
}

// startRestore knows a repeat by the table's origin.
func (e *edit) startRestore(saved *clusterpb.Table) *clusterpb.Outcome {
	if table := e.Table(saved.Account, saved.Name); table.GetRestoring() != nil && proto.Equal(table.Origin, saved.Origin) {
		return &clusterpb.Outcome{Table: table}
	}
	if refusal := e.refuseName(saved.Account, saved.Name); refusal != nil {
		return refusal
	}
	table := proto.CloneOf(saved)
	table.Layout.Id, table.PropagatedVersion = e.newIDs(2), 0
	table.Restoring = &clusterpb.Restoring{Fence: table.Layout.Id + 1}
	e.put(tableRecord(table))
	return &clusterpb.Outcome{Table: table}
}

// advanceRestore may come late, or twice. Progress only rises, and a finished restore stays finished.
func (e *edit) advanceRestore(cmd *clusterpb.AdvanceRestore) *clusterpb.Outcome {
	table := proto.CloneOf(e.Table(cmd.Table.Account, cmd.Table.Name))
	switch {
	case table == nil || table.Deleting || table.Layout.Id != cmd.TableId:
		return errcode.RestoreEnded(cmd.Table.Name).Outcome()
	case table.Restoring == nil:
		return &clusterpb.Outcome{}
	case cmd.Finish:
		table.Restoring = nil
	default:
		table.Restoring.PartsDone = max(table.Restoring.PartsDone, cmd.PartsDone)
	}
	e.put(tableRecord(table))
	return &clusterpb.Outcome{}
}
