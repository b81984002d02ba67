package datarange

import (
	"context"
	"slices"

	"trestle/partition/internal/consensus"
	"trestle/partition/internal/replica"
	"trestle/partition/internal/store"
	"trestle/partition/internal/table"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
)

const (
	rangeChunkBytes = 512 << 10
	// How many rows ReadRange reads between looks at the clock.
	rowsPerClockCheck = 256
)

// ReadRange sends the entities of a range that this node leads. They all come from one view, which holds
// every write that was acknowledged before the call. After any error, another try may succeed.
//
// The view outlives a split, a move or a change of leader. send must return soon after ctx ends.
func (r *Range) ReadRange(ctx context.Context, req *clusterpb.ReadRangeRequest, send func(*clusterpb.ReadRangeResponse) error) error {
	if err := r.Group.Read(ctx); err != nil {
		return err
	}
	// A stream can't begin again when it meets an entity that has just expired, so the range is closed beforehand.
	if slices.ContainsFunc(req.Tables, func(t *clusterpb.TableLayout) bool { return r.Tables.State(t.Id).Expires() }) {
		now, err := r.Now(ctx)
		if err == nil {
			err = r.closeAt(ctx, now.Earliest)
		}
		if err != nil {
			return err
		}
	}
	closed := r.closer.at.Load()
	v, err := r.wholeView(ctx, req.Tables)
	if err != nil {
		return err
	}
	defer v.Close()

	asked := keys.SpanOf(req.Keys)
	if v.State().IsFrozen() {
		return replica.RefusedError(clusterpb.Refusal_REFUSAL_MERGING)
	}
	if !keys.SpanOf(v.State().Range.Span).Contains(asked.Start) {
		return replica.RefusedError(clusterpb.Refusal_REFUSAL_WRONG_RANGE)
	}
	reader := &rangeReader{of: r, view: v, tables: make(map[uint64]table.State), closed: entity.Ticks(max(closed, v.State().Closed))}
	header := &clusterpb.ReadRangeResponse_Header{End: v.Narrow(asked).End}
	// As in checkRead, these checks come after the view was taken.
	for _, layout := range req.Tables {
		if r.Tables.Dropped(layout.Id) {
			header.Dropped = append(header.Dropped, layout.Id)
		} else if reader.tables[layout.Id], err = r.Tables.StateIn(v.Iterator(), layout.Id); err != nil {
			return err
		}
	}
	if r.Stopped() {
		return consensus.ErrNotLeader
	}

	for chunk := (&clusterpb.ReadRangeResponse{Header: header}); chunk.Header != nil || len(chunk.Runs) > 0; {
		if err := send(chunk); err != nil {
			return err
		}
		if chunk, err = reader.nextChunk(ctx); err != nil {
			return err
		}
	}
	return nil
}

type rangeReader struct {
	of     *Range
	view   *store.View
	tables map[uint64]table.State
	closed entity.Ticks
}

// wants reports whether an entity belongs in the backup.
func (r *rangeReader) wants(tableID uint64, key, value []byte) bool {
	state, asked := r.tables[tableID]
	return asked && !state.Expired(key, value, r.closed)
}

// nextChunk takes turns with clients' scans, and holds none while the chunk is sent. The chunk is empty at the end.
func (r *rangeReader) nextChunk(ctx context.Context) (*clusterpb.ReadRangeResponse, error) {
	turn := &scanTurn{scanTurns: r.of.shared.scanTurns}
	if !turn.take(ctx) {
		return nil, ctx.Err()
	}
	defer turn.end()
	chunk, run := new(clusterpb.ReadRangeResponse), new(clusterpb.ReadRangeResponse_Run)
	size, looked := 0, 0
	err := r.view.Each(ctx, func(key, value []byte) bool {
		tableID, row := keys.TrailingID(key[:keys.PrefixSize]), entity.Row{Position: key[keys.PrefixSize:], Value: value}
		if r.wants(tableID, key, value) {
			if run.TableId != tableID {
				run = &clusterpb.ReadRangeResponse_Run{TableId: tableID}
				chunk.Runs = append(chunk.Runs, run)
			}
			run.Rows, size = entity.AppendRow(run.Rows, row), size+len(key)+len(value)
			run.Entities++
		}
		looked++
		return size < rangeChunkBytes && (looked%rowsPerClockCheck != 0 || turn.share(ctx))
	})
	// A turn that was lost to ctx must not pass for the end of the view.
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	r.of.Store.Must(err)
	return chunk, nil
}
