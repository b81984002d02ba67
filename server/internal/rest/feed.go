package rest

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/router"
	"trestle/server/internal/auth"
	"trestle/server/internal/odata"
	"trestle/server/internal/rest/batch"
)

func (c *call) readChanges(ctx context.Context, req *request) (response, error) {
	if err := c.grant.Allow(auth.Query, auth.Table(req.Table)); err != nil {
		return response{}, err
	}
	encoder, err := c.encoder(req)
	if err != nil {
		return response{}, err
	}
	query, err := req.feedQuery()
	if err != nil {
		return response{}, err
	}
	query.Within, query.Stopping = c.grant.Within(), c.stopping
	query.Credentials = c.grant.May(auth.SeeCredentials, auth.Table(req.Table))
	page, err := c.router.Changes(ctx, c.account, req.Table, query)
	if c.seen.Filter, c.seen.Waited = query.Filter, page.Waited; err != nil {
		return response{}, err
	}
	answer, table := content(http.StatusOK, encoder.Level.ContentType(), nil), req.Table
	answer.Stream = &batch.Stream{
		Holds: page.Bytes + min(odata.PieceBytes, 2*len(page.Changes)*len(c.http.RequestURI)+page.Bytes),
		Write: func(emit func([]byte, bool) error) error { return streamChanges(&encoder, table, page, emit) },
	}
	return answer, nil
}

var starts = map[string]router.Start{"": router.FromEarliest, "start": router.FromEarliest, "snapshot": router.FromSnapshot, "now": router.FromNow}

func (r *request) feedQuery() (q router.FeedQuery, err error) {
	q.Cursor, q.Filter = r.query.Get("cursor"), r.query.Get("$filter")
	from := r.query.Get("from")
	var ok bool
	if q.Start, ok = starts[from]; !ok {
		q.Start = router.FromTime
		if q.Time, ok = entity.ParseTicks(from); !ok {
			return q, errcode.New(errcode.InvalidQueryParameterValue, "from must be start, snapshot, now or a time such as 2026-01-02T03:04:05Z, not %.40q.", from)
		}
	}
	var seconds int
	for name, into := range map[string]*int{"wait": &seconds, "worker": &q.Segment.Index, "workers": &q.Segment.Count} {
		number, err := strconv.ParseUint(r.query.Get(name), 10, 31)
		if *into = int(number); err != nil && r.query.Has(name) {
			return q, errcode.New(errcode.InvalidQueryParameterValue, "%s must be a whole number, not %.20q.", name, r.query.Get(name))
		}
	}
	// Readers that all fell back to worker 0 would miss the other partitions.
	if r.query.Has("worker") != r.query.Has("workers") {
		return q, errcode.New(errcode.InvalidQueryParameterValue, "Give both worker and workers, or neither.")
	}
	q.Wait = time.Duration(seconds) * time.Second
	q.PageSize, err = r.pageSize(1)
	return q, err
}

// streamChanges is as odata.Encoder.StreamEntities.
func streamChanges(encoder *odata.Encoder, table string, page router.FeedPage, emit func(piece []byte, last bool) error) error {
	d := odata.Document(`{"changes":[`)
	for _, c := range page.Changes {
		if len(d) >= odata.PieceBytes {
			if err := emit(d, false); err != nil {
				return err
			}
			d = d[:0]
		}
		d = d.OpenChange(c.Cursor, c.Time, c.Kind.String(), c.PartitionKey, c.RowKey, c.Credential)
		d = append(encoder.Member(encoder.Member(d, "old", table, c.Old), "new", table, c.New).Close('}'), ',')
	}
	if d = append(d.Close(']'), ',').Text("cursor", page.Cursor); page.Through == 0 {
		d = append(d, `"through":null,`...)
	} else {
		d = d.Time("through", page.Through)
	}
	return emit(d.Time("head", page.Head).Value("caught_up", entity.Boolean(page.Through >= page.Head)).Close('}'), true)
}
