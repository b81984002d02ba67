package router

import (
	"context"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/errcode"
	"trestle/proto/keys"
	"trestle/proto/wait"
	"trestle/router/internal/ranges"
	"trestle/router/internal/ratelimit"
)

func (r *Router) rateLimit(account string) uint32 { return r.catalog.Account(account).GetRateLimit() }

func (r *Router) checkRate(account string) error {
	limit := r.rateLimit(account)
	if limit == 0 || r.rates.Allow(account, limit, time.Now()) {
		return nil
	}
	return errcode.New(errcode.ServerBusy, "The account is over its limit of %d requests a second. Try again later.", limit)
}

// AwaitRate counts one more page of an admitted request against the account's rate limit, and waits until that allows it.
func (r *Router) AwaitRate(ctx context.Context, account string) error {
	for {
		if err := r.checkRate(account); err == nil || !wait.Pause(ctx, ranges.LongestPause) {
			return err
		}
	}
}

func (r *Router) reportDemand(ctx context.Context, demand map[string]float64) (map[string]float64, error) {
	req := &clusterpb.DemandRequest{Node: r.cluster.Self(), Accounts: demand}
	resp, err := r.ranges.Send(ctx, keys.CatalogID, &clusterpb.CallRequest{Kind: &clusterpb.CallRequest_Demand{Demand: req}})
	return resp.GetDemand().GetOthers(), err
}

// Handler serves the calls that routers make to one node.
type Handler = func(context.Context, *clusterpb.CallRequest) (*clusterpb.CallResponse, error)

// WithRateExchange answers routers' reports of demand while the node leads the catalog, and leaves all else to its replicas.
func WithRateExchange(node string, replicas Handler) Handler {
	exchange := new(ratelimit.Exchange)
	return func(ctx context.Context, req *clusterpb.CallRequest) (*clusterpb.CallResponse, error) {
		if req.GetDemand() == nil {
			return replicas(ctx, req)
		}
		resp, err := replicas(ctx, &clusterpb.CallRequest{RangeId: keys.CatalogID, Kind: &clusterpb.CallRequest_Locate{Locate: &clusterpb.LocateRequest{}}})
		if err != nil || resp.Leader != node {
			return &clusterpb.CallResponse{Refusal: clusterpb.Refusal_REFUSAL_NOT_LEADER, Leader: resp.GetLeader()}, err
		}
		resp.Kind = &clusterpb.CallResponse_Demand{Demand: exchange.Report(req.GetDemand(), time.Now())}
		return resp, nil
	}
}
