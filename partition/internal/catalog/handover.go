package catalog

import (
	"cmp"
	"strings"

	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
	"trestle/proto/registry"
)

// A table loses its name in two steps. The first raises its settings' min_epoch, and a router gives those to every range,
// which then refuses all who know the table by that name. Only the second frees the name, and raises the epoch to match.

// maxPredecessors is how many truncations a table remembers, and its history reaches back through.
const maxPredecessors = 64

func raiseFence(table *clusterpb.Table) {
	table.Settings = cmp.Or(table.Settings, new(clusterpb.TableSettings))
	table.Settings.Version++
	table.Settings.MinEpoch, table.Settings.Retired = table.Layout.Epoch+1, nil
}

// pastFence returns a copy of a table for once every range has its fence.
func pastFence(table *clusterpb.Table) *clusterpb.Table {
	table = proto.CloneOf(table)
	table.Layout.Epoch, table.PropagatedVersion, table.Handover = table.Settings.MinEpoch, table.Settings.Version, nil
	return table
}

func claimRecord(table *clusterpb.Table) *clusterpb.Record {
	return &clusterpb.Record{Kind: &clusterpb.Record_Claim{Claim: &clusterpb.NameClaim{Account: table.Account, Name: table.Handover.NewName, Claimant: table.Name}}}
}

func (e *edit) startRename(cmd *clusterpb.StartRename) *clusterpb.Outcome {
	table, refusal := e.tableToChange(cmd.Table)
	if refusal != nil {
		return refusal
	}
	if strings.EqualFold(table.Name, cmd.NewName) {
		return e.changeTable(cmd.Table, func(table *clusterpb.Table) { table.Name = cmd.NewName })
	}
	if refusal := e.refuseName(table.Account, cmd.NewName); refusal != nil {
		return refusal
	}
	table.Handover = &clusterpb.Handover{NewName: cmd.NewName}
	e.put(claimRecord(table))
	return e.startHandover(table)
}

// startTruncation keeps the old contents for as long as the table's history needs them, if that is longer.
func (e *edit) startTruncation(cmd *clusterpb.SoftDelete) *clusterpb.Outcome {
	table, refusal := e.tableToChange(cmd.Table)
	if refusal == nil {
		refusal = refuseDeletion(table)
	}
	if refusal != nil {
		return refusal
	}
	deletion := e.newDeletion(table, clusterpb.Deletion_CAUSE_TRUNCATE, cmd, max(cmd.Keep, table.Settings.GetHistory()))
	table.Handover = &clusterpb.Handover{SuccessorId: e.newIDs(1), Deletion: deletion}
	if table.Settings.GetHistory() != 0 {
		table.Handover.Credential = cmd.Credential
	}
	return e.startHandover(table)
}

func (e *edit) startHandover(table *clusterpb.Table) *clusterpb.Outcome {
	raiseFence(table)
	e.put(tableRecord(table))
	return &clusterpb.Outcome{Table: table}
}

// finishHandover may come late, or twice.
func (e *edit) finishHandover(cmd *clusterpb.FinishHandover) *clusterpb.Outcome {
	switch table := e.Table(cmd.Table.Account, cmd.Table.Name); {
	case table.GetHandover() == nil || !table.Layout.Is(cmd.Layout):
	case table.Handover.NewName != "":
		renamed := pastFence(table)
		renamed.Name = table.Handover.NewName
		e.remove(claimRecord(table))
		e.remove(tableRecord(table))
		e.put(tableRecord(renamed))
	default:
		e.finishTruncation(table, cmd.Cut)
	}
	return &clusterpb.Outcome{}
}

func (e *edit) finishTruncation(table *clusterpb.Table, cut int64) {
	old, next := pastFence(table), table.Successor(cut)
	old.Deletion, old.Predecessors, old.Truncations, old.Consumers = proto.CloneOf(table.Handover.Deletion), nil, nil, nil
	old.Deleting = old.Deletion.KeptUntil == 0
	next.FeedId, next.PropagatedVersion = table.Feed(), next.Settings.Version
	next.Truncations = append(next.Truncations, &clusterpb.Truncation{Layout: table.Layout, Origin: table.Origin, Cut: cut})
	next.Truncations = next.Truncations[max(0, len(next.Truncations)-maxPredecessors):]
	if history := table.Settings.History; history == 0 || old.Deleting {
		next.Predecessors = nil
	} else {
		old.NeededUntil, old.Deletion.KeptUntil = cut+history, max(old.Deletion.KeptUntil, cut+history)
		next.Predecessors = append(next.Predecessors, &clusterpb.Predecessor{Layout: old.Layout, EndedAt: cut, Credential: table.Handover.Credential})
		next.Predecessors = next.Predecessors[max(0, len(next.Predecessors)-maxPredecessors):]
	}
	e.put(deletedRecord(old))
	e.put(tableRecord(next))
}

// FinishFences takes the second step for each table that has taken the first. It is for a recovery, which no router outlives.
func FinishFences(catalog *registry.Registry) {
	for _, table := range catalog.AllTables() {
		e := &edit{Registry: catalog}
		if table.Deletion != nil {
			e.finishTableDeletion(table)
		} else {
			e.finishHandover(&clusterpb.FinishHandover{Table: &clusterpb.TableName{Account: table.Account, Name: table.Name}, Layout: table.Layout})
		}
		catalog.Update(&clusterpb.SyncResponse{Revision: catalog.Revision() + 1, Changes: e.changes})
	}
}
