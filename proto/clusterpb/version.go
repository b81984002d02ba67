package clusterpb

// A cluster's version says which commands and records its nodes may use. A node that met one that it didn't know
// would have to stop, so the version is raised only once every node knows the new one, and never falls.
const (
	FirstVersion uint32 = 1
	// AccountsVersion lets accounts be made, changed and deleted.
	AccountsVersion uint32 = 2

	LatestVersion = AccountsVersion
)

// Version returns the cluster version that the command needs.
func (c *Command) Version() uint32 {
	switch c.Kind.(type) {
	case *Command_CreateAccount, *Command_SetAccountKey, *Command_SetRateLimit, *Command_DeleteAccount:
		return AccountsVersion
	default:
		return FirstVersion
	}
}
