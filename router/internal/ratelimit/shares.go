// Package ratelimit shares each account's rate limit between the routers, by their demand.
package ratelimit

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"trestle/proto/wait"
)

const (
	shareInterval = 500 * time.Millisecond
	// A share outlasts pauses in the load, or each burst would start with the whole limit.
	shareLifetime = 30 * time.Second
)

// Shares holds this router's share of the limit of each account that has lately used it.
//
// A router starts with the whole limit, and never asks anyone during a request. Twice a second it learns the
// other routers' demand, and takes its share. So an account can exceed its limit only briefly, as its load moves.
type Shares struct {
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

// Allow counts a request, and reports whether it is within this router's share of the limit.
func (l *Shares) Allow(account string, limit uint32, now time.Time) bool {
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
func (l *Shares) demand(round time.Duration, now time.Time) map[string]float64 {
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
func (l *Shares) reshare(account string, limit uint32, own, others float64, now time.Time) {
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

// Run keeps the shares up to date until ctx ends. report sends this router's demand to the Exchange, and returns the others'.
func (l *Shares) Run(ctx context.Context, limitOf func(account string) uint32, report func(context.Context, map[string]float64) (map[string]float64, error)) {
	for began := time.Now(); wait.Pause(ctx, shareInterval); {
		now := time.Now()
		demand := l.demand(now.Sub(began), now)
		if began = now; len(demand) == 0 {
			continue
		}
		ctx, cancel := context.WithTimeout(ctx, shareInterval)
		others, err := report(ctx, demand)
		if cancel(); err != nil {
			continue // The shares stay as they are.
		}
		for account, own := range demand {
			l.reshare(account, limitOf(account), own, others[account], time.Now())
		}
	}
}
