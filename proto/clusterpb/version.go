package clusterpb

// A cluster's version says which commands and records its nodes may use. A node that met one that it didn't know
// would have to stop, so the version is raised only once every node knows the new one, and never falls.
const (
	FirstVersion uint32 = 1
	// SecondVersion lets accounts be made, changed and deleted, and backups be restored.
	SecondVersion uint32 = 2
	// ThirdVersion has indexes, expiry, counts, bulk deletes, functions in filters, and tables with their own rules.
	ThirdVersion uint32 = 3
	// FourthVersion has ranges keep the sum of their rows, and judge expiry by their own clocks.
	FourthVersion uint32 = 4

	LatestVersion = FourthVersion
)

// Version returns the cluster version that the command needs.
func (c *Command) Version() uint32 {
	if c.GetChecksum().GetKeepSum() || c.GetCorrectSum() != nil || c.GetClose() != nil || c.GetContinueWrite() != 0 {
		return FourthVersion
	}
	created, restored := c.GetCreateTable(), c.GetStartRestore()
	if created.GetExtendedTypes() || created.GetIgnoreCase() ||
		restored.GetLayout().GetExtendedTypes() || restored.GetLayout().GetIgnoreCase() || restored.GetSettings() != nil {
		return ThirdVersion
	}
	if c.GetWrite().GetFence() != 0 {
		return SecondVersion
	}
	switch c.Kind.(type) {
	case *Command_CreateAccount, *Command_SetAccountKey, *Command_SetRateLimit, *Command_DeleteAccount,
		*Command_RestoreAccount, *Command_StartRestore, *Command_AdvanceRestore:
		return SecondVersion
	case *Command_AlterTable, *Command_SettleTable, *Command_ConfigureTable, *Command_BuildIndexes, *Command_Expire, *Command_Clear:
		return ThirdVersion
	default:
		return FirstVersion
	}
}
