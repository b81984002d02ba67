package ratelimit

import (
	"maps"
	"sync"
	"time"

	"trestle/proto/clusterpb"
)

// Routers report every half second for as long as they have demand.
const demandLifetime = 1500 * time.Millisecond

// Exchange is where routers tell each other, through the catalog's leader, how busy they are with each account
// that has a rate limit. It is not replicated: a new leader has it all again within a round.
type Exchange struct {
	mu     sync.Mutex
	byNode map[string]demand
}

type demand struct {
	accounts map[string]float64
	heardAt  time.Time
}

// Report notes one router's demand, and returns that of the others.
func (d *Exchange) Report(req *clusterpb.DemandRequest, now time.Time) *clusterpb.DemandResponse {
	d.mu.Lock()
	defer d.mu.Unlock()
	maps.DeleteFunc(d.byNode, func(node string, old demand) bool { return node == req.Node || now.Sub(old.heardAt) > demandLifetime })
	others := make(map[string]float64, len(req.Accounts))
	for _, other := range d.byNode {
		for account := range req.Accounts {
			others[account] += other.accounts[account]
		}
	}
	if d.byNode == nil {
		d.byNode = make(map[string]demand)
	}
	d.byNode[req.Node] = demand{req.Accounts, now}
	return &clusterpb.DemandResponse{Others: others}
}
