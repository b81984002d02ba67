package clusterpb

import (
	"cmp"
	"slices"
)

// A cluster's version says which commands and records its nodes may use. A node that met one that it didn't know
// would have to stop, so the version is raised only once every node knows the new one, and never falls.
const (
	// ThirdVersion is that of the first release.
	ThirdVersion uint32 = 3
	// FourthVersion has ranges keep the sum of their rows, judge expiry by their own clocks, stage heavy writes,
	// give read indexes, merge, keep history, and apply updates, conditions and transactions, and has the catalog keep deleted tables,
	// principals and an audit trail.
	FourthVersion uint32 = 4

	LatestVersion = FourthVersion
)

// Version returns the cluster version that the command needs.
func (c *Command) Version() uint32 {
	switch c.Kind.(type) {
	case *Command_CorrectSum, *Command_Close, *Command_ContinueWrite, *Command_Merge, *Command_SweepHistory, *Command_SaveConsumer,
		*Command_SoftDeleteTable, *Command_SoftDeleteAccount, *Command_StartTruncation, *Command_StartRename, *Command_FinishHandover,
		*Command_UndeleteTable, *Command_UndeleteAccount, *Command_StartPurge, *Command_FinishPurge, *Command_SetProtection, *Command_SetLastBackup,
		*Command_SetRole, *Command_Swap, *Command_Transact, *Command_Resolve, *Command_Decide, *Command_ForgetDecisions, *Command_HoldPast, *Command_JournalPin,
		*Command_ChangeAccessPolicy, *Command_SetPrincipal, *Command_NoteUses, *Command_AddAudit, *Command_SweepAudit, *Command_SetAuditRetention:
		return FourthVersion
	}
	if slices.ContainsFunc(c.GetWrite().GetOps(), (*Write_Op).isExtended) || c.GetChecksum().GetKeepSum() || len(c.GetUpdateRanges().GetMerged()) > 0 ||
		c.GetAlterTable().setsHistory() || c.GetStartRestore().GetSettings().GetHistory() != 0 || c.GetStartRestore().GetProtected() {
		return FourthVersion
	}
	if isCompound(c.GetAlterTable().GetCreateIndex()) || slices.ContainsFunc(c.GetStartRestore().GetSettings().GetIndexes(), (*Index).IsCompound) {
		return FourthVersion
	}
	if c.GetWrite().GetCredential() != "" || c.GetClear().GetCredential() != "" {
		return FourthVersion
	}
	if len(c.Audit) > 0 || len(cmp.Or(c.GetCreateAccount(), c.GetRestoreAccount(), c.GetUndeleteAccount().GetAccount()).GetPrincipals()) > 0 {
		return FourthVersion
	}
	return ThirdVersion
}

// lastAzureKind is entity.Delete.
const lastAzureKind = 6

func (op *Write_Op) isExtended() bool {
	return op.Kind > lastAzureKind || op.Condition != "" || op.Returns != 0
}

func (a *AlterTable) setsHistory() bool {
	_, is := a.GetChange().(*AlterTable_SetHistory)
	return is
}
