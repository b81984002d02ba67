package ranges

import (
	"context"

	"trestle/proto/clusterpb"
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
		if rt != nil && c.askForChild(ctx, rt, key) {
			continue
		}
		if !backoff.Pause(ctx) {
			return nil, nil, unavailable()
		}
	}
}

// askForChild reports whether a split range's node could name the range that now holds key.
// The catalog will say the same, but up to a second later.
func (c *Client) askForChild(ctx context.Context, parent *route, key []byte) bool {
	ctx, cancel := context.WithTimeout(ctx, locateTimeout)
	defer cancel()
	for _, node := range append([]string{parent.lastLeader()}, c.candidates(parent)...) {
		if node == "" {
			continue
		}
		resp, _ := c.cluster.Call(ctx, node, locateRequest(parent, key))
		if child := resp.GetLocate().GetHolder(); child != nil {
			c.directory.learn(child)
			_, end := c.directory.find(key)
			return end != nil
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

// SendAcross sends requests to ranges until their own spans have covered some keys. It is for what a split passes
// on to its child, and may reach a child both ways. visit, if not nil, is given each response.
func (c *Client) SendAcross(ctx context.Context, remaining keys.Spans, request func() *clusterpb.CallRequest, visit func(*clusterpb.CallResponse)) error {
	for len(remaining) > 0 {
		rt, _, err := c.locate(ctx, remaining[0].Start)
		if err != nil {
			return err
		}
		resp, err := c.send(ctx, rt, request())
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
