package router

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/errcode"
	"trestle/proto/keys"
	"trestle/proto/wait"
)

const (
	// After a round in which no replica served, the router pauses, for longer each time.
	minPause = 2 * time.Millisecond
	maxPause = 100 * time.Millisecond

	// A try that has run this long is checked on, in case its node is frozen or cut off.
	suspectAfter = 750 * time.Millisecond
	locateEvery  = 250 * time.Millisecond
	// No try runs longer than this, which leaves a scan its full time.
	maxTryTime = 10 * time.Second

	diskFullPatience = 2 * time.Second

	requestIDBytes = 16
)

// send delivers a request to the leader of one range, and returns once that has served it or has
// refused it for good, as in the wrong range or of a dropped table.
//
// A command keeps one request id through all its tries, and stays with this range even if the range
// has split meanwhile: only this range knows whether an earlier try was applied.
func (r *Router) send(ctx context.Context, rt *route, req *clusterpb.CallRequest) (*clusterpb.CallResponse, error) {
	req.RangeId, req.InDoubt = rt.id, false
	cmd := req.GetCommand()
	if cmd != nil {
		if err := r.checkVersion(ctx, cmd.Version()); err != nil {
			return nil, err
		}
		identify(cmd, rt)
	}
	var fullSince time.Time
	var failed bool
	search := leaderSearch{router: r, route: rt}
	for node := search.next(ctx, rt.lastLeader()); node != ""; {
		resp, err := r.try(ctx, rt, node, req)
		if failed = err != nil && ctx.Err() == nil; err != nil {
			req.InDoubt = req.InDoubt || cmd != nil && !errors.Is(err, ErrNotSent)
			node = search.next(ctx, resp.GetLeader())
			continue
		}
		switch resp.Refusal {
		case clusterpb.Refusal_REFUSAL_UNSPECIFIED, clusterpb.Refusal_REFUSAL_WRONG_RANGE, clusterpb.Refusal_REFUSAL_TABLE_DROPPED:
			rt.setLeader(node)
			return resp, nil
		case clusterpb.Refusal_REFUSAL_STALE_BASE:
			if req.InDoubt {
				return nil, unanswered(req)
			}
			identify(cmd, rt)
			continue
		case clusterpb.Refusal_REFUSAL_BUSY:
			if !req.InDoubt {
				return nil, errcode.New(errcode.ServerBusy, "The server is busy, and did not carry out the request. Try again later.")
			}
		case clusterpb.Refusal_REFUSAL_DISK_FULL:
			// If other replicas have room, one of them is about to be made the leader.
			if fullSince.IsZero() {
				fullSince = time.Now()
			} else if time.Since(fullSince) > diskFullPatience && !req.InDoubt {
				return nil, errcode.New(errcode.ServerBusy, "The server's disk is nearly full, so it takes only reads and deletes.")
			}
		case clusterpb.Refusal_REFUSAL_NOT_LEADER:
		default:
			req.InDoubt = cmd != nil
		}
		node = search.next(ctx, resp.Leader)
	}
	if !failed && r.isLed(ctx, rt) {
		return nil, tooSlow(req.InDoubt)
	}
	return nil, unanswered(req)
}

// isLed is for a request that has run out of time. A leader steps down soon after it loses its majority,
// so a range that has one is only busy.
func (r *Router) isLed(ctx context.Context, rt *route) bool {
	if !errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return false
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), maxAnswerTime/2)
	defer cancel()
	node := rt.lastLeader()
	if self := r.cluster.Self(); rt.current().MemberOn(self) != nil {
		node = self
	}
	if node == "" {
		return false
	}
	resp, _ := r.cluster.Call(ctx, node, locateRequest(rt, nil))
	return resp.GetLeader() != ""
}

func tooSlow(inDoubt bool) *errcode.Error {
	if inDoubt {
		return errcode.New(errcode.OperationTimedOut, "The server is busy, and did not confirm the write in time. It may or may not have happened.")
	}
	return errcode.New(errcode.ServerBusy, "The server is busy, and did not carry out the request in time. Try again later.")
}

// identify makes cmd a new request.
func identify(cmd *clusterpb.Command, rt *route) {
	cmd.RequestId, cmd.BaseIndex = make([]byte, requestIDBytes), rt.knownIndex()
	_, _ = rand.Read(cmd.RequestId) // It cannot fail.
}

func unanswered(req *clusterpb.CallRequest) *errcode.Error {
	if req.InDoubt {
		return errcode.New(errcode.OperationTimedOut,
			"A majority of the replicas did not confirm the write in time. It may or may not have happened.")
	}
	return unavailable()
}

func unavailable() *errcode.Error {
	return errcode.New(errcode.ServerBusy,
		"A majority of the replicas could not be reached in time, and the request was not carried out. Try again later.")
}

// candidates returns the nodes that may hold a range.
func (r *Router) candidates(rt *route) []string {
	var nodes []string
	for _, member := range rt.current().Members {
		nodes = append(nodes, member.Node)
	}
	// The catalog says where every other range is, but has to be found by asking around.
	if rt.id == keys.CatalogID {
		for _, node := range r.cluster.Nodes() {
			if !slices.Contains(nodes, node) {
				nodes = append(nodes, node)
			}
		}
	}
	return nodes
}

// leaderSearch chooses the nodes to try, in rounds that try each at most once.
type leaderSearch struct {
	router *Router
	route  *route
	tried  []string
	pause  time.Duration
}

// next returns the node to try, which is hint if this round hasn't tried it, or "" once ctx has ended.
func (s *leaderSearch) next(ctx context.Context, hint string) string {
	for ctx.Err() == nil {
		if node := s.untried(hint); node != "" {
			s.tried = append(s.tried, node)
			return node
		}
		s.tried, s.pause = s.tried[:0], min(max(2*s.pause, minPause), maxPause)
		wait.Pause(ctx, s.pause)
	}
	return ""
}

func (s *leaderSearch) untried(hint string) string {
	if hint != "" && !slices.Contains(s.tried, hint) {
		return hint
	}
	// This node's own replica answers at once, and knows who leads.
	candidates := s.router.candidates(s.route)
	if self := s.router.cluster.Self(); slices.Contains(candidates, self) {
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

// try makes one call. With an error, it may still return a response that names the leader.
func (r *Router) try(ctx context.Context, rt *route, node string, req *clusterpb.CallRequest) (*clusterpb.CallResponse, error) {
	// With one replica, and that on this node, there is nowhere else to turn.
	if members := rt.current().Members; len(members) != 1 || node != r.cluster.Self() {
		patience := suspectAfter
		if req.GetSync().GetWait() {
			patience = watchPatience
		}
		watched, abandon := context.WithCancelCause(ctx)
		defer abandon(nil)
		defer time.AfterFunc(patience, func() { abandon(r.watchTry(watched, rt, node)) }).Stop()
		ctx = watched
	}

	resp, err := r.cluster.Call(ctx, node, req)
	if err != nil {
		if leader, ok := errors.AsType[supersededError](context.Cause(ctx)); ok {
			resp = &clusterpb.CallResponse{Leader: string(leader)}
		}
		return resp, err
	}
	rt.learn(resp.Range, resp.Index)
	return resp, nil
}

// watchTry returns when a try should be abandoned. A frozen node gives no sign, and a timeout short
// enough to catch it would repeat work that is only slow. So this asks the other replicas who leads.
func (r *Router) watchTry(ctx context.Context, rt *route, suspect string) error {
	ctx, cancel := context.WithTimeout(ctx, maxTryTime)
	defer cancel()
	for ctx.Err() == nil {
		round, endRound := context.WithTimeout(ctx, locateEvery)
		for _, node := range r.candidates(rt) {
			if node == suspect {
				continue
			}
			if resp, err := r.cluster.Call(round, node, locateRequest(rt, nil)); err == nil && resp.Leader != "" && resp.Leader != suspect {
				endRound()
				return supersededError(resp.Leader)
			}
		}
		<-round.Done()
		endRound()
	}
	return ctx.Err()
}
