package datarange

import (
	"bytes"
	"context"
	"errors"
	"time"

	"trestle/partition/internal/consensus"
	"trestle/partition/internal/replica"
	"trestle/partition/internal/table"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/filter"
	"trestle/proto/keys"
	"trestle/proto/wait"
)

// beginRead waits until the store holds every acknowledged write, and returns the time by which a table is read.
// For a table without expiry that is 0, and the read depends on no clock.
func (r *Range) beginRead(ctx context.Context, tableID uint64) (entity.Ticks, error) {
	if err := r.Group.Read(ctx); err != nil || !r.Tables.State(tableID).Expires() {
		return 0, err
	}
	now, err := r.Now(ctx)
	return now.Earliest, err
}

// giveReadIndex is beginRead on a follower's behalf.
func (r *Range) giveReadIndex(ctx context.Context, req *clusterpb.ReadIndexRequest) (*clusterpb.ReadIndexResponse, error) {
	now, err := r.beginRead(ctx, req.TableId)
	if err != nil {
		return nil, err
	}
	r.Load.RecordScan(keys.SpanOf(req.Keys), 0)
	return &clusterpb.ReadIndexResponse{Index: r.State().Index, Now: int64(now)}, nil
}

// A follower hears of a commit only with the next entry, or after a timer. Rather than wait for that, it leaves a scan
// to the leader if it is behind to begin with, or doesn't reach the read index in this time.
const catchUpTimeout = 2 * time.Millisecond

// beginFollowerRead is beginRead by way of the leader's read index.
func (r *Range) beginFollowerRead(ctx context.Context, scan *clusterpb.ScanRequest) (entity.Ticks, error) {
	// In a cluster of version 3, only the leader knows where the range is closed.
	if r.Group.Behind() || r.Tables.State(scan.Table.Id).Expires() && !r.canClose() {
		return 0, consensus.ErrNotLeader
	}
	ask := &clusterpb.ReadIndexRequest{TableId: scan.Table.Id, Keys: scan.Keys}
	resp, err := r.shared.CallLeader(ctx, r.RangeID, &clusterpb.CallRequest{Kind: &clusterpb.CallRequest_ReadIndex{ReadIndex: ask}})
	if err != nil || resp.GetReadIndex() == nil {
		return 0, consensus.ErrNotLeader
	}
	ctx, cancel := context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	return entity.Ticks(resp.GetReadIndex().Now), r.Group.AwaitApplied(ctx, resp.GetReadIndex().Index)
}

// readAt runs a read. If that meets an entity that only the leader's time has expired, it closes the range and
// runs it again, which is then enough.
func (r *Range) readAt(ctx context.Context, tableID uint64, now entity.Ticks, read func(table.ReadTime) error) error {
	err := read(table.ReadTime{Now: now, Closed: entity.Ticks(r.closer.at.Load())})
	if errors.Is(err, table.ErrNotClosed) {
		if err = r.closeAt(ctx, now); err == nil {
			err = read(table.ReadTime{Now: now, Closed: now})
		}
	}
	if now == 0 && r.Tables.State(tableID).Expires() {
		return consensus.ErrNotLeader // The table got its rule during the read.
	}
	return err
}

func (r *Range) get(ctx context.Context, req *clusterpb.GetRequest) (*clusterpb.GetResponse, error) {
	now, err := r.beginRead(ctx, req.TableId)
	if err != nil {
		return nil, err
	}
	if err := r.awaitKeys(ctx, req.Key); err != nil {
		return nil, err
	}
	return r.getAt(ctx, req, now)
}

// getEach is as many gets, which share one ReadIndex. They are not one snapshot.
func (r *Range) getEach(ctx context.Context, req *clusterpb.GetEachRequest) (*clusterpb.GetEachResponse, error) {
	now, err := r.beginRead(ctx, req.Table.Id)
	if err == nil {
		err = r.awaitKeys(ctx, req.Keys...)
	}
	resp := new(clusterpb.GetEachResponse)
	for i := 0; i < len(req.Keys) && err == nil && resp.StoredBytes <= entity.MaxReturnedBytes; i++ {
		var found *clusterpb.GetResponse
		found, err = r.getAt(ctx, &clusterpb.GetRequest{TableId: req.Table.Id, Epoch: req.Table.Epoch, Key: req.Keys[i]}, now)
		value := found.GetValue()
		if resp.StoredBytes += uint32(len(value)); resp.StoredBytes > req.MaxBytes && len(value) > 0 {
			value = (&entity.Row{Value: value}).AppendProjection(nil, entity.Selection{})
		}
		resp.Values = append(resp.Values, value)
	}
	return resp, err
}

func (r *Range) getAt(ctx context.Context, req *clusterpb.GetRequest, now entity.Ticks) (found *clusterpb.GetResponse, err error) {
	r.Load.Record(req.Key, 1)
	r.shared.scanTurns.needLastCore()
	err = r.readAt(ctx, req.TableId, now, func(at table.ReadTime) (err error) {
		if waitErr := r.whenWhole(ctx, func() { found, err = r.Tables.Get(r.Store.State, req, at) }, req.TableId); waitErr != nil {
			return waitErr
		}
		if !errors.Is(err, table.ErrNotClosed) {
			r.Store.Must(err)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return found, r.checkRead(req.TableId, req.Epoch, r.Span().Contains(req.Key))
}

func (r *Range) scan(ctx context.Context, req *clusterpb.ScanRequest, onFollower bool) (chunk *clusterpb.ScanResponse, err error) {
	deadline := time.Now().Add(time.Duration(req.MaxNanos))
	match, err := filter.ParseFor(req.Filter, entity.RulesOf(req.Table))
	if err != nil {
		return nil, err
	}
	var now entity.Ticks
	switch {
	case req.Past != nil:
		now = entity.Ticks(req.Past.At)
		err = r.awaitPast(ctx, now, onFollower)
	case onFollower && !r.Group.IsLeader():
		now, err = r.beginFollowerRead(ctx, req)
	default:
		now, err = r.beginRead(ctx, req.Table.Id)
	}
	if err != nil {
		return nil, err
	}
	asked, held := keys.SpanOf(req.Keys), r.Span()
	if !held.Contains(asked.Start) {
		return nil, replica.RefusedError(clusterpb.Refusal_REFUSAL_WRONG_RANGE)
	}
	// A follower that needs the range closed fails to close it, and the router turns to the leader.
	err = r.readAt(ctx, req.Table.Id, now, func(at table.ReadTime) (err error) {
		chunk, err = r.readChunk(ctx, table.Scan{ScanRequest: req, Span: asked.Intersect(held), Match: match, ReadTime: at}, deadline)
		return err
	})
	// A follower may not have heard yet that the table has a history.
	if chunk.GetNotKept() && !r.Group.IsLeader() {
		return nil, consensus.ErrNotLeader
	}
	if errors.Is(err, table.ErrNoTimeline) {
		if !r.Group.IsLeader() || !wait.Pause(ctx, timelinePause) {
			return nil, consensus.ErrNotLeader
		}
		chunk, err = &clusterpb.ScanResponse{End: asked.Intersect(held).End, Next: req.From}, nil
	}
	if err != nil {
		return nil, err
	}
	r.Load.RecordScan(asked, int(chunk.Looked))
	return chunk, r.checkRead(req.Table.Id, req.Table.Epoch, bytes.Compare(chunk.End, r.Span().End) <= 0)
}

// checkRead comes after a read, to confirm that what was read was still this replica's to serve.
func (r *Range) checkRead(tableID, epoch uint64, withinSpan bool) error {
	err := r.checkSpan(withinSpan)
	if err == nil && r.Tables.Refuses(tableID, epoch) {
		return replica.RefusedError(clusterpb.Refusal_REFUSAL_TABLE_DROPPED)
	}
	return err
}

func (r *Range) checkSpan(withinSpan bool) error {
	switch {
	case r.Stopped():
		return consensus.ErrNotLeader
	case r.State().IsFrozen():
		return replica.RefusedError(clusterpb.Refusal_REFUSAL_MERGING)
	case !withinSpan:
		return replica.RefusedError(clusterpb.Refusal_REFUSAL_WRONG_RANGE)
	default:
		return nil
	}
}
