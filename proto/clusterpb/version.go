package clusterpb

// A cluster's version says which commands and records its nodes may use. A node that met one that it didn't know
// would have to stop, so the version is raised only once every node knows the new one, and never falls.
const (
	FirstVersion uint32 = 1
	// SecondVersion lets accounts be made, changed and deleted, and backups be restored.
	SecondVersion uint32 = 2

	LatestVersion = SecondVersion
)

// Version returns the cluster version that the command needs.
func (c *Command) Version() uint32 {
	if c.GetWrite().GetFence() != 0 {
		return SecondVersion
	}
	switch c.Kind.(type) {
	case *Command_CreateAccount, *Command_SetAccountKey, *Command_SetRateLimit, *Command_DeleteAccount,
		*Command_RestoreAccount, *Command_StartRestore, *Command_AdvanceRestore:
		return SecondVersion
	default:
		return FirstVersion
	}
}
