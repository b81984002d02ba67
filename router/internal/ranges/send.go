package ranges

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/errcode"
	"trestle/proto/wait"
)

const (
	// After a round in which no replica served, a request pauses, for longer each time.
	FirstPause   = 2 * time.Millisecond
	LongestPause = 100 * time.Millisecond

	// AnswerTime is how long before its caller's deadline a request should end, so that a failure is explained in time.
	AnswerTime = 250 * time.Millisecond

	// A try that has run this long is checked on, in case its node is frozen or cut off.
	suspectAfter = 400 * time.Millisecond
	// The catalog's leader answers a watch sooner than this, even if nothing has changed.
	suspectWatchAfter = 6 * time.Second
	locateEvery       = 100 * time.Millisecond
	// Another node has this long to say where a range is.
	locateTimeout = 250 * time.Millisecond
	// No try runs longer than this, which leaves a scan its full time.
	maxTryTime = 10 * time.Second

	diskFullTimeout = 2 * time.Second

	requestIDBytes = 16
)

func newBackoff() wait.Backoff { return wait.Backoff{First: FirstPause, Longest: LongestPause} }

// Send delivers a request to the leader of one range, and returns once that has served it or has refused it for good.
// It fails with clusterpb.ErrMerged if the range is gone without having served it.
func (c *Client) Send(ctx context.Context, rangeID uint64, req *clusterpb.CallRequest) (*clusterpb.CallResponse, error) {
	rt, err := c.discover(ctx, rangeID)
	if err != nil {
		return nil, err
	}
	resp, err := c.send(ctx, rt, req)
	if resp.GetMerged() && resp.Kind == nil {
		return nil, clusterpb.ErrMerged
	}
	return resp, err
}

// Resend is Send for a command that has its request id and base already, and that other routers may have sent too.
// It never gives the command new ones, and so may return a refusal of its base. The caller sets req.InDoubt.
func (c *Client) Resend(ctx context.Context, rangeID uint64, req *clusterpb.CallRequest) (*clusterpb.CallResponse, error) {
	rt := c.directory.route(rangeID)
	switch {
	case rt != nil:
		return c.deliver(ctx, rt, req, false)
	case req.InDoubt:
		return nil, unanswered(req)
	default:
		return &clusterpb.CallResponse{Refusal: clusterpb.Refusal_REFUSAL_WRONG_RANGE}, nil
	}
}

func (c *Client) send(ctx context.Context, rt *route, req *clusterpb.CallRequest) (*clusterpb.CallResponse, error) {
	// Resolving locks is safe to repeat, so the range need keep no outcome of it.
	if req.InDoubt = false; req.GetCommand() != nil && req.GetCommand().GetResolve() == nil {
		identify(req.GetCommand(), rt.knownIndex())
	}
	return c.deliver(ctx, rt, req, true)
}

// A command keeps one request id through all its tries, and stays with this range even if the range
// has split or merged meanwhile: only this range knows whether an earlier try was applied.
func (c *Client) deliver(ctx context.Context, rt *route, req *clusterpb.CallRequest, ownID bool) (*clusterpb.CallResponse, error) {
	req.RangeId = rt.id
	cmd := req.GetCommand()
	if cmd != nil {
		if err := c.checkVersion(ctx, cmd.Version()); err != nil {
			return nil, err
		}
	}
	var fullSince time.Time
	var failed bool
	search := leaderSearch{client: c, route: rt, backoff: newBackoff()}
	for node := search.next(ctx, rt.lastLeader()); node != ""; {
		if rt.merged.Load() && !req.InDoubt {
			return &clusterpb.CallResponse{Merged: true, Refusal: clusterpb.Refusal_REFUSAL_WRONG_RANGE}, nil
		}
		resp, err := c.try(ctx, rt, node, req)
		if failed = err != nil && ctx.Err() == nil; err != nil {
			req.InDoubt = req.InDoubt || cmd != nil && !errors.Is(err, ErrNotSent)
			node = search.next(ctx, resp.GetLeader())
			continue
		}
		if resp.Refusal.IsFinal() {
			rt.setLeader(node)
			return resp, nil
		}
		switch resp.Refusal {
		case clusterpb.Refusal_REFUSAL_STALE_BASE:
			if req.InDoubt {
				return nil, unanswered(req)
			} else if !ownID {
				return resp, nil
			}
			identify(cmd, resp.Index)
			continue
		case clusterpb.Refusal_REFUSAL_BUSY:
			if !req.InDoubt {
				return nil, errcode.New(errcode.ServerBusy, "The server is busy, and did not carry out the request. Try again later.")
			}
		case clusterpb.Refusal_REFUSAL_DISK_FULL:
			// If other replicas have room, one of them is about to be made the leader.
			if fullSince.IsZero() {
				fullSince = time.Now()
			} else if time.Since(fullSince) > diskFullTimeout && !req.InDoubt {
				return nil, errcode.New(errcode.ServerBusy, "The server's disk is nearly full, so it takes only reads and deletes.")
			}
		case clusterpb.Refusal_REFUSAL_NOT_LEADER, clusterpb.Refusal_REFUSAL_MERGING, clusterpb.Refusal_REFUSAL_LOCKED:
		default:
			req.InDoubt = cmd != nil
		}
		node = search.next(ctx, resp.Leader)
	}
	if !failed && c.isLed(ctx, rt) {
		return nil, tooSlow(req.InDoubt)
	}
	return nil, unanswered(req)
}

// identify makes cmd a new request.
func identify(cmd *clusterpb.Command, base uint64) {
	cmd.RequestId, cmd.BaseIndex = make([]byte, requestIDBytes), base
	_, _ = rand.Read(cmd.RequestId) // It cannot fail.
}
