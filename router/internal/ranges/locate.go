package ranges

import (
	"context"
	"sync"

	"golang.org/x/sync/errgroup"

	"trestle/proto/clusterpb"
	"trestle/proto/errcode"
	"trestle/proto/keys"
)

// Locate returns the range that holds key, and where it is thought to end.
func (c *Client) Locate(ctx context.Context, key []byte) (rangeID uint64, end []byte, err error) {
	rt, end, err := c.locate(ctx, key)
	if err != nil {
		return 0, nil, err
	}
	return rt.id, end, nil
}

func (c *Client) locate(ctx context.Context, key []byte) (*route, []byte, error) {
	for backoff := newBackoff(); ; {
		rt, end := c.directory.find(key)
		if end != nil {
			return rt, end, nil
		}
		if rt != nil && c.askForHolder(ctx, rt, key) {
			continue
		}
		if !backoff.Pause(ctx) {
			return nil, nil, unavailable()
		}
	}
}

// discover returns the route of a range by its id. For one that the catalog doesn't list, it asks the nodes.
func (c *Client) discover(ctx context.Context, rangeID uint64) (*route, error) {
	if rt := c.directory.route(rangeID); rt != nil {
		return rt, nil
	}
	for _, node := range c.cluster.Nodes() {
		asking, cancel := context.WithTimeout(ctx, locateTimeout)
		resp, _ := c.cluster.Call(asking, node, locateRequest(rangeID, nil))
		if cancel(); resp.GetMerged() {
			return nil, clusterpb.ErrMerged
		} else if resp.GetRange() != nil {
			return c.directory.learn(resp.Range), nil
		}
	}
	return nil, errcode.New(errcode.ResourceNotFound, "Range %d is not known.", rangeID)
}

// askForHolder reports whether a node of the range before key could name the range that now holds it.
// The catalog will say the same, but up to a second later.
func (c *Client) askForHolder(ctx context.Context, before *route, key []byte) bool {
	ctx, cancel := context.WithTimeout(ctx, locateTimeout)
	defer cancel()
	for _, node := range append([]string{before.lastLeader()}, c.candidates(before)...) {
		if node == "" {
			continue
		}
		resp, _ := c.cluster.Call(ctx, node, locateRequest(before.id, key))
		if resp.GetMerged() {
			c.directory.noteMerged(before)
			return true
		}
		if holder := resp.GetLocate().GetHolder(); holder != nil {
			c.directory.learn(holder)
		}
		if _, end := c.directory.find(key); end != nil {
			return true
		}
	}
	return false
}

// SendToKey sends a request to the range that holds key, whichever that turns out to be.
func (c *Client) SendToKey(ctx context.Context, key []byte, req *clusterpb.CallRequest) (*clusterpb.CallResponse, error) {
	for {
		rt, _, err := c.locate(ctx, key)
		if err != nil {
			return nil, err
		}
		resp, err := c.send(ctx, rt, req)
		if resp.GetRefusal() != clusterpb.Refusal_REFUSAL_WRONG_RANGE {
			return resp, err
		}
	}
}

// ReadNearby is SendToKey for a large read. It first offers that to this node's replica, if it is a follower, so that the
// result need not cross the network. The follower asks the leader for a read index, and so the read is as linearizable.
func (c *Client) ReadNearby(ctx context.Context, key []byte, req *clusterpb.CallRequest) (*clusterpb.CallResponse, error) {
	rt, _ := c.directory.find(key)
	if self := c.cluster.Self(); rt != nil && rt.lastLeader() != self && rt.current().MemberOn(self) != nil {
		resp, err := c.cluster.Call(ctx, self, &clusterpb.CallRequest{RangeId: rt.id, Kind: req.Kind, FollowerRead: true})
		if err == nil && resp.Refusal == clusterpb.Refusal_REFUSAL_UNSPECIFIED {
			return resp, nil
		}
	}
	return c.SendToKey(ctx, key, req)
}

// AskAcross is SendAcross for a read, which goes to all the ranges at once. Their responses come in no order.
func (c *Client) AskAcross(ctx context.Context, remaining keys.Spans, request func() *clusterpb.CallRequest, visit func(*clusterpb.CallResponse)) error {
	var parts []keys.Spans
	for len(remaining) > 0 {
		_, end, err := c.locate(ctx, remaining[0].Start)
		if err != nil {
			return err
		}
		parts = append(parts, remaining.Within(keys.Span{End: end}))
		remaining = remaining.Within(keys.Span{Start: end, End: keys.AllEntities().End})
	}
	var visiting sync.Mutex
	asking, ctx := errgroup.WithContext(ctx)
	for _, part := range parts {
		asking.Go(func() error {
			return c.SendAcross(ctx, part, request, func(resp *clusterpb.CallResponse) {
				visiting.Lock()
				defer visiting.Unlock()
				visit(resp)
			})
		})
	}
	return asking.Wait()
}

// SendAcross sends requests to ranges until their own spans have covered some keys. It is for what a split or a merge
// passes on, and may reach a key more than once. visit, if not nil, is given the responses that cover the keys.
func (c *Client) SendAcross(ctx context.Context, remaining keys.Spans, request func() *clusterpb.CallRequest, visit func(*clusterpb.CallResponse)) error {
	for len(remaining) > 0 {
		rt, _, err := c.locate(ctx, remaining[0].Start)
		if err != nil {
			return err
		}
		before := rt.current()
		resp, err := c.send(ctx, rt, request())
		if err != nil {
			return err
		}
		// Only a range that has not changed is sure to have had all of its span during the request.
		if span := keys.SpanOf(before.Span); resp.Range.GetGeneration() == before.Generation && span.Contains(remaining[0].Start) {
			remaining = remaining.Within(keys.Span{Start: span.End, End: keys.AllEntities().End})
			if visit != nil {
				visit(resp)
			}
		}
	}
	return nil
}
