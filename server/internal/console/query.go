package console

import (
	"context"
	"time"

	"trestle/router"
)

const pageSize = 100

type queryArgs struct {
	inTable
	Filter  string   `json:"filter"`
	Select  []string `json:"select"`
	OrderBy string   `json:"orderBy"`
	AsOf    moment   `json:"asOf"`
	// From is the Next of the page before, if any.
	From string `json:"from"`
}

func (a queryArgs) query(pageSize int) router.Query {
	return router.Query{Filter: a.Filter, Select: a.Select, OrderBy: a.OrderBy, AsOf: a.AsOf.ticks, PageSize: pageSize, Token: router.ParseToken(a.From)}
}

type pageView struct {
	Entities     []entityView `json:"entities"`
	Next         string       `json:"next"`
	Plans        []string     `json:"plans"`
	RowsRead     int          `json:"rowsRead"`
	IndexEntries int          `json:"indexEntries"`
	Ranges       int          `json:"ranges"`
	Seconds      float64      `json:"seconds"`
}

func (c *console) readPage(ctx context.Context, r *request, table string, q router.Query) (router.Page, error) {
	page, err := c.Router.Query(ctx, r.account, table, q)
	r.seen.Scanned(&q, page.Scanned, len(page.Entities))
	return page, err
}

func (c *console) query(ctx context.Context, r *request, args queryArgs) (any, error) {
	began := time.Now()
	page, err := c.readPage(ctx, r, args.Table, args.query(pageSize))
	view := pageView{
		Entities: make([]entityView, len(page.Entities)), Next: page.Next.String(), Seconds: time.Since(began).Seconds(),
		Plans: page.Plans, RowsRead: page.Scanned, IndexEntries: page.IndexEntries, Ranges: page.Ranges,
	}
	for i, e := range page.Entities {
		view.Entities[i] = viewEntity(e)
	}
	return view, err
}

func (c *console) count(ctx context.Context, r *request, args queryArgs) (any, error) {
	q := router.Query{Filter: args.Filter, AsOf: args.AsOf.ticks}
	tally, err := c.Router.Count(ctx, r.account, args.Table, q, args.From)
	r.seen.Scanned(&q, tally.Scanned, int(tally.Count))
	return map[string]any{"count": tally.Count, "next": tally.Next}, err
}
