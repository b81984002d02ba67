package router

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
)

const (
	// A stream's first chunk is its even share of the page and this many rows more.
	// Each later one is twice the last, so a stream that holds the whole page soon delivers it.
	spareRows = 8
	// With several streams, a chunk ends after reading this many rows.
	// Otherwise a range with no match would hold up a page that the others could fill.
	maxLookedPerChunk = 20_000
	// Each range is sent the spans and parses the filter, so if those cost much fewer are asked at once.
	maxParallelChunks = 32
	maxParallelCost   = 2 << 20
	// One range reads at most this many parts of a query at once.
	maxFan = 16
)

var errDropped = errors.New("the table is dropped")

// scan makes one page by merging streams of chunks, one stream for each range, or more for a long scan.
//
// A stream's frontier is the least position that it may still deliver. A row goes on the page only
// when it is the least frontier of all, and the least frontier that is left is where the next page starts.
// In an ordered query, and among changes, order keys stand in for positions.
type scan struct {
	queryPlan
	router   *Router
	layout   *clusterpb.TableLayout
	deadline time.Time
	// streams together cover every key that is still wanted.
	streams []*stream
	// past is set for a scan of the table's history.
	past *clusterpb.Past
	// counting is set if the ranges only count their rows.
	counting    bool
	aggregation *clusterpb.Aggregation
	tally       tally
	// orderKeys has that of each row on the page, if rows have any.
	orderKeys [][]byte
	// wanted is the keys that may hold the query's positions. The first cover sets it.
	wanted keys.Spans

	room *Room
	// maxBytes is the size at which the page ends. waited is set if the query has had to wait for its room.
	maxBytes int64
	waited   bool
	// held is the size of the chunks that have been kept, and used that of their rows on the page.
	held atomic.Int64
	used int64
}

type stream struct {
	keys keys.Span
	rows []*clusterpb.ScanResponse_Row
	// next is the position to read from once rows are used up, or nil if there is no more.
	next      []byte
	chunkRows int
	begun     bool
	// parked is set if there was no room for its chunk, which is read again when the page reaches it.
	parked bool
}

func (st *stream) frontier() []byte {
	switch {
	case len(st.rows) == 0:
		return st.next
	case st.rows[0].OrderKey != nil:
		return st.rows[0].OrderKey
	default:
		return st.rows[0].Position
	}
}

// byFrontier puts a stream with no rows before a row at the same place. A range that is building its timeline stays
// where the page began, and the next page would have that row again.
func byFrontier(a, b *stream) int {
	if order := bytes.Compare(a.frontier(), b.frontier()); order != 0 {
		return order
	}
	return len(a.rows) - len(b.rows)
}

func newScan(ctx context.Context, r *Router, layout *clusterpb.TableLayout, plan queryPlan) *scan {
	deadline, _ := ctx.Deadline()
	pageTime := min(maxPageTime, time.Until(deadline)/2)
	return &scan{queryPlan: plan, router: r, layout: layout, deadline: time.Now().Add(pageTime)}
}

// page returns the rows, and the position at which the next page starts, or nil.
func (s *scan) page(ctx context.Context) (rows []entity.Row, next []byte, err error) {
	if s.room = roomOf(ctx); s.maxBytes == 0 {
		s.maxBytes = s.firstPageBytes()
	}
	if s.streams, err = s.cover(ctx, s.segment, s.start); err != nil {
		return nil, nil, err
	}
	if len(s.streams) == 0 {
		return nil, nil, s.router.checkTableExists(ctx, s.layout)
	}
	if err := s.refill(ctx, s.pageSize, nil); err != nil {
		return nil, nil, err
	}
	for {
		if !s.dropFinished() {
			return rows, nil, nil
		}
		least := slices.MinFunc(s.streams, byFrontier)
		switch {
		case len(rows) == s.pageSize, s.used >= s.maxBytes && time.Now().After(s.deadline):
			return rows, least.frontier(), nil
		case s.used >= s.maxBytes:
			if grown, err := s.grow(len(rows)); !grown {
				return rows, least.frontier(), err
			}
			if s.positions.OnePartition() {
				s.held.Store(0)
				s.used, s.tally, s.orderKeys = 0, tally{}, nil
				return s.page(ctx)
			}
		case len(least.rows) > 0:
			row := least.rows[0]
			if least.rows = least.rows[1:]; row.OrderKey != nil {
				s.orderKeys = append(s.orderKeys, row.OrderKey)
			}
			rows = append(rows, entity.Row{Position: row.Position, Value: row.Value, Rules: entity.RulesOf(s.layout)})
			s.used += sizeOf(row)
		// Most of a further round of changes would come after the page's end, and be read again for the next.
		// But a page that has only a part of one batch or transaction goes on.
		case s.past.GetChanges() && 2*len(rows) > s.pageSize && !sameMoment(s.orderKeys[0], least.frontier()):
			return rows, least.frontier(), nil
		// A page of one partition is one chunk, which makes it a snapshot.
		case s.positions.OnePartition() || time.Now().After(s.deadline):
			return rows, least.frontier(), nil
		default:
			if err := s.refill(ctx, s.pageSize-len(rows), least); err != nil {
				return nil, nil, err
			}
		}
	}
}

// dropFinished reports whether any stream is left.
func (s *scan) dropFinished() bool {
	s.streams = slices.DeleteFunc(s.streams, func(st *stream) bool { return st.frontier() == nil })
	return len(s.streams) > 0
}

// cover returns a stream for each range that is thought to hold wanted keys in span, from a position on.
func (s *scan) cover(ctx context.Context, span keys.Span, from []byte) ([]*stream, error) {
	if s.wanted == nil {
		s.wanted = keys.TableOf(s.layout).KeySpans(s.positions)
	}
	var streams []*stream
	wanted := s.wanted.Within(span)
	for len(wanted) > 0 {
		_, end, err := s.router.ranges.Locate(ctx, wanted[0].Start)
		if err != nil {
			return nil, err
		}
		streams = append(streams, &stream{keys: wanted.Within(keys.Span{End: end}).Hull(), next: from})
		wanted = wanted.Within(keys.Span{Start: end, End: span.End})
	}
	return streams, nil
}

// refill reads a chunk for every stream that has run dry. If a range turns out to have split,
// its stream is cut to what the range covered, and new streams read the rest.
// The page can't go on without the least stream, if there is one.
func (s *scan) refill(ctx context.Context, rowsNeeded int, least *stream) error {
	dry := slices.DeleteFunc(slices.Clone(s.streams), func(st *stream) bool { return len(st.rows) > 0 || st.parked && st != least })
	for len(dry) > 0 {
		added := make([][]*stream, len(dry))
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(int(min(maxParallelChunks, 1+maxParallelCost/(requestCost(int64(len(s.filter)))+spansCost(s.positions)))))
		share := max(1, (s.maxBytes+s.used-s.held.Load())/int64(len(dry)))
		for i, st := range dry {
			st.chunkRows = min(rowsNeeded, max(2*st.chunkRows, rowsNeeded/len(s.streams)+spareRows))
			if s.byKeys {
				st.chunkRows = rowsNeeded
			}
			group.Go(func() (err error) {
				if st == least || len(s.streams) == 1 {
					added[i], err = s.read(ctx, st, max(share, s.maxBytes/4), true)
				} else {
					added[i], err = s.read(ctx, st, share, false)
				}
				return err
			})
		}
		if err := group.Wait(); err != nil {
			return err
		}
		dry = slices.Concat(added...)
		s.streams = append(s.streams, dry...)
	}
	return nil
}

// read gives a stream its next chunk, and returns new streams for any keys that its range no longer holds.
func (s *scan) read(ctx context.Context, st *stream, maxBytes int64, needed bool) ([]*stream, error) {
	req := &clusterpb.ScanRequest{
		Table: s.layout, Keys: st.keys.Proto(), Filter: s.filter, Select: s.selected, Count: s.counting, Past: s.past, Aggregation: s.aggregation,
		MaxRows: uint32(st.chunkRows), MaxBytes: uint32(maxBytes), MaxNanos: int64(time.Until(s.deadline)),
	}
	ordered := s.order != nil || s.past.GetChanges()
	mayFan := !st.begun && !ordered && len(s.streams) < maxParallelChunks && len(s.wanted.Within(st.keys)) > 1
	if st.begun = true; mayFan || len(s.streams) > 1 && !s.counting {
		req.MaxLooked = maxLookedPerChunk
	}
	positions := s.positions
	if ordered {
		req.Order, req.From = s.order, st.next
	} else {
		positions = positions.Within(onwards(st.next))
	}
	req.Positions = positions.Proto()
	send := s.router.ranges.SendToKey
	// A leader of version 3 gives no read index.
	if s.router.allKnow(clusterpb.FourthVersion) {
		send = s.router.ranges.ReadNearby
	}
	resp, err := send(ctx, st.keys.Start, &clusterpb.CallRequest{Kind: &clusterpb.CallRequest_Scan{Scan: req}})
	if err != nil {
		return nil, err
	}
	if isDropped(resp) {
		return nil, errDropped
	}

	chunk, from := resp.GetScan(), st.next
	if chunk.NotKept {
		return nil, errNotKept
	}
	if err := s.tally.add(resp.Range.GetId(), chunk, s.unindexedPlan()); err != nil {
		return nil, err
	}
	rest := keys.Span{Start: chunk.End, End: st.keys.End}
	st.keys.End, st.rows, st.next = chunk.End, chunk.Rows, chunk.Next
	var added []*stream
	if s.keep(st, needed); mayFan && !st.parked && st.next != nil && chunk.Plan == "" && chunk.Looked >= maxLookedPerChunk {
		added = s.fanOut(st)
	}
	if rest.Empty() {
		return added, nil
	}
	covering, err := s.cover(ctx, rest, from)
	return append(added, covering...), err
}

// fanOut cuts a stream that is proving long at the ends of its slots, so that its range can read them on several cores.
// The stream keeps the first part, and the rows that it has read.
func (s *scan) fanOut(st *stream) (added []*stream) {
	slots := s.wanted.Within(st.keys)
	for part := range slices.Chunk(slots, 1+len(slots)/(maxFan+1)) {
		added = append(added, &stream{keys: part.Hull(), next: st.next, begun: true})
	}
	st.keys = added[0].keys
	return added[1:]
}

// keep charges the page for a stream's new chunk, or parks the stream. A chunk has at least one row however small
// its share, so many ranges of large rows would otherwise hold many times the page.
func (s *scan) keep(st *stream, needed bool) {
	var size int64
	for _, row := range st.rows {
		size += sizeOf(row)
	}
	if st.parked = s.held.Add(size) > 2*s.maxBytes && size > 0 && !needed; st.parked {
		s.held.Add(-size)
		st.rows, st.next = nil, bytes.Clone(st.frontier())
	}
}

func sizeOf(row *clusterpb.ScanResponse_Row) int64 {
	return int64(len(row.Position) + len(row.Value) + len(row.OrderKey))
}
