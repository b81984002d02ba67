package datarange

import (
	"bytes"
	"context"

	"trestle/partition/internal/replica"
	"trestle/partition/internal/table"
	"trestle/proto/clusterpb"
	"trestle/proto/keys"
)

func (r *Range) readJournal(ctx context.Context, req *clusterpb.JournalRequest) (*clusterpb.JournalResponse, error) {
	if err := r.Group.Read(ctx); err != nil {
		return nil, err
	}
	now, err := r.Now(ctx)
	if err != nil {
		return nil, err
	}
	var retired []*clusterpb.RetiredExpiry
	if req.WithRetired {
		// This comes before the state, which then has the deletes of any rule that is gone.
		retired = r.Tables.Retired(r.Span())
	}
	// A lock that comes after this state has a time beyond its closed one.
	state := r.State()
	settled := min(state.Closed, int64(r.Tables.OldestLock()-1))
	if err := r.awaitWhole(ctx, r.Tables.Unfinished()...); err != nil {
		return nil, err
	}
	span := keys.SpanOf(state.Range.Span)
	if req.Keys != nil {
		if !span.Contains(req.Keys.Start) {
			return nil, replica.RefusedError(clusterpb.Refusal_REFUSAL_WRONG_RANGE)
		}
		span = span.Intersect(keys.SpanOf(req.Keys))
	}
	chunk, err := table.ReadJournal(r.Store.State, span, req)
	r.Store.Must(err)
	chunk.Latest, chunk.Settled, chunk.Retired = table.LatestTime(state, now.Earliest), settled, retired
	// As in checkRead, these checks come after the read.
	if pin := table.FindLease(r.State().GetPins(), req.Pin); pin == nil || pin.Since > keys.JournalThrough(req.From) {
		chunk = &clusterpb.JournalResponse{NotKept: true}
	}
	return chunk, r.checkSpan(bytes.Compare(span.End, r.Span().End) <= 0)
}
