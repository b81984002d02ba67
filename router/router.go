// Package router carries out clients' requests. It checks each, finds the range that holds its keys
// and that range's leader, and retries through failovers. It keeps nothing but caches.
//
// Every error that it returns is an *errcode.Error.
package router

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/registry"
	"trestle/proto/wait"
	"trestle/router/admission"
)

const (
	// MaxTimeout is the longest that a request may take.
	MaxTimeout = 30 * time.Second
	// The router gives up this long before a request's deadline, so that its answer arrives in time.
	maxAnswerTime = 250 * time.Millisecond
)

// ErrNotSent is in the chain of a Cluster's error if the request certainly never left this node.
var ErrNotSent = errors.New("not sent")

// Cluster is the router's way to the nodes, its own included.
type Cluster interface {
	// Self returns this node's id.
	Self() string
	// Nodes returns the nodes that seem to be alive, or none if this node is in no cluster yet.
	Nodes() []string
	Call(ctx context.Context, node string, req *clusterpb.CallRequest) (*clusterpb.CallResponse, error)
}

// Router is safe for concurrent use.
type Router struct {
	cluster    Cluster
	logger     *slog.Logger
	pools      pools
	pageLimits pageLimits
	stampedes  stampedes
	rates      rateLimits

	ctx        context.Context
	cancel     context.CancelFunc
	background sync.WaitGroup

	directory directory
	catalog   registry.Registry
	syncs     *wait.Rounds
	// syncedAt is when the last sync that succeeded was sent.
	syncedAt atomic.Pointer[time.Time]
}

// New returns a router, which watches the catalog until it is closed.
func New(cluster Cluster, logger *slog.Logger) *Router { return NewWithin(0, cluster, logger) }

// NewWithin is New for a node with a memory budget other than the default.
func NewWithin(budget admission.Budget, cluster Cluster, logger *slog.Logger) *Router {
	r := &Router{cluster: cluster, logger: logger, pools: newPools(budget), pageLimits: pageLimitsFor(budget.Requests().Capacity)}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	r.syncs = wait.NewRounds(func() error { return r.syncOnce(false) })
	r.background.Go(r.watchCatalog)
	r.background.Go(r.finishAbandonedChanges)
	r.background.Go(r.shareRateLimits)
	return r
}

// Close stops the router's own work.
func (r *Router) Close() {
	r.cancel()
	r.background.Wait()
}

// limit returns the context in which to carry out a request.
func limit(ctx context.Context) (context.Context, context.CancelFunc) {
	timeout := MaxTimeout
	if deadline, ok := ctx.Deadline(); ok {
		timeout = min(timeout, time.Until(deadline))
	}
	return context.WithTimeout(ctx, timeout-min(maxAnswerTime, timeout/5))
}
