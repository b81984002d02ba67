package ranges

import (
	"context"
	"errors"

	"trestle/proto/clusterpb"
	"trestle/proto/errcode"
)

// Explain returns the error for a read of a range that has run out of time.
func (c *Client) Explain(ctx context.Context, rangeID uint64) error {
	if c.isLed(ctx, c.directory.route(rangeID)) {
		return tooSlow(false)
	}
	return unavailable()
}

// isLed is for a request that has run out of time. A leader steps down soon after it loses its majority,
// so a range that has one is only busy.
func (c *Client) isLed(ctx context.Context, rt *route) bool {
	if !errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return false
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), AnswerTime/2)
	defer cancel()
	node := rt.lastLeader()
	if self := c.cluster.Self(); rt.current().MemberOn(self) != nil {
		node = self
	}
	if node == "" {
		return false
	}
	resp, _ := c.cluster.Call(ctx, node, locateRequest(rt.id, nil))
	return resp.GetLeader() != ""
}

func tooSlow(inDoubt bool) *errcode.Error {
	if inDoubt {
		return errcode.New(errcode.OperationTimedOut, "The server is busy, and did not confirm the write in time. It may or may not have happened.")
	}
	return errcode.New(errcode.ServerBusy, "The server is busy, and did not carry out the request in time. Try again later.")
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
