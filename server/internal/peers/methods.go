package peers

import (
	"trestle/proto/clusterpb"
	"trestle/router/audit"
	"trestle/server/internal/auth"
)

// method is what a call to the cluster port needs, and what the audit trail says of it.
type method struct {
	action auth.Action
	// readsKeys reports whether a request needs auth.ReadKeys too.
	readsKeys func(req any) bool
	// event is for calls that matter, and that the router does not record as catalog commands. It may return none.
	// A stream is described as it begins, with no response.
	event func(req, resp any) audit.Event
}

// methods has every method of the cluster port. One without a row is refused.
var methods = map[string]method{
	clusterpb.RaftService_Exchange_FullMethodName: {action: auth.ActAsNode},
	clusterpb.RaftService_Snapshot_FullMethodName: {action: auth.ActAsNode},
	clusterpb.RangeService_Call_FullMethodName:    {action: auth.ActAsNode},
	clusterpb.RangeService_Forward_FullMethodName: {action: auth.ActAsNode},

	clusterpb.NodeService_Describe_FullMethodName:   {action: auth.ViewCluster},
	clusterpb.NodeService_Init_FullMethodName:       {action: auth.ActAsNode, event: always("init_cluster")},
	clusterpb.NodeService_Bootstrap_FullMethodName:  {action: auth.ActAsNode},
	clusterpb.NodeService_Report_FullMethodName:     {action: auth.ActAsNode},
	clusterpb.NodeService_Activity_FullMethodName:   {action: auth.ActAsNode},
	clusterpb.NodeService_TableSizes_FullMethodName: {action: auth.ActAsNode},
	clusterpb.NodeService_Workload_FullMethodName:   {action: auth.ActAsNode},
	clusterpb.NodeService_ReadRange_FullMethodName:  {action: auth.ActAsNode},

	clusterpb.AdminService_Status_FullMethodName:      {action: auth.ViewCluster},
	clusterpb.AdminService_Drain_FullMethodName:       {action: auth.ManageCluster},
	clusterpb.AdminService_SetReplicas_FullMethodName: {action: auth.ManageCluster},
	clusterpb.AdminService_Verify_FullMethodName:      {action: auth.ManageCluster, event: always("verify_cluster")},
	clusterpb.AdminService_Upgrade_FullMethodName:     {action: auth.ManageCluster},

	clusterpb.AdminService_CreateAccount_FullMethodName:     {action: auth.ManageAccounts},
	clusterpb.AdminService_ListAccounts_FullMethodName:      {action: auth.ViewCluster},
	clusterpb.AdminService_GetAccount_FullMethodName:        {action: auth.ViewCluster, readsKeys: asksForKeys, event: ofGetAccount},
	clusterpb.AdminService_RotateKey_FullMethodName:         {action: auth.ManageAccounts},
	clusterpb.AdminService_LimitRate_FullMethodName:         {action: auth.ManageAccounts},
	clusterpb.AdminService_DeleteAccount_FullMethodName:     {action: auth.ManageAccounts},
	clusterpb.AdminService_GetDeletedAccount_FullMethodName: {action: auth.ViewCluster},
	clusterpb.AdminService_UndeleteAccount_FullMethodName:   {action: auth.ManageAccounts},
	clusterpb.AdminService_PurgeAccount_FullMethodName:      {action: auth.ManageAccounts},

	clusterpb.AdminService_ChangePrincipal_FullMethodName:   {action: auth.ManageAccounts},
	clusterpb.AdminService_ListPrincipals_FullMethodName:    {action: auth.ReadAudit},
	clusterpb.AdminService_ReadAudit_FullMethodName:         {action: auth.ReadAudit, event: always(auth.ReadAudit.String())},
	clusterpb.AdminService_SetAuditRetention_FullMethodName: {action: auth.ManageCluster},

	clusterpb.AdminService_GetSite_FullMethodName:    {action: auth.ViewCluster},
	clusterpb.AdminService_CreateLink_FullMethodName: {action: auth.ManageCluster},
	clusterpb.AdminService_RevokeLink_FullMethodName: {action: auth.ManageCluster},
	clusterpb.AdminService_Follow_FullMethodName:     {action: auth.ManageCluster},
	clusterpb.AdminService_Demote_FullMethodName:     {action: auth.ManageCluster},
	clusterpb.AdminService_Promote_FullMethodName:    {action: auth.ManageCluster},

	clusterpb.BackupService_ReadCatalog_FullMethodName:    {action: auth.BackUp, readsKeys: asksForKeys, event: ofReadCatalog},
	clusterpb.BackupService_Hold_FullMethodName:           {action: auth.BackUp, event: ofHold},
	clusterpb.BackupService_ReadSpan_FullMethodName:       {action: auth.BackUp, event: always(readForBackup)},
	clusterpb.BackupService_RecordBackup_FullMethodName:   {action: auth.BackUp, event: always("finish_backup")},
	clusterpb.BackupService_PinJournal_FullMethodName:     {action: auth.BackUp, event: ofPinJournal},
	clusterpb.BackupService_ReadJournal_FullMethodName:    {action: auth.BackUp, event: ofReadJournal},
	clusterpb.BackupService_ReadTrail_FullMethodName:      {action: auth.BackUp, event: always(readForBackup)},
	clusterpb.BackupService_RestoreTrail_FullMethodName:   {action: auth.Restore},
	clusterpb.BackupService_RestoreAccount_FullMethodName: {action: auth.Restore},
	clusterpb.BackupService_StartRestore_FullMethodName:   {action: auth.Restore},
	clusterpb.BackupService_RestoreRows_FullMethodName:    {action: auth.Restore},
	clusterpb.BackupService_Advance_FullMethodName:        {action: auth.Restore},
	// It can read any range, and a cluster that needs it has no credentials.
	version3Export: {action: auth.ActAsNode, event: ofExport},
	version3Load:   {action: auth.Restore},

	clusterpb.LinkService_Greet_FullMethodName:       {action: auth.Follow},
	clusterpb.LinkService_BeginCopy_FullMethodName:   {action: auth.Follow},
	clusterpb.LinkService_CopySpan_FullMethodName:    {action: auth.Follow, event: always("read_for_standby")},
	clusterpb.LinkService_ReadChanges_FullMethodName: {action: auth.Follow},
	clusterpb.LinkService_ReadSchema_FullMethodName:  {action: auth.Follow},
	clusterpb.LinkService_Renew_FullMethodName:       {action: auth.Follow},
	clusterpb.LinkService_Leave_FullMethodName:       {action: auth.Follow, event: always("leave_primary")},
	clusterpb.LinkService_Succeed_FullMethodName:     {action: auth.Follow, event: always("succeed_primary")},
}

// isOperators is false for what nodes and standbys do by themselves, which the router must not take for somebody's request.
func (m method) isOperators() bool { return m.action != auth.ActAsNode && m.action != auth.Follow }

func asksForKeys(req any) bool {
	if req, is := req.(*clusterpb.GetAccountRequest); is {
		return !req.WithoutKeys
	}
	return req.(*clusterpb.ReadCatalogRequest).WithKeys
}

const readForBackup = "read_for_backup"

func always(action string) func(req, resp any) audit.Event {
	return func(any, any) audit.Event { return audit.Event{Action: action} }
}

func eventIf(matters bool, action string) (event audit.Event) {
	if matters {
		event.Action = action
	}
	return event
}

func ofGetAccount(req, resp any) audit.Event {
	account := resp.(*clusterpb.GetAccountResponse).GetAccount()
	event := eventIf(asksForKeys(req) && account != nil, auth.ReadKeys.String())
	event.Account = account.GetName()
	return event
}

// A follower asks several times a second, and is mostly told that nothing has changed.
func ofReadCatalog(req, resp any) audit.Event {
	event := eventIf(asksForKeys(req) && len(resp.(*clusterpb.ReadCatalogResponse).GetAccounts()) > 0, auth.ReadKeys.String())
	event.Detail = "of every account"
	return event
}

func ofReadJournal(_, resp any) audit.Event {
	return eventIf(len(resp.(*clusterpb.ReadJournalResponse).GetChanges()) > 0, "read_journal")
}

func ofHold(req, _ any) audit.Event {
	hold := req.(*clusterpb.HoldRequest).Hold
	return eventIf(hold.GetAt() == 0 && !hold.GetRelease(), "start_backup")
}

func ofPinJournal(req, _ any) audit.Event {
	pin := req.(*clusterpb.PinJournalRequest).Pin
	return eventIf(pin.GetDone() == 0 && !pin.GetRelease(), "start_journal")
}

func ofExport(req, _ any) audit.Event {
	return eventIf(req.(*clusterpb.ReadRangeRequest).RangeId == 0, readForBackup)
}
