package partition

import (
	"bytes"
	"context"
	"time"

	"trestle/partition/consensus"
	"trestle/partition/entity"
	"trestle/partition/filter"
	"trestle/partition/keys"
	"trestle/partition/table"
	"trestle/proto/clusterpb"
)

// A follower whose store has not caught up with its own state in this time leaves the scan to the leader.
const confirmedPatience = 250 * time.Millisecond

func (r *replica) get(ctx context.Context, req *clusterpb.GetRequest) (*clusterpb.GetResponse, error) {
	if err := r.group.Read(ctx); err != nil {
		return nil, err
	}
	now, err := r.timeFor(ctx, req.TableId)
	if err != nil {
		return nil, err
	}
	r.load.record(req.Key, 1)
	found, err := r.table.Get(r.node.store.state, req, now)
	r.node.must(err)
	return found, r.checkRead(req.TableId, r.span().Contains(req.Key))
}

func (r *replica) scan(ctx context.Context, req *clusterpb.ScanRequest) (*clusterpb.ScanResponse, error) {
	deadline := time.Now().Add(time.Duration(req.MaxNanos))
	match, err := filter.ParseFor(req.Filter, entity.RulesOf(req.Table))
	if err != nil {
		return nil, err
	}
	if req.Confirmed {
		patience, cancel := context.WithTimeout(ctx, confirmedPatience)
		defer cancel()
		err = r.group.AwaitApplied(patience, req.CallerIndex)
	} else if err = r.group.Read(ctx); err == nil {
		var now entity.Ticks
		now, err = r.timeFor(ctx, req.Table.Id)
		req.Now = int64(now)
	}
	if err != nil {
		return nil, err
	}
	asked, held := keys.SpanOf(req.Keys), r.span()
	if !held.Contains(asked.Start) {
		return nil, refusedError(clusterpb.Refusal_REFUSAL_WRONG_RANGE)
	}
	if !req.Confirmed && req.CallerIndex >= r.state.Load().Index {
		r.load.recordScan(asked, 0)
		return &clusterpb.ScanResponse{CallerIsCurrent: true, Now: req.Now}, nil
	}
	chunk, err := r.readChunk(ctx, table.Scan{ScanRequest: req, Span: asked.Intersect(held), Match: match}, deadline)
	if err != nil {
		return nil, err
	}
	r.load.recordScan(asked, int(chunk.Looked))
	return chunk, r.checkRead(req.Table.Id, bytes.Compare(chunk.End, r.span().End) <= 0)
}

// checkRead comes after a read, to confirm that what was read was still this replica's to serve.
func (r *replica) checkRead(tableID uint64, withinSpan bool) error {
	switch {
	case r.stopped.Load():
		return consensus.ErrNotLeader
	case !withinSpan:
		return refusedError(clusterpb.Refusal_REFUSAL_WRONG_RANGE)
	case r.table.Dropped(tableID):
		return refusedError(clusterpb.Refusal_REFUSAL_TABLE_DROPPED)
	default:
		return nil
	}
}
