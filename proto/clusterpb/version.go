package clusterpb

// A cluster's version says which commands and records its nodes may use. A node that met one that it didn't know
// would have to stop, so the version is raised only once every node knows the new one, and never falls.
const (
	// ThirdVersion is that of the first release.
	ThirdVersion uint32 = 3
	// FourthVersion has ranges keep the sum of their rows, judge expiry by their own clocks, stage heavy writes
	// and give read indexes.
	FourthVersion uint32 = 4

	LatestVersion = FourthVersion
)

// Version returns the cluster version that the command needs.
func (c *Command) Version() uint32 {
	if c.GetChecksum().GetKeepSum() || c.GetCorrectSum() != nil || c.GetClose() != nil || c.GetContinueWrite() != 0 {
		return FourthVersion
	}
	return ThirdVersion
}
