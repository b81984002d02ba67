package router

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/singleflight"

	"trestle/proto/entity"
	"trestle/proto/registry"
	"trestle/proto/wait"
	"trestle/router/admission"
	"trestle/router/audit"
	"trestle/router/internal/ranges"
	"trestle/router/internal/ratelimit"
)

// MaxTimeout is the longest that a request may take.
const MaxTimeout = 30 * time.Second

// Cluster is the router's way to the nodes, its own included.
type Cluster = ranges.Cluster

// ErrNotSent is in the chain of a Cluster's error if the request certainly never left this node.
var ErrNotSent = ranges.ErrNotSent

// ErrSuperseded is in the cause of a call's canceled context if another node has come to lead the range.
var ErrSuperseded = ranges.ErrSuperseded

// Config describes a router.
type Config struct {
	Cluster Cluster
	// Budget is the node's memory, or 0 for the default.
	Budget admission.Budget
	// KeepDeleted is how long the tables that this router deletes or truncates are kept.
	KeepDeleted time.Duration
	// Now bounds the time. With nil, the wall clock is believed.
	Now func(context.Context) (earliest, latest entity.Ticks, err error)
	// AwaitOthers, if set, waits until the other routers have heard as much of the catalog as this one.
	AwaitOthers func(context.Context)
	// Metrics, if set, is given the router's metrics.
	Metrics prometheus.Registerer
	// Logger, if set, is given a line for each audit record.
	Logger *slog.Logger
}

// Router is safe for concurrent use.
type Router struct {
	cluster     Cluster
	ranges      *ranges.Client
	pools       pools
	pageLimits  pageLimits
	stampedes   stampedes
	rates       ratelimit.Shares
	routesGiven prometheus.Counter
	changesRead prometheus.Counter
	keepDeleted time.Duration
	now         func(context.Context) (earliest, latest entity.Ticks, err error)
	awaitOthers func(context.Context)
	// changes has the handovers and deletions that requests are finishing.
	changes singleflight.Group
	// attempts has the ids of those that may hold locks.
	attempts     sync.Map
	attemptsMade *prometheus.CounterVec
	trail        *audit.Trail

	ctx        context.Context
	cancel     context.CancelFunc
	background sync.WaitGroup

	catalog registry.Registry
	syncs   *wait.Rounds
	// syncedAt is when the last sync that succeeded was sent.
	syncedAt atomic.Pointer[time.Time]
	// unadmitted counts the requests that wait for the catalog before they have a Room, as they do for their account's keys.
	unadmitted atomic.Int64
}

// New returns a router, which watches the catalog until it is closed.
func New(cfg Config) *Router {
	r := &Router{cluster: cfg.Cluster, awaitOthers: cfg.AwaitOthers, pools: newPools(cfg.Budget, cfg.Metrics), pageLimits: pageLimitsFor(cfg.Budget.Requests().Capacity)}
	if r.keepDeleted, r.now = cfg.KeepDeleted, cfg.Now; r.now == nil {
		r.now = wallClock
	}
	r.ranges = ranges.NewClient(cfg.Cluster, r.checkVersion, cfg.Metrics)
	r.routesGiven = promauto.With(cfg.Metrics).NewCounter(prometheus.CounterOpts{
		Name: "trestle_routes_given_total", Help: "Calls whose client was told of a leader, having known none or the wrong one.",
	})
	r.changesRead = promauto.With(cfg.Metrics).NewCounter(prometheus.CounterOpts{
		Name: "trestle_feed_changes_total", Help: "Changes that this node has given to readers of change feeds.",
	})
	r.attemptsMade = promauto.With(cfg.Metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "trestle_transaction_attempts_total", Help: "Attempts of transactions that this node made. A conflict is followed by another.",
	}, []string{"result"})
	for _, result := range []string{"committed", "failed", "conflict", "error"} {
		r.attemptsMade.WithLabelValues(result)
	}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	r.syncs = wait.NewRounds(func() error { return r.syncOnce(false) })
	r.trail = audit.NewTrail(r.storeAudit, cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)), cfg.Metrics)
	r.background.Go(r.watchCatalog)
	r.background.Go(func() { r.trail.Run(r.ctx) })
	r.background.Go(func() { r.rates.Run(r.ctx, r.rateLimit, r.reportDemand) })
	return r
}

func wallClock(context.Context) (earliest, latest entity.Ticks, err error) {
	now := entity.TicksOf(time.Now())
	return now, now, nil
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
	return context.WithTimeout(ctx, timeout-min(ranges.AnswerTime, timeout/5))
}
