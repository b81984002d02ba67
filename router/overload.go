package router

import (
	"context"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"trestle/router/admission"
)

// These two count queries, which take turns at the cores. They are apart so that scans, which may take seconds,
// don't hold up pages of one partition. An account may hold half of each, and any table may run two beyond that.
var (
	scanLimits          = admission.Limits{Capacity: 8, Modest: 2, Spare: 32, Queue: 512, MaxWait: 20 * time.Second}
	partitionPageLimits = admission.Limits{Capacity: 32, Modest: 2, Spare: 32, Queue: 2048, MaxWait: 10 * time.Second}
)

type pools struct {
	// These count bytes.
	uploads, requests     *admission.Pool
	scans, partitionPages *admission.Pool
	// longPolls counts the readers that wait for a change. Each holds a little of requests, and together at most about half.
	longPolls *admission.Pool
}

func newPools(budget admission.Budget, registry prometheus.Registerer) pools {
	pool := func(name string, limits admission.Limits) *admission.Pool {
		p := admission.NewPool(limits)
		p.Register(registry, name)
		return p
	}
	return pools{
		pool("uploads", budget.Uploads()), pool("requests", budget.Requests()),
		pool("scans", scanLimits), pool("partition_pages", partitionPageLimits),
		pool("long_polls", admission.Limits{Capacity: budget.Requests().Capacity / (2 * requestOverhead)}),
	}
}

// Uploads returns the queue in which front ends receive large requests.
func (r *Router) Uploads() *admission.Pool { return r.pools.uploads }

// Admit makes room for a request of some bytes, or fails with ServerBusy. A front end calls it once it knows the
// account, before it decodes anything. It makes its calls in Room.Context, and holds the Room until it has answered.
func (r *Router) Admit(ctx context.Context, account, table string, bytes int) (*Room, error) {
	if err := r.checkRate(account); err != nil {
		return nil, err
	}
	return r.admit(ctx, account, table, int64(bytes), requestCost(int64(bytes)))
}

// AdmitTransfer makes room for a part of a backup or a restore. They count as one more account.
func (r *Router) AdmitTransfer(ctx context.Context, bytes int) (*Room, error) {
	return r.admit(ctx, "", "", int64(bytes), requestOverhead+requestCopies*int64(bytes))
}

func (r *Router) admit(ctx context.Context, account, table string, bytes, cost int64) (*Room, error) {
	claim := admission.Claim{Owner: account, Group: GroupOf(table), Amount: cost, Holding: waitingCost(min(bytes, admission.SmallBody))}
	ticket, err := r.pools.requests.Admit(ctx, claim)
	if err != nil {
		return nil, err
	}
	return &Room{pool: r.pools.requests, ticket: ticket, bytes: bytes}, nil
}

// Waiting returns about how many requests have no answer yet. It leaves out those that only wait for a change.
func (r *Router) Waiting() int {
	return max(0, r.pools.requests.Claims()-r.pools.longPolls.Claims()) + int(r.unadmitted.Load())
}

// GroupOf returns a table's group in a queue. The name need not have been checked.
func GroupOf(table string) string { return strings.ToLower(table[:min(len(table), 64)]) }

func (r *Router) admitQuery(ctx context.Context, account, table string, plan queryPlan) (admission.Ticket, error) {
	claim := admission.Claim{Owner: account, Group: GroupOf(table), Amount: 1}
	if plan.byKeys || plan.positions.OnePartition() {
		return r.pools.partitionPages.Admit(ctx, claim)
	}
	return r.pools.scans.Admit(ctx, claim)
}
