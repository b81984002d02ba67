package router

import (
	"context"
	"time"

	"trestle/proto/entity"
	"trestle/proto/keys"
	"trestle/router/admission"
)

// A client that takes nothing of its answer for answerTimeout is cut off if others need the room,
// and after maxAnswerWait in any case.
const (
	answerTimeout = 10 * time.Second
	maxAnswerWait = 5 * time.Minute
)

// Room is the memory that one request may use. A nil Room is that of the node's own work, and has no limit.
//
// What a read costs is known only once it is done. So a read that finds no room for its result drops it, waits
// for that much, and reads again. Nothing that waits holds more than its request.
type Room struct {
	pool   *admission.Pool
	ticket admission.Ticket
	// bytes is the request's size, and plan the cost of its query's spans.
	bytes, plan int64
}

type roomKey struct{}

// Context returns the context for the request's calls of the Router, which must come one at a time.
func (r *Room) Context(ctx context.Context) context.Context {
	return context.WithValue(ctx, roomKey{}, r)
}

func roomOf(ctx context.Context) *Room {
	room, _ := ctx.Value(roomKey{}).(*Room)
	return room
}

func (r *Room) with(answer int64) int64 { return requestCost(r.bytes) + r.plan + answer - smallAnswer }

// hope and need report whether there is room for an answer of some cost, as those of a Ticket do.
func (r *Room) hope(answer int64) bool { return r == nil || r.ticket.Hope(r.with(answer)) }
func (r *Room) need(answer int64) bool { return r == nil || r.ticket.Need(r.with(answer)) }

func (r *Room) await(ctx context.Context, answer int64) error {
	return r.ticket.Await(ctx, r.with(answer), waitingCost(r.bytes))
}

// addPlan makes room for a query's spans, which may take far more than the filter that they come from.
func (r *Room) addPlan(ctx context.Context, spans keys.Spans) error {
	if r == nil || len(spans) <= 1 {
		return nil
	}
	if r.plan = spansCost(spans); r.need(smallAnswer) {
		return nil
	}
	return r.ticket.Await(ctx, r.with(smallAnswer), waitingCost(r.bytes+r.plan/spanCopies))
}

// lower gives back what is beyond a cost, if that is worth taking the queue's lock for.
func (r *Room) lower(cost int64) {
	if r != nil && cost+admission.SmallBody < r.ticket.Amount() {
		r.ticket.Set(cost)
	}
}

// fitWrite gives back what a write has turned out not to need. Room that an earlier read took is still in use.
func (r *Room) fitWrite(ops []entity.Op) {
	if r != nil && r.ticket.Amount() <= requestCost(r.bytes) {
		r.lower(writeCost(r.bytes, ops))
	}
}

// Keep says that all is done but sending the answer, which holds some bytes until the client has taken it.
func (r *Room) Keep(bytes int) {
	if cost := requestOverhead - smallAnswer + int64(bytes); r != nil && cost > r.ticket.Amount() {
		r.ticket.Set(cost)
	} else {
		r.lower(cost)
	}
}

// Watch calls cut if the client is too slow to take its answer.
func (r *Room) Watch(cut func()) *admission.Watch {
	return r.pool.Watch(answerTimeout, maxAnswerWait, func(bool) { cut() })
}

// Release gives the room back.
func (r *Room) Release() {
	if r != nil {
		r.ticket.Release()
	}
}
