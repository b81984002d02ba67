package router

import (
	"context"

	"trestle/proto/clusterpb"
	"trestle/proto/errcode"
	"trestle/proto/registry"
)

// What follows is for the cluster's own upkeep, not for clients.

// Catalog returns the router's copy of the catalog, which may be behind. The caller must not update it.
func (r *Router) Catalog() *registry.Registry { return &r.catalog }

// Learn tells the router of a range that it may not have heard of.
func (r *Router) Learn(descriptor *clusterpb.RangeDescriptor) { r.directory.learn(descriptor) }

// CallRange sends a request to the leader of a range.
func (r *Router) CallRange(ctx context.Context, rangeID uint64, req *clusterpb.CallRequest) (*clusterpb.CallResponse, error) {
	rt := r.directory.route(rangeID)
	if rt == nil {
		return nil, errcode.New(errcode.ResourceNotFound, "Range %d is not known.", rangeID)
	}
	ctx, cancel := limit(ctx)
	defer cancel()
	return r.send(ctx, rt, req)
}

// RangeState returns a range's state as its leader confirms it.
func (r *Router) RangeState(ctx context.Context, rangeID uint64) (*clusterpb.RangeState, error) {
	resp, err := r.CallRange(ctx, rangeID, &clusterpb.CallRequest{Kind: &clusterpb.CallRequest_State{State: &clusterpb.StateRequest{}}})
	return resp.GetState(), err
}
