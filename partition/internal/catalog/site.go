package catalog

import (
	"cmp"

	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
	"trestle/proto/errcode"
)

// suitsReadOnly reports whether a cluster that is not a primary may apply a command: one about its own nodes, ranges, operators and audit trail,
// one that ends what has begun, or one of its follower's.
func suitsReadOnly(cmd *clusterpb.Command) bool {
	switch cmd.Kind.(type) {
	case *clusterpb.Command_AllocateId, *clusterpb.Command_UpdateRanges, *clusterpb.Command_ObserveNode, *clusterpb.Command_ForgetNode,
		*clusterpb.Command_DrainNode, *clusterpb.Command_SetReplicas, *clusterpb.Command_RaiseVersion, *clusterpb.Command_SetLastBackup,
		*clusterpb.Command_FinishTableDeletion, *clusterpb.Command_FinishTableChange, *clusterpb.Command_FinishHandover, *clusterpb.Command_FinishPurge,
		*clusterpb.Command_Swap, *clusterpb.Command_NoteUses, *clusterpb.Command_AddAudit, *clusterpb.Command_SweepAudit, *clusterpb.Command_SetAuditRetention:
		return true
	case *clusterpb.Command_SetPrincipal:
		return cmd.GetSetPrincipal().Account == ""
	default:
		return false
	}
}

// EditsSchema reports whether a command may begin a change to what a standby copies of the catalog.
func EditsSchema(cmd *clusterpb.Command) bool {
	advance := cmd.GetAdvanceRestore()
	return !suitsReadOnly(cmd) && cmd.GetSaveConsumer() == nil && (advance == nil || advance.Finish)
}

// countSchemaEdit follows the command's own changes, which may include the settings.
func (e *edit) countSchemaEdit(cmd *clusterpb.Command) {
	if len(e.changes) == 0 || !EditsSchema(cmd) || len(e.Links()) == 0 {
		return
	}
	settings := e.Settings()
	for _, change := range e.changes {
		settings = cmp.Or(change.Record.GetSettings(), settings)
	}
	settings = proto.CloneOf(settings)
	settings.SchemaEdits++
	e.put(&clusterpb.Record{Kind: &clusterpb.Record_Settings{Settings: settings}})
}

func (e *edit) swap(cmd *clusterpb.Swap) *clusterpb.Outcome {
	next := cmd.Changes[0].Record
	if !proto.Equal(e.Stored(next), cmd.Old) {
		return errcode.New(errcode.RecordChanged, "another command has changed the cluster meanwhile").Outcome()
	}
	if accounts := e.Accounts("", 1); next.GetSite().IsStandby() && !e.Site().ReadOnly() && len(accounts) > 0 {
		return errcode.New(errcode.InvalidInput, `this cluster has the account %q, and a new standby must have none: "trestle account delete" deletes one. `+
			`If the cluster is a former primary, run "trestle standby demote" first`, accounts[0].Name).Outcome()
	}
	e.changes = cmd.Changes
	return &clusterpb.Outcome{}
}
