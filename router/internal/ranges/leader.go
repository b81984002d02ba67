package ranges

import (
	"context"
	"errors"
	"slices"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/keys"
	"trestle/proto/tracing"
	"trestle/proto/wait"
)

// candidates returns the nodes that may hold a range.
func (c *Client) candidates(rt *route) []string {
	var nodes []string
	for _, member := range rt.current().Members {
		nodes = append(nodes, member.Node)
	}
	// The catalog says where every other range is, but has to be found by asking around.
	if rt.id == keys.CatalogID {
		for _, node := range c.cluster.Nodes() {
			if !slices.Contains(nodes, node) {
				nodes = append(nodes, node)
			}
		}
	}
	return nodes
}

// leaderSearch chooses the nodes to try, in rounds that try each at most once.
type leaderSearch struct {
	client  *Client
	route   *route
	tried   []string
	backoff wait.Backoff
}

// next returns the node to try, which is hint if this round hasn't tried it, or "" once ctx has ended.
func (s *leaderSearch) next(ctx context.Context, hint string) string {
	for ctx.Err() == nil {
		if node := s.untried(hint); node != "" {
			s.tried = append(s.tried, node)
			return node
		}
		s.tried = s.tried[:0]
		s.backoff.Pause(ctx)
	}
	return ""
}

func (s *leaderSearch) untried(hint string) string {
	if hint != "" && !slices.Contains(s.tried, hint) {
		return hint
	}
	// This node's own replica answers at once, and knows who leads.
	candidates := s.client.candidates(s.route)
	if self := s.client.cluster.Self(); slices.Contains(candidates, self) {
		candidates = slices.Insert(candidates, 0, self)
	}
	for _, node := range candidates {
		if !slices.Contains(s.tried, node) {
			return node
		}
	}
	return ""
}

// supersededError is why a try was abandoned: the named node leads the range.
type supersededError string

func (node supersededError) Error() string { return "node " + string(node) + " leads the range" }
func (supersededError) Unwrap() error      { return ErrSuperseded }

// try makes one call. With an error, it may still return a response that names the leader.
func (c *Client) try(ctx context.Context, rt *route, node string, req *clusterpb.CallRequest) (*clusterpb.CallResponse, error) {
	// With one replica, and that on this node, there is nowhere else to turn. A point read here gives up by itself.
	if node != c.cluster.Self() || len(rt.current().Members) != 1 && req.GetGet() == nil {
		delay := suspectAfter
		if req.GetSync().GetWait() {
			delay = suspectWatchAfter
		} else if req.GetAwaitChange() != nil {
			delay += clusterpb.AwaitChangeTime
		}
		watched, abandon := context.WithCancelCause(ctx)
		defer abandon(nil)
		defer time.AfterFunc(delay, func() { abandon(c.watchTry(watched, rt, node)) }).Stop()
		ctx = watched
	}

	resp, err := c.cluster.Call(ctx, node, req)
	if err != nil {
		if leader, ok := errors.AsType[supersededError](context.Cause(ctx)); ok {
			resp = &clusterpb.CallResponse{Leader: string(leader)}
		}
		return resp, err
	}
	c.directory.hear(rt, resp)
	return resp, nil
}

// watchTry returns when a try should be abandoned. A frozen node gives no sign, and a timeout short
// enough to catch it would repeat work that is only slow. So this asks the other replicas who leads.
func (c *Client) watchTry(ctx context.Context, rt *route, suspect string) error {
	ctx, cancel := context.WithTimeout(tracing.Without(ctx), maxTryTime) // Its polls would use up the request's spans.
	defer cancel()
	for more := true; more; more = wait.Pause(ctx, locateEvery) {
		round, endRound := context.WithTimeout(ctx, locateTimeout)
		for _, node := range c.candidates(rt) {
			if node == suspect {
				continue
			}
			if resp, err := c.cluster.Call(round, node, locateRequest(rt.id, nil)); err == nil && resp.Leader != "" && resp.Leader != suspect {
				endRound()
				return supersededError(resp.Leader)
			}
		}
		endRound()
	}
	return ctx.Err()
}
