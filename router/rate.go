package router

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"trestle/proto/clusterpb"
	"trestle/proto/errcode"
	"trestle/proto/keys"
	"trestle/proto/wait"
)

const (
	shareInterval = 500 * time.Millisecond
	// A share outlasts pauses in the load, or each burst would start with the whole limit.
	shareLifetime = 30 * time.Second
)

// rateLimits holds this router's share of the limit of each account that has lately used it.
//
// A router starts with the whole limit, and never asks anyone during a request. Twice a second it learns the
// other routers' demand, and takes its share. So an account can exceed its limit only briefly, as its load moves.
type rateLimits struct {
	mu     sync.Mutex
	shares map[string]*rateShare
}

type rateShare struct {
	*rate.Limiter
	// of is the account's limit.
	of uint32
	// asked counts the requests since the last round, refused ones too.
	asked   int
	askedAt time.Time
}

func (r *Router) checkRate(account string) error {
	limit := r.catalog.Account(account).GetRateLimit()
	if limit == 0 || r.rates.allow(account, limit, time.Now()) {
		return nil
	}
	return errcode.New(errcode.ServerBusy, "The account is over its limit of %d requests a second. Try again later.", limit)
}

// AwaitRate counts one more page of an admitted request against the account's rate limit, and waits until that allows it.
func (r *Router) AwaitRate(ctx context.Context, account string) error {
	for {
		if err := r.checkRate(account); err == nil || !wait.Pause(ctx, maxPause) {
			return err
		}
	}
}

func (l *rateLimits) allow(account string, limit uint32, now time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.shares == nil {
		l.shares = make(map[string]*rateShare)
	}
	share := l.shares[account]
	if share == nil || share.of != limit {
		share = &rateShare{Limiter: rate.NewLimiter(rate.Limit(limit), int(limit)), of: limit}
		l.shares[account] = share
	}
	share.asked, share.askedAt = share.asked+1, now
	return share.AllowN(now, 1)
}

// demand ends a round, and returns the requests a second in it. It forgets accounts that have gone quiet.
func (l *rateLimits) demand(round time.Duration, now time.Time) map[string]float64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	demand := make(map[string]float64)
	for account, share := range l.shares {
		if share.asked > 0 {
			demand[account], share.asked = float64(share.asked)/round.Seconds(), 0
		} else if now.Sub(share.askedAt) > shareLifetime {
			delete(l.shares, account)
		}
	}
	return demand
}

// reshare gives this router what the others leave of a limit, or else its part of all the demand.
func (l *rateLimits) reshare(account string, limit uint32, own, others float64, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if share := l.shares[account]; limit == 0 {
		delete(l.shares, account)
	} else if share != nil {
		perSecond := max(float64(limit)-others, float64(limit)*own/(own+others))
		share.SetLimitAt(now, rate.Limit(perSecond))
		share.SetBurstAt(now, max(1, int(perSecond)))
	}
}

func (r *Router) shareRateLimits() {
	for began := time.Now(); wait.Pause(r.ctx, shareInterval); {
		now := time.Now()
		demand := r.rates.demand(now.Sub(began), now)
		if began = now; len(demand) == 0 {
			continue
		}
		ctx, cancel := context.WithTimeout(r.ctx, shareInterval)
		req := &clusterpb.DemandRequest{Node: r.cluster.Self(), Accounts: demand}
		resp, err := r.send(ctx, r.directory.route(keys.CatalogID), &clusterpb.CallRequest{Kind: &clusterpb.CallRequest_Demand{Demand: req}})
		if cancel(); err != nil {
			continue // The shares stay as they are.
		}
		for account, own := range demand {
			r.rates.reshare(account, r.catalog.Account(account).GetRateLimit(), own, resp.GetDemand().GetOthers()[account], time.Now())
		}
	}
}
