package router

import (
	"context"
	"time"

	"trestle/router/admission"
)

// requestOverhead is what a request counts as besides its body.
const requestOverhead = 16 << 10

// An account may hold half of each of these.
var (
	// requestLimits is in bytes. A body takes several times its size on its way to the log.
	requestLimits = admission.Limits{Capacity: 64 << 20, MaxWaiting: 1024, MaxWaitingAmount: 64 << 20, MaxWait: 5 * time.Second}
	// These two count queries, each of which may build a page of 16 MiB. They are apart so that
	// scans, which may take seconds, don't hold up pages of one partition.
	scanLimits          = admission.Limits{Capacity: 8, MaxWaiting: 256, MaxWaitingAmount: 256, MaxWait: 20 * time.Second}
	partitionPageLimits = admission.Limits{Capacity: 32, MaxWaiting: 1024, MaxWaitingAmount: 1024, MaxWait: 10 * time.Second}
)

type pools struct {
	requests, scans, partitionPages *admission.Pool
}

func newPools() pools {
	return pools{admission.NewPool(requestLimits), admission.NewPool(scanLimits), admission.NewPool(partitionPageLimits)}
}

// Admit makes room for a request with a body of some size, or fails with ServerBusy.
// A front end calls it once it knows the account, and holds the ticket until it has answered.
func (r *Router) Admit(ctx context.Context, account string, bodyBytes int64) (admission.Ticket, error) {
	if err := r.checkRate(account); err != nil {
		return admission.Ticket{}, err
	}
	return r.pools.requests.Admit(ctx, account, requestOverhead+bodyBytes)
}

func (r *Router) admitQuery(ctx context.Context, account string, plan queryPlan) (admission.Ticket, error) {
	if plan.positions.OnePartition() {
		return r.pools.partitionPages.Admit(ctx, account, 1)
	}
	return r.pools.scans.Admit(ctx, account, 1)
}
