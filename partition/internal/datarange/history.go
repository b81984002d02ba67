package datarange

import (
	"cmp"
	"context"
	"time"

	"trestle/partition/internal/consensus"
	"trestle/partition/internal/table"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
	"trestle/proto/wait"
)

const (
	// A scan waits this long for a timeline that is being built, and then says that it has got no further.
	timelinePause = 50 * time.Millisecond
	// A table's versions are counted up to this size. Beyond it, their room on disk is taken.
	countedHistoryBytes = 1 << 20
)

// awaitPast waits until the leader may close the range at a time, unless it is closed there already.
// A follower that has that close needs nothing of its leader.
func (r *Range) awaitPast(ctx context.Context, at entity.Ticks, onFollower bool) error {
	if onFollower && !r.Group.IsLeader() && r.State().GetClosed() >= int64(at) {
		return nil
	}
	if err := r.Group.Read(ctx); err != nil {
		return err
	}
	for r.State().Closed < int64(at) {
		now, err := r.Now(ctx)
		reached := now.Earliest
		if int64(reached) <= r.State().Closed {
			// Every wall clock may have been set back. The range has followed the time that the nodes count, and can go on by that.
			reached = max(reached, r.shared.Clock.Believed())
		}
		if err != nil || !r.canClose() || !wait.Pause(ctx, min(at.Time().Sub(reached.Time()), time.Second)) {
			return consensus.ErrNotLeader
		}
		if reached >= at {
			break
		}
	}
	return nil
}

func (r *Range) history(ctx context.Context, req *clusterpb.HistoryRequest) (*clusterpb.HistoryResponse, error) {
	// A transaction is acknowledged before its locks are resolved, and its time may be later than this range's.
	written := table.Claim{Within: table.InTable(req.Table.Id, keys.AllEntities())}
	if err := cmp.Or(r.Group.Read(ctx), r.awaitEarlierLocks(ctx, written)); err != nil {
		return nil, err
	}
	now, err := r.Now(ctx)
	if err != nil {
		return nil, err
	}
	state, s := r.State(), r.Tables.State(req.Table.Id)
	resp := &clusterpb.HistoryResponse{Closed: state.Closed, Latest: table.LatestTime(state, now.Earliest)}
	if s.KeepsHistory() {
		resp.Earliest = max(s.HistoryFrom, resp.Latest-s.Settings.History)
		// A pin on what is gone already would only hold the rest back. One before a truncation is of a reader that has yet to get here.
		if req.Pin != 0 && (req.Pin >= s.HistoryFrom || s.HistoryFrom == s.Settings.BeginsAt) {
			r.Pins.add(req.Table.Id, req.Pin)
		}
		if req.Measure {
			resp.Bytes, err = r.Store.SizeOf(s.Versions(r.Span()), countedHistoryBytes)
			r.Store.Must(err)
		}
	}
	return resp, r.checkRead(req.Table.Id, req.Table.Epoch, true)
}

// awaitChange reports whether a reader that has got to a time has anything to read, or to be told. It adds nothing to the log.
func (r *Range) awaitChange(ctx context.Context, req *clusterpb.AwaitChangeRequest) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, clusterpb.AwaitChangeTime)
	defer cancel()
	for r.Group.IsLeader() && !r.Stopped() {
		applied, s := r.applied.Next(), r.Tables.State(req.TableId)
		if r.checkRead(req.TableId, req.Epoch, true) != nil || !s.KeepsHistory() || s.LacksTimeline() {
			return true, nil
		}
		now, err := r.Now(ctx)
		if err != nil {
			return false, err
		}
		reached := max(int64(now.Earliest), r.State().Clock)
		next, err := r.Tables.NextChange(r.Store.State, s, req.After, reached+int64(clusterpb.AwaitChangeTime/entity.Tick))
		if r.Store.Must(err); next != 0 && next <= reached {
			return true, nil
		}
		var expiry <-chan time.Time
		if next != 0 {
			expiry = time.After(time.Duration(next-reached) * entity.Tick)
		}
		select {
		case <-applied:
		case <-expiry:
		case <-ctx.Done():
			return false, nil
		case <-r.Ctx.Done():
			return false, consensus.ErrNotLeader
		}
	}
	return false, consensus.ErrNotLeader
}
