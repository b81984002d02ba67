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

// Leaderless reports whether the range can't serve: it has no leader, or one without a majority behind it.
func (r *RangeStatus) Leaderless() bool {
	return r.Leader == "" || len(r.Healthy) <= r.Range.CountVoters()/2
}

// Differs reports whether the range's replicas are known not to hold the same.
func (r *RangeStatus) Differs() bool { return len(r.Differing) > 0 }
