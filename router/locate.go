package router

import (
	"context"

	"trestle/partition/rounds"
	"trestle/proto/clusterpb"
)

// locate returns the range that holds key, and where it is thought to end.
func (r *Router) locate(ctx context.Context, key []byte) (*route, []byte, error) {
	for pause := minPause; ; pause = min(2*pause, maxPause) {
		rt, end := r.directory.find(key)
		if end != nil {
			return rt, end, nil
		}
		if rt != nil && r.askForChild(ctx, rt, key) {
			continue
		}
		if !rounds.Pause(ctx, pause) {
			return nil, nil, unavailable()
		}
	}
}

// askForChild reports whether a split range's node could name the range that now holds key.
// The catalog will say the same, but up to a second later.
func (r *Router) askForChild(ctx context.Context, parent *route, key []byte) bool {
	ctx, cancel := context.WithTimeout(ctx, locateEvery)
	defer cancel()
	for _, node := range append([]string{parent.lastLeader()}, r.candidates(parent)...) {
		if node == "" {
			continue
		}
		resp, _ := r.cluster.Call(ctx, node, locateRequest(parent, key))
		if child := resp.GetLocate().GetHolder(); child != nil {
			r.directory.learn(child)
			_, end := r.directory.find(key)
			return end != nil
		}
	}
	return false
}

func locateRequest(rt *route, key []byte) *clusterpb.CallRequest {
	return &clusterpb.CallRequest{RangeId: rt.id, Kind: &clusterpb.CallRequest_Locate{Locate: &clusterpb.LocateRequest{Key: key}}}
}

// sendToKey sends a request to the range that holds key, whichever that turns out to be.
func (r *Router) sendToKey(ctx context.Context, key []byte, req *clusterpb.CallRequest) (*clusterpb.CallResponse, error) {
	for {
		rt, _, err := r.locate(ctx, key)
		if err != nil {
			return nil, err
		}
		resp, err := r.send(ctx, rt, req)
		if resp.GetRefusal() != clusterpb.Refusal_REFUSAL_WRONG_RANGE {
			return resp, err
		}
	}
}
