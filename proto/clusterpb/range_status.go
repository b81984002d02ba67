package clusterpb

// Leaderless reports whether the range can't serve: it has no leader, or one without a majority behind it.
func (r *RangeStatus) Leaderless() bool {
	voters := 0
	for _, member := range r.Range.Members {
		if member.Voter {
			voters++
		}
	}
	return r.Leader == "" || len(r.Healthy) <= voters/2
}
