package table_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"trestle/partition/internal/table"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/filter"
	"trestle/proto/keys"
	"trestle/test/must"
)

// The reads of a script take [now=N] [closed=N]:
//
//	get PK/RK
//	scan [rows=N] [looked=N] [order=Name | order=-Name] [where FILTER]
//	count [where FILTER]
//	state

func (s *script) get(line string, layout *clusterpb.TableLayout) string {
	partitionKey, rowKey, _ := strings.Cut(strings.Fields(line)[1], "/")
	position := keys.Position(partitionKey, rowKey)
	at := table.ReadTime{Now: entity.Ticks(number(line, "now", 0)), Closed: entity.Ticks(number(line, "closed", 0))}
	found, err := s.machine.Get(s.store, &clusterpb.GetRequest{TableId: layout.Id, Key: keys.TableOf(layout).Key(position)}, at)
	if errors.Is(err, table.ErrNotClosed) {
		return "must close first"
	}
	if must.OK(s.t, err); found.Value == nil {
		return "not found"
	}
	return s.rowText(position, found.Value)
}

func (s *script) rowText(position, value []byte) string {
	e, err := (&entity.Row{Position: position, Value: value}).Decode()
	must.OK(s.t, err)
	out := fmt.Sprintf("%s/%s etag=%d", e.PartitionKey, e.RowKey, int64(e.Timestamp))
	for _, p := range e.Properties {
		switch {
		case p.Value.Type().IsTime():
			out += fmt.Sprintf(" %s=@%d", p.Name, int64(p.Value.Ticks()))
		case p.Value.Type() == entity.Int32(0).Type():
			out += fmt.Sprintf(" %s=#%d", p.Name, p.Value.Int())
		default:
			out += fmt.Sprintf(" %s=%s", p.Name, p.Value.Text())
		}
	}
	return out
}

func (s *script) scan(line string, layout *clusterpb.TableLayout) string {
	line, text, _ := strings.Cut(line, "where ")
	match, err := filter.Parse(text)
	must.OK(s.t, err)
	req := &clusterpb.ScanRequest{
		Table: layout, MaxRows: uint32(number(line, "rows", 1000)), MaxBytes: 1 << 20, MaxLooked: uint32(number(line, "looked", 0)),
		Count: strings.HasPrefix(line, "count"), Positions: match.Bounds().Proto(),
	}
	if property, descending := strings.CutPrefix(option(line, "order"), "-"); property != "" {
		req.Order = &clusterpb.Order{Property: property, Descending: descending, WholeValues: s.closes}
	}
	s.readTime = table.ReadTime{Now: entity.Ticks(number(line, "now", 0)), Closed: entity.Ticks(number(line, "closed", 0))}
	chunk, err := s.readChunk(req, match)
	if errors.Is(err, table.ErrNotClosed) {
		return "must close first"
	}
	must.OK(s.t, err)

	out := fmt.Sprintf("looked at %d", chunk.Looked)
	if req.Order != nil {
		out = "by " + chunk.Plan
	} else if chunk.Plan != "" {
		out += ", by " + chunk.Plan
	}
	switch {
	case req.Count:
		return fmt.Sprintf("%d, %s", chunk.Count, out)
	case chunk.Next == nil:
		s.checkPaging(req, match, chunk.Rows)
	case req.Order == nil:
		partitionKey, rowKey, _ := keys.SplitPosition(chunk.Next)
		out += fmt.Sprintf(", next %s/%s", partitionKey, rowKey)
	default:
		out += ", and more"
	}
	for _, row := range chunk.Rows {
		out += "\n  " + s.rowText(row.Position, row.Value)
	}
	return out
}

func (s *script) readChunk(req *clusterpb.ScanRequest, match *filter.Filter) (*clusterpb.ScanResponse, error) {
	return s.machine.Scan(s.t.Context(), s.store, table.Scan{ScanRequest: req, Span: s.span(), Match: match, ReadTime: s.readTime, Late: func() bool { return false }})
}

// checkPaging reads a query again in small chunks, as a router would, and wants the same rows.
func (s *script) checkPaging(whole *clusterpb.ScanRequest, match *filter.Filter, want []*clusterpb.ScanResponse_Row) {
	for _, limit := range []struct{ rows, looked uint32 }{{1, 0}, {2, 0}, {1000, 3}} {
		req := proto.CloneOf(whole)
		req.MaxRows, req.MaxLooked = limit.rows, limit.looked
		var got []*clusterpb.ScanResponse_Row
		for more := true; more && len(got) <= len(want); {
			chunk, err := s.readChunk(req, match)
			must.OK(s.t, err)
			if got, more = append(got, chunk.Rows...), chunk.Next != nil; req.Order != nil {
				req.From = chunk.Next
			} else {
				req.Positions = match.Bounds().Within(keys.Span{Start: chunk.Next, End: keys.AllPositions().End}).Proto()
			}
		}
		if !slices.EqualFunc(got, want, func(a, b *clusterpb.ScanResponse_Row) bool { return slices.Equal(a.Position, b.Position) }) {
			s.t.Errorf("%s: chunks of %+v give %v", s.line, limit, got)
		}
	}
}

// describe leaves out what is zero.
func (s *script) describe(layout *clusterpb.TableLayout) string {
	state, parts := s.machine.State(layout.Id), []string{fmt.Sprint("clock=", s.state.Clock)}
	note := func(name string, value int64) {
		if value != 0 {
			parts = append(parts, fmt.Sprint(name, "=", value))
		}
	}
	note("closed", s.state.Closed)
	for _, ahead := range s.state.Ahead {
		note(fmt.Sprint("table", ahead.TableId, "-ahead"), ahead.Timestamp)
	}
	note("stored", int64(len(s.rowsOf(s.replica, layout))))
	note("entries", int64(s.entriesOf(s.replica, layout)))
	note("building", int64(len(state.GetBuilds())))
	note("stale", int64(len(state.GetStale())+len(state.GetPurging())))
	note("retired", int64(len(state.GetRetired())))
	note("guessed-at", int64(s.state.SizeGuessedAt))
	return strings.Join(parts, " ")
}
