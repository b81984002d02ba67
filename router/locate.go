package router

import (
	"context"

	"trestle/proto/clusterpb"
	"trestle/proto/keys"
	"trestle/proto/wait"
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
		if !wait.Pause(ctx, pause) {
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

// acrossTable sends requests to ranges until their own spans have covered a table. It is for what a split passes
// on to its child, and may reach a child both ways. visit, if not nil, is given each response.
func (r *Router) acrossTable(ctx context.Context, table *clusterpb.TableLayout, request func() *clusterpb.CallRequest, visit func(*clusterpb.CallResponse)) error {
	remaining := keys.TableOf(table).KeySpans(keys.Spans{keys.AllPositions()})
	for len(remaining) > 0 {
		rt, _, err := r.locate(ctx, remaining[0].Start)
		if err != nil {
			return err
		}
		resp, err := r.send(ctx, rt, request())
		if err != nil {
			return err
		}
		// This span is from after the request, and spans only shrink, so the request covered all of it.
		if span := keys.SpanOf(resp.Range.Span); span.Contains(remaining[0].Start) {
			remaining = remaining.Within(keys.Span{Start: span.End, End: keys.AllEntities().End})
			if visit != nil {
				visit(resp)
			}
		}
	}
	return nil
}
