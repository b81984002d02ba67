package router

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/keys"
	"trestle/proto/tracing"
)

// An attempt cuts a transaction into a part for each range. It prepares all but the last, and commits with that.
//
// A part that meets a lock waits for it. That can't deadlock if the parts go in the order of their keys, since an attempt then
// waits only for keys above those that it holds. A first attempt prepares its parts all at once instead, and hardly waits.
const (
	// With more patience, the parts that a frozen router has left waiting would each take their locks, one after another.
	inOrderPatience  = time.Second
	parallelPatience = 20 * time.Millisecond
	// With more entities than this to return, the parts go in order so that the limit is noticed in time.
	maxParallelReturns = 4
	// After this long, the ranges are left to find out for themselves what has become of their locks.
	resolveTimeout = 2 * time.Second
)

// part is one range's share of an attempt.
type part struct {
	rangeID uint64
	keys    keys.Span
	*clusterpb.Transact
}

// attempt returns a failure, a commit or a conflict. After an error the transaction may have committed only if that is OperationTimedOut.
func (tx *transaction) attempt(ctx context.Context, inOrder bool) (outcome *clusterpb.Outcome, err error) {
	r, anchor := tx.router, tx.steps[len(tx.steps)-1].Key
	attempt := &clusterpb.Attempt{Id: rand.Uint64() | 1, Router: r.Self(), Anchor: anchor, Token: tx.token, Fingerprint: tx.fingerprint}
	parts, err := tx.cut(ctx, attempt)
	if err != nil {
		return nil, err
	}
	span := tracing.Start(ctx, "transaction attempt")
	defer func() { r.noteAttempt(span, outcome, err) }()
	ctx = span.Context(ctx)
	others, last := parts[:len(parts)-1], parts[len(parts)-1]
	if len(others) == 0 {
		return tx.send(ctx, last, inOrderPatience)
	}

	r.attempts.Store(attempt.Id, nil)
	locked, outcome, err := tx.prepare(ctx, others, inOrder || len(others) == 1 || tx.returning > maxParallelReturns)
	if errcode.Is(err, errcode.OperationTimedOut) {
		err = errcode.New(errcode.ServerBusy, "A range did not answer in time, and the transaction was not carried out. Try again later.")
	}
	// A failure is decided too, since the token may have an outcome already, or another try of it may be under way.
	if err == nil && !outcome.Conflict && (outcome.Failure == nil || !tx.readOnly) {
		if last.Failure = outcome.Failure; last.Failure == nil {
			last.Prepared, last.Returned, last.Locked = outcome.Prepared, outcome.Returned, locked.Proto()
		} else {
			last.Writes = nil
		}
		outcome, err = tx.send(ctx, last, inOrderPatience)
	}
	if errcode.Is(err, errcode.OperationTimedOut) {
		go r.resolve(locked, &clusterpb.Decide{Attempt: attempt, LockedAt: last.Prepared.GetFirst()}, nil)
	} else {
		go r.resolve(locked, &clusterpb.Decide{Attempt: attempt}, outcome.Resolution(attempt.Id))
	}
	return outcome, err
}

// cut goes by the directory. If that is out of date, a range refuses its part, and that is a conflict.
func (tx *transaction) cut(ctx context.Context, attempt *clusterpb.Attempt) (parts []part, err error) {
	for left := tx.steps; len(left) > 0; {
		rangeID, end, err := tx.router.ranges.Locate(ctx, left[0].Key)
		if err != nil {
			return nil, err
		}
		count, _ := slices.BinarySearchFunc(left, end, func(s step, end []byte) int { return bytes.Compare(s.Key, end) })
		p := part{rangeID, keys.Span{Start: left[0].Key, End: keys.After(left[count-1].Key)}, &clusterpb.Transact{
			Attempt: attempt, Prepare: count < len(left), Operations: uint32(len(tx.steps)), ReadOnly: tx.readOnly,
		}}
		p.fill(left[:count], tx.router.credential(ctx))
		parts, left = append(parts, p), left[count:]
	}
	return parts, nil
}

// fill gives the part one write for each table, with its operations in the client's order.
func (p part) fill(steps []step, credential string) {
	byTable := func(a, b step) int { return cmp.Or(cmp.Compare(a.layout.Id, b.layout.Id), a.place-b.place) }
	var write *clusterpb.Write
	for _, s := range slices.SortedFunc(slices.Values(steps), byTable) {
		if write.GetTableId() != s.layout.Id {
			write = &clusterpb.Write{TableId: s.layout.Id, Epoch: s.layout.Epoch, IgnoreCase: s.layout.IgnoreCase, Credential: credential}
			p.Writes = append(p.Writes, write)
		}
		write.Ops, write.Epoch, p.Places = append(write.Ops, s.Write_Op), min(write.Epoch, s.layout.Epoch), append(p.Places, uint32(s.place))
		if s.witness && !bytes.Equal(s.Key, p.Attempt.Anchor) {
			p.Witnesses = append(p.Witnesses, s.Key)
		}
	}
}

func (tx *transaction) send(ctx context.Context, p part, patience time.Duration) (*clusterpb.Outcome, error) {
	// A wait that outlasted the request would leave its outcome unknown.
	deadline, _ := ctx.Deadline()
	p.PatienceNanos = int64(min(patience, time.Until(deadline)/2))
	resp, err := tx.router.ranges.Send(ctx, p.rangeID, commandRequest(&clusterpb.Command{Kind: &clusterpb.Command_Transact{Transact: p.Transact}}))
	if errors.Is(err, clusterpb.ErrMerged) || resp.GetRefusal() == clusterpb.Refusal_REFUSAL_WRONG_RANGE {
		return &clusterpb.Outcome{Conflict: true}, nil
	}
	if anchor := tx.steps[len(tx.steps)-1]; !p.Prepare {
		tx.router.noteRoute(tx.Via, anchor.layout, anchor.Key, resp)
	}
	return resp.GetOutcome(), err
}

// prepare returns the keys that it may have locked, and the outcome of all the parts together.
func (tx *transaction) prepare(ctx context.Context, parts []part, inOrder bool) (locked keys.Spans, all *clusterpb.Outcome, err error) {
	outcomes, errs := make([]*clusterpb.Outcome, len(parts)), make([]error, len(parts))
	if !inOrder {
		var sending sync.WaitGroup
		for i, p := range parts {
			sending.Go(func() { outcomes[i], errs[i] = tx.send(ctx, p, parallelPatience) })
		}
		sending.Wait()
	}
	all = new(clusterpb.Outcome)
	for i, p := range parts {
		if inOrder && (err != nil || all.Conflict || all.Failure != nil) {
			break
		} else if inOrder {
			outcomes[i], errs[i] = tx.send(ctx, p, inOrderPatience)
		}
		if errs[i] != nil || outcomes[i].Prepared != nil {
			locked = append(locked, p.keys)
		}
		if err = cmp.Or(err, errs[i]); errs[i] == nil {
			if size := joinOutcome(all, outcomes[i]); err == nil && all.Failure == nil {
				err = keepGathered(ctx, size)
			}
		}
	}
	return locked, all, err
}

// joinOutcome adds a prepared part's outcome to that of the others. If it returns entities, the result is the size of all so far.
func joinOutcome(all, one *clusterpb.Outcome) (size int) {
	all.Conflict, all.RefusedTable = all.Conflict || one.Conflict, cmp.Or(all.RefusedTable, one.RefusedTable)
	if one.Failure != nil && (all.Failure == nil || one.Failure.Op < all.Failure.Op) {
		all.Failure = one.Failure
	}
	if one.Prepared != nil {
		all.Prepared = all.Prepared.Join(one.Prepared)
	}
	if all.Returned == nil {
		all.Returned = one.Returned
	}
	for i, value := range one.Returned {
		if len(value) > 0 {
			all.Returned[i] = value
		}
		size += len(all.Returned[i])
	}
	if size > entity.MaxReturnedBytes {
		all.Failure = cmp.Or(all.Failure, entity.ErrReturnsTooMuch.Outcome().Failure)
	}
	return size
}

// resolve ends an attempt, after its client has been answered. If it isn't told how, it has that decided.
func (r *Router) resolve(locked keys.Spans, decide *clusterpb.Decide, resolve *clusterpb.Resolve) {
	defer r.attempts.Delete(decide.Attempt.Id)
	ctx, cancel := context.WithTimeout(r.ctx, resolveTimeout)
	defer cancel()
	if resolve == nil {
		var err error
		if resolve, err = r.Decide(ctx, decide); err != nil {
			return
		}
	}
	request := func() *clusterpb.CallRequest { return commandRequest(resolve.Command()) }
	var sending sync.WaitGroup
	for part := range slices.Chunk(locked, 1) {
		sending.Go(func() { _ = r.ranges.SendAcross(ctx, part, request, nil) })
	}
	sending.Wait()
}

func (r *Router) noteAttempt(span *tracing.Span, outcome *clusterpb.Outcome, err error) {
	result := "committed"
	switch {
	case err != nil:
		result = "error"
	case outcome.Conflict:
		result = "conflict"
	case outcome.Failure != nil:
		result = "failed"
	}
	r.attemptsMade.WithLabelValues(result).Inc()
	span.Set(attribute.String("trestle.result", result))
	span.End()
}
