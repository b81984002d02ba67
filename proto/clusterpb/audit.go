package clusterpb

import (
	"cmp"
	"strings"
	"time"
)

// The results of an AuditRecord that are not errors' codes.
const (
	ResultOK = "ok"
	// ResultUnchanged is for a change that was not refused, but found nothing to do.
	ResultUnchanged = "unchanged"
	// ResultBegun stays if the node that began the work was lost before its end.
	ResultBegun = "begun"
	// ResultUnknown is for a request that timed out, and may have had its effect.
	ResultUnknown = "unknown"
)

// DefaultAuditRetention is how long audit records are kept, unless an operator has chosen.
const DefaultAuditRetention = 90 * 24 * time.Hour

// KeepsAuditFor returns that time in ticks.
func (s *Settings) KeepsAuditFor() int64 {
	return cmp.Or(s.GetAuditRetention(), int64(DefaultAuditRetention/100))
}

// Supersedes reports whether the record may take the place of one with the same key. A known result never changes, and a count only rises.
// No backup changes a record that the cluster has made itself.
func (r *AuditRecord) Supersedes(stored *AuditRecord) bool {
	if r.Restored && !stored.Restored {
		return false
	}
	if r.Result == stored.Result {
		return r.Count > stored.Count
	}
	return stored.Result == ResultBegun || stored.Result == ResultUnknown && r.Result != ResultBegun
}

// Matches leaves the times to whoever reads the keys.
func (q *AuditQuery) Matches(r *AuditRecord) bool {
	if q.Account != "" && q.Account != r.Account {
		return false
	}
	for table := range strings.SplitSeq(r.Table+","+r.NewTable, ",") {
		if q.Table == "" || strings.EqualFold(table, q.Table) {
			return true
		}
	}
	return false
}
