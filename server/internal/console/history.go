package console

import (
	"cmp"
	"context"
	"strings"

	"trestle/proto/entity"
	"trestle/router"
	"trestle/server/internal/auth"
)

// describeHistory gives the earliest moment that a table keeps, which is empty without history.
func (c *console) describeHistory(ctx context.Context, r *request, args inTable) (any, error) {
	past, err := c.Router.History(ctx, r.account, args.Table)
	return map[string]any{"earliest": timeIfSet(int64(past.Earliest)), "mayRestore": r.seen.Grant.May(auth.RestoreTable, auth.Table(args.Table))}, err
}

type momentArgs struct {
	inTable
	Typed string `json:"typed"`
}

// resolveMoment turns what a user has typed into an exact time, at which the table can be read.
func (c *console) resolveMoment(ctx context.Context, r *request, args momentArgs) (any, error) {
	at, err := parsePast("The moment", cmp.Or(strings.TrimSpace(args.Typed), "now"))
	if err != nil {
		return nil, err
	}
	_, err = c.Router.Query(ctx, r.account, args.Table, router.Query{AsOf: at, PageSize: 1, Select: []string{entity.RowKey}})
	return at.String(), err
}

type pastEntityArgs struct {
	entityArgs
	AsOf string `json:"asOf"`
}

func (c *console) getAsOf(ctx context.Context, r *request, args pastEntityArgs) (any, error) {
	at, err := parseExact(args.AsOf)
	if err != nil {
		return nil, err
	}
	e, err := c.Router.GetAsOf(ctx, r.account, args.Table, args.PartitionKey, args.RowKey, nil, at)
	return viewEntity(e), err
}

type restoreArgs struct {
	inTable
	AsOf   string `json:"asOf"`
	As     string `json:"as"`
	Filter string `json:"filter"`
	// From is the Next of the part before, if any.
	From string `json:"from"`
}

// restore does one part, which is safe to repeat.
func (c *console) restore(ctx context.Context, r *request, args restoreArgs) (any, error) {
	if err := r.seen.Grant.AllowBoth(auth.RestoreTable, args.Table, args.As); err != nil {
		return nil, err
	}
	at, err := parseExact(args.AsOf)
	if err != nil {
		return nil, err
	}
	r.seen.Filter = args.Filter
	restored, next, err := c.Router.RestorePast(ctx, r.account, router.PastRestore{
		From: args.Table, To: args.As, At: at, Filter: args.Filter, Token: router.ParseToken(args.From),
	})
	return map[string]any{"restored": restored, "next": next.String()}, err
}

type unfinishedView struct {
	Name string `json:"name"`
	// Source is empty if that table has gone.
	Source   string `json:"source"`
	AsOf     string `json:"asOf"`
	Filtered bool   `json:"filtered"`
}

// listRestores returns the tables that are being restored from another's history, or were until that was cut short.
func (c *console) listRestores(ctx context.Context, r *request, _ inTable) (any, error) {
	if err := c.syncForList(ctx); err != nil {
		return nil, err
	}
	sources := make(map[uint64]string)
	for _, t := range usableTables(c.Router.Catalog(), r.account) {
		if r.seen.Grant.MayList(t.Name) {
			sources[t.Feed()] = t.Name
		}
	}
	var views []unfinishedView
	for _, t := range c.Router.Catalog().Tables(r.account) {
		if t.Restoring == nil || t.Deleting || !r.seen.Grant.May(auth.RestoreTable, auth.Table(t.Name)) {
			continue
		}
		if at, filtered := router.RestoredMoment(t); at != 0 {
			views = append(views, unfinishedView{t.Name, sources[t.Origin.TableId], at.String(), filtered})
		}
	}
	return views, nil
}
