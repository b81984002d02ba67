package clusterpb

// CountVoters leaves out the members that are still joining.
func (d *RangeDescriptor) CountVoters() (voters int) {
	for _, member := range d.Members {
		if member.Voter {
			voters++
		}
	}
	return voters
}

// LacksMajority reports whether too few of the range's voters are on nodes that are up. Unlike Leaderless, it is false during an election.
func (d *RangeDescriptor) LacksMajority(isUp func(node string) bool) bool {
	up := 0
	for _, member := range d.Members {
		if member.Voter && isUp(member.Node) {
			up++
		}
	}
	return up <= d.CountVoters()/2
}

// Leaderless reports whether the range can't serve: it has no leader, or one without a majority behind it.
func (r *RangeStatus) Leaderless() bool {
	return r.Leader == "" || len(r.Healthy) <= r.Range.CountVoters()/2
}

// Differs reports whether the range's replicas are known not to hold the same.
func (r *RangeStatus) Differs() bool { return len(r.Differing) > 0 }
