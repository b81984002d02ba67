package router

import (
	"context"

	"trestle/proto/clusterpb"
	"trestle/proto/registry"
)

// What follows is for the cluster's own upkeep, not for clients.

// Catalog returns the router's copy of the catalog, which may be behind. The caller must not update it.
func (r *Router) Catalog() *registry.Registry { return &r.catalog }

// CallRange sends a request to the leader of a range. It may fail with clusterpb.ErrMerged.
func (r *Router) CallRange(ctx context.Context, rangeID uint64, req *clusterpb.CallRequest) (*clusterpb.CallResponse, error) {
	ctx, cancel := limit(ctx)
	defer cancel()
	return r.ranges.Send(ctx, rangeID, req)
}

// RangeState returns a range's state as its leader confirms it.
func (r *Router) RangeState(ctx context.Context, rangeID uint64) (*clusterpb.RangeState, error) {
	resp, err := r.CallRange(ctx, rangeID, stateRequest())
	return resp.GetState(), err
}

// IsChanging reports whether a table's deletion, its handover or a change of its settings has yet to reach all its ranges.
func IsChanging(table *clusterpb.Table) bool {
	return table.Deleting || table.Handover != nil || table.PropagatedVersion < table.Settings.GetVersion()
}

// FinishChange takes such a change to its end. It is safe to repeat.
func (r *Router) FinishChange(ctx context.Context, table *clusterpb.Table) error {
	ctx, cancel := limit(ctx)
	defer cancel()
	return r.finishChange(ctx, table)
}

func (r *Router) finishChange(ctx context.Context, table *clusterpb.Table) error {
	switch {
	case table.Deleting:
		return r.finishDeletion(ctx, table)
	case table.Handover != nil:
		return r.finishHandover(ctx, table)
	default:
		return r.propagate(ctx, table)
	}
}
