package datarange

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"trestle/partition/internal/consensus"
	"trestle/partition/internal/records"
	"trestle/partition/internal/replica"
	"trestle/partition/internal/table"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/keys"
)

const (
	rangeChunkBytes = 512 << 10
	// How many rows ReadRange reads between looks at the clock.
	rowsPerClockCheck = 256
)

// ReadRange sends the entities of a range that this node leads, as they were at the moment of a hold. Without one,
// they hold every write that was acknowledged before the call. After any error but an *errcode.Error, another try may succeed.
//
// They all come from one view, which outlives a split, a move or a change of leader. send must return soon after ctx ends.
func (r *Range) ReadRange(ctx context.Context, req *clusterpb.ReadRangeRequest, send func(*clusterpb.ReadRangeResponse) error) error {
	if err := r.Group.Read(ctx); err != nil {
		return err
	}
	if err := r.closeForBackup(ctx, req); err != nil {
		return err
	}
	closed := r.closer.at.Load()
	v, err := r.wholeView(ctx, req.Tables)
	if err != nil {
		return err
	}
	defer v.Close()

	asked := keys.SpanOf(req.Keys)
	if v.State().IsFrozen() || req.Hold != nil && table.FindLease(v.State().Holds, req.Hold.Id).GetAt() != req.Hold.At {
		return replica.RefusedError(clusterpb.Refusal_REFUSAL_MERGING)
	}
	if !keys.SpanOf(v.State().Range.Span).Contains(asked.Start) {
		return replica.RefusedError(clusterpb.Refusal_REFUSAL_WRONG_RANGE)
	}
	span := v.Narrow(asked)
	out := &rangeSender{
		ctx: ctx, send: send, turn: scanTurn{scanTurns: r.shared.scanTurns}, tables: make(map[uint64]table.State),
		chunk: &clusterpb.ReadRangeResponse{Header: &clusterpb.ReadRangeResponse_Header{End: span.End}},
	}
	if out.at, out.expired = entity.Ticks(req.Hold.GetAt()), table.State.ExpiredAsOf; out.at == 0 {
		out.at, out.expired = entity.Ticks(max(closed, v.State().Closed)), table.State.Expired
	}
	// As in checkRead, these checks come after the view was taken.
	for _, layout := range req.Tables {
		if header := out.chunk.Header; r.Tables.Dropped(layout.Id) {
			header.Dropped = append(header.Dropped, layout.Id)
		} else if out.tables[layout.Id], err = r.Tables.StateIn(v.Iterator(), layout.Id); err != nil {
			return err
		}
	}
	if r.Stopped() {
		return consensus.ErrNotLeader
	}

	past, err := table.NewRewinder(v.Iterator(), span, cmp.Or(req.Hold.GetAt(), int64(table.Never)))
	r.Store.Must(err)
	defer out.turn.end()
	more := out.flush()
	if more && req.WithDecisions {
		more, err = out.addDecisions(v.Iterator(), span)
	}
	if more && err == nil {
		err = v.Each(ctx, func(key, value []byte) bool {
			more = past.Visit(key, value, out.add) && out.share()
			return more
		})
	}
	if more && err == nil && past.Visit(nil, nil, out.add) {
		out.flush()
	}
	// A turn that was lost to ctx must not pass for the end of the view.
	if err = errors.Join(err, past.Close()); ctx.Err() == nil {
		r.Store.Must(err)
	}
	return cmp.Or(out.err, ctx.Err())
}

// closeForBackup comes first, since a stream can't begin again when it meets a lock or an entity that has just expired.
func (r *Range) closeForBackup(ctx context.Context, req *clusterpb.ReadRangeRequest) error {
	if req.Hold != nil {
		outcome, err := r.Propose(ctx, req.Hold.Command())
		return cmp.Or(err, errcode.FromOutcome(outcome))
	}
	if !slices.ContainsFunc(req.Tables, func(t *clusterpb.TableLayout) bool { return r.Tables.State(t.Id).Expires() }) {
		return nil
	}
	now, err := r.Now(ctx)
	if err != nil {
		return err
	}
	return r.closeAt(ctx, now.Earliest)
}

// rangeSender gathers entities into chunks. It takes turns with clients' scans, and holds none while a chunk is sent.
// Its methods report whether to go on.
type rangeSender struct {
	ctx    context.Context
	send   func(*clusterpb.ReadRangeResponse) error
	turn   scanTurn
	tables map[uint64]table.State
	// at is the time by which entities have expired.
	at           entity.Ticks
	expired      func(s table.State, key, value []byte, at entity.Ticks) bool
	chunk        *clusterpb.ReadRangeResponse
	size, looked int
	err          error
}

func (s *rangeSender) add(key, value []byte) bool {
	tableID := keys.TableID(key)
	if state, asked := s.tables[tableID]; !asked || s.expired(state, key, value, s.at) {
		return true
	}
	if runs := s.chunk.Runs; len(runs) == 0 || runs[len(runs)-1].TableId != tableID {
		s.chunk.Runs = append(s.chunk.Runs, &clusterpb.ReadRangeResponse_Run{TableId: tableID})
	}
	run := s.chunk.Runs[len(s.chunk.Runs)-1]
	run.Rows, s.size = entity.AppendRow(run.Rows, entity.Row{Position: key[keys.PrefixSize:], Value: value}), s.size+len(key)+len(value)
	run.Entities++
	return s.size < rangeChunkBytes || s.flush()
}

func (s *rangeSender) addDecisions(view *pebble.Iterator, span keys.Span) (more bool, err error) {
	more = true
	err = records.EachInView(view, keys.Decisions(span), func(key, value []byte) error {
		s.chunk.Decisions = append(s.chunk.Decisions, &clusterpb.JournalChange{Key: slices.Clone(key), Value: slices.Clone(value)})
		s.size += len(key) + len(value)
		if more = (s.size < rangeChunkBytes || s.flush()) && s.share(); !more {
			return records.ErrStop
		}
		return nil
	})
	return more, err
}

func (s *rangeSender) share() bool {
	s.looked++
	return s.looked%rowsPerClockCheck != 0 || s.turn.share(s.ctx)
}

func (s *rangeSender) flush() bool {
	if s.turn.end(); s.chunk.Header != nil || s.size > 0 {
		s.err = s.send(s.chunk)
	}
	s.chunk, s.size = new(clusterpb.ReadRangeResponse), 0
	return s.err == nil && s.turn.take(s.ctx)
}
