package partition

import (
	"bytes"
	"context"
	"errors"
	"time"

	"trestle/partition/internal/consensus"
	"trestle/partition/internal/table"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/filter"
	"trestle/proto/keys"
)

// A follower whose store has not caught up with its own state in this time leaves the scan to the leader.
const confirmedPatience = 250 * time.Millisecond

// beginRead waits until the store holds every acknowledged write, and returns the time by which a table is read.
// For a table without expiry that is 0, and the read depends on no clock.
func (r *replica) beginRead(ctx context.Context, tableID uint64) (entity.Ticks, error) {
	if err := r.group.Read(ctx); err != nil || !r.table.State(tableID).Expires() {
		return 0, err
	}
	now, err := r.now(ctx)
	return now.Earliest, err
}

// readAt runs a read. If that meets an entity that only the leader's time has expired, it closes the range and
// runs it again, which is then enough.
func (r *replica) readAt(ctx context.Context, tableID uint64, now entity.Ticks, read func(table.ReadTime) error) error {
	err := read(table.ReadTime{Now: now, Closed: entity.Ticks(r.closer.at.Load())})
	if errors.Is(err, table.ErrNotClosed) {
		if err = r.closeAt(ctx, now); err == nil {
			err = read(table.ReadTime{Now: now, Closed: now})
		}
	}
	if now == 0 && r.table.State(tableID).Expires() {
		return consensus.ErrNotLeader // The table got its rule during the read.
	}
	return err
}

func (r *replica) get(ctx context.Context, req *clusterpb.GetRequest) (found *clusterpb.GetResponse, err error) {
	now, err := r.beginRead(ctx, req.TableId)
	if err != nil {
		return nil, err
	}
	r.load.record(req.Key, 1)
	err = r.readAt(ctx, req.TableId, now, func(at table.ReadTime) (err error) {
		if waitErr := r.whenWhole(ctx, func() { found, err = r.table.Get(r.node.store.state, req, at) }, req.TableId); waitErr != nil {
			return waitErr
		}
		if !errors.Is(err, table.ErrNotClosed) {
			r.node.must(err)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return found, r.checkRead(req.TableId, r.span().Contains(req.Key))
}

func (r *replica) scan(ctx context.Context, req *clusterpb.ScanRequest) (chunk *clusterpb.ScanResponse, err error) {
	deadline := time.Now().Add(time.Duration(req.MaxNanos))
	match, err := filter.ParseFor(req.Filter, entity.RulesOf(req.Table))
	if err != nil {
		return nil, err
	}
	now := entity.Ticks(req.Now)
	if req.Confirmed {
		patience, cancel := context.WithTimeout(ctx, confirmedPatience)
		defer cancel()
		err = r.group.AwaitApplied(patience, req.CallerIndex)
	} else {
		now, err = r.beginRead(ctx, req.Table.Id)
	}
	if err != nil {
		return nil, err
	}
	asked, held := keys.SpanOf(req.Keys), r.span()
	if !held.Contains(asked.Start) {
		return nil, refusedError(clusterpb.Refusal_REFUSAL_WRONG_RANGE)
	}
	// In a cluster of version 3, only the leader knows where the range is closed.
	if !req.Confirmed && req.CallerIndex >= r.state.Load().Index && (now == 0 || r.canClose()) {
		r.load.recordScan(asked, 0)
		return &clusterpb.ScanResponse{CallerIsCurrent: true, Now: int64(now)}, nil
	}
	// A follower that needs the range closed fails to close it, and the router turns to the leader.
	err = r.readAt(ctx, req.Table.Id, now, func(at table.ReadTime) (err error) {
		req.Now, req.Closed = int64(at.Now), int64(at.Closed)
		chunk, err = r.readChunk(ctx, table.Scan{ScanRequest: req, Span: asked.Intersect(held), Match: match}, deadline)
		return err
	})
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
