package router

import (
	"cmp"
	"context"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/keys"
)

// What follows is for leaders that hold locks, or Decisions, and need to know what has become of the rest of a transaction.

// A router that takes longer than this to say that it is at work is taken for dead.
const runningTimeout = 500 * time.Millisecond

// IsMaking reports whether this router is making an attempt.
func (r *Router) IsMaking(attempt uint64) bool {
	_, making := r.attempts.Load(attempt)
	return making
}

// IsRunning asks an attempt's own router whether it is making it.
func (r *Router) IsRunning(ctx context.Context, attempt *clusterpb.Attempt) bool {
	ctx, cancel := context.WithTimeout(ctx, runningTimeout)
	defer cancel()
	resp, _ := r.cluster.Call(ctx, attempt.Router, &clusterpb.CallRequest{Kind: &clusterpb.CallRequest_Attempt{Attempt: attempt.Id}})
	return resp.GetRunning()
}

// Decide aborts an attempt unless it has committed, and returns what to do with its locks.
func (r *Router) Decide(ctx context.Context, decide *clusterpb.Decide) (*clusterpb.Resolve, error) {
	resp, err := r.ranges.SendToKey(ctx, decide.Attempt.Anchor, commandRequest(&clusterpb.Command{Kind: &clusterpb.Command_Decide{Decide: decide}}))
	if err = cmp.Or(err, errcode.FromOutcome(resp.GetOutcome())); err != nil {
		return nil, err
	}
	return resp.GetOutcome().Resolution(decide.Attempt.Id), nil
}

// OldestLock returns the least time of any lock in the ranges that hold some keys, or entity.Never.
func (r *Router) OldestLock(ctx context.Context, spans keys.Spans) (entity.Ticks, error) {
	oldest := entity.Never
	err := r.ranges.AskAcross(ctx, spans, func() *clusterpb.CallRequest {
		return &clusterpb.CallRequest{Kind: &clusterpb.CallRequest_OldestLock{OldestLock: new(clusterpb.OldestLockRequest)}}
	}, func(resp *clusterpb.CallResponse) { oldest = min(oldest, entity.Ticks(resp.GetOldestLock())) })
	return oldest, err
}
