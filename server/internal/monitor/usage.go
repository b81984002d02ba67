package monitor

import (
	"cmp"
	"slices"

	"trestle/proto/clusterpb"
)

// MergeWorkloads adds up those of several periods or nodes.
func MergeWorkloads(parts []*clusterpb.WorkloadResponse) *clusterpb.WorkloadResponse {
	all := new(clusterpb.WorkloadResponse)
	for _, part := range parts {
		all.Window, all.Partial = max(all.Window, part.Window), all.Partial || part.Partial
		all.Accounts, all.Tables, all.Queries = append(all.Accounts, part.Accounts...), append(all.Tables, part.Tables...), append(all.Queries, part.Queries...)
	}
	all.Accounts, all.Tables, all.Queries = addUp(all.Accounts), addUp(all.Tables), addUp(all.Queries)
	return all
}

func addUp(usages []*clusterpb.Usage) (sums []*clusterpb.Usage) {
	byName := make(map[usageName]*clusterpb.Usage)
	for _, u := range usages {
		name := usageName{u.Account, u.Table, u.Filter, u.OrderBy, u.Past}
		sum := byName[name]
		if sum == nil {
			sum = &clusterpb.Usage{Account: u.Account, Table: u.Table, Filter: u.Filter, OrderBy: u.OrderBy, Past: u.Past, Errors: make(map[string]int64)}
			byName[name], sums = sum, append(sums, sum)
		}
		sum.Requests += u.Requests
		sum.Time += u.Time
		sum.SlowRequests += u.SlowRequests
		sum.RowsRead += u.RowsRead
		sum.RowsReturned += u.RowsReturned
		for status, n := range u.Errors {
			sum.Errors[status] += n
		}
	}
	return sums
}

// Failures counts a usage's errors, but for the everyday answers that something is missing or has changed.
func Failures(u *clusterpb.Usage) (n int64) {
	for s, name := range statusNames {
		if status(s).isFailure() {
			n += u.Errors[name]
		}
	}
	return n
}

// Heaviest returns the n usages that took the most time, and the n with the most failures, in the order of their time.
func Heaviest(usages []*clusterpb.Usage, n int) []*clusterpb.Usage {
	failures := make(map[*clusterpb.Usage]int64, len(usages))
	for _, u := range usages {
		failures[u] = Failures(u)
	}
	byFailures := slices.SortedStableFunc(slices.Values(usages), func(a, b *clusterpb.Usage) int { return cmp.Compare(failures[b], failures[a]) })
	for _, u := range byFailures[min(n, len(usages)):] {
		delete(failures, u)
	}
	var kept []*clusterpb.Usage
	for i, u := range slices.SortedStableFunc(slices.Values(usages), func(a, b *clusterpb.Usage) int { return cmp.Compare(b.Time, a.Time) }) {
		if i < n || failures[u] > 0 {
			kept = append(kept, u)
		}
	}
	return kept
}
