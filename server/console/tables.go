package console

import (
	"context"
	"time"

	"trestle/partition/entity"
	"trestle/partition/errcode"
	"trestle/proto/clusterpb"
	"trestle/router"
)

type tableView struct {
	Name string `json:"name"`
	// Bytes is nil while a range that may hold some of the table has no leader.
	Bytes         *int64 `json:"bytes"`
	ExtendedTypes bool   `json:"extendedTypes"`
	IgnoreCase    bool   `json:"ignoreCase"`
	Indexes       int    `json:"indexes"`
	Expires       bool   `json:"expires"`
}

func (c *console) listTables(ctx context.Context, r *request, _ inTable) (any, error) {
	if err := c.Router.Sync(ctx); err != nil {
		return nil, err
	}
	var tables []tableView
	sizes := c.tableSizes(ctx)
	for _, t := range c.Router.Catalog().Tables(r.account) {
		if expiry := t.Settings.GetExpiry(); !t.Deleting && t.Restoring == nil {
			tables = append(tables, tableView{
				Name: t.Name, Bytes: sizes.of(t), ExtendedTypes: t.Layout.ExtendedTypes, IgnoreCase: t.Layout.IgnoreCase,
				Indexes: len(t.Settings.GetIndexes()), Expires: expiry.GetLifetime() != 0 || expiry.GetProperty() != "",
			})
		}
	}
	return tables, nil
}

type accountView struct {
	Name      string `json:"name"`
	Tables    int    `json:"tables"`
	Bytes     *int64 `json:"bytes"`
	RateLimit uint32 `json:"rateLimit"`
}

// listAccounts uses this node's copy of the catalog, so that it works without a quorum.
func (c *console) listAccounts(ctx context.Context) any {
	var accounts []accountView
	sizes, catalog := c.tableSizes(ctx), c.Router.Catalog()
	next := func(from string) []*clusterpb.Account { return catalog.Accounts(from, router.MaxPageSize) }
	for page := next(""); len(page) > 0; page = next(page[len(page)-1].Name + "\x00") {
		for _, account := range page {
			if tables := catalog.Tables(account.Name); !account.Deleting {
				accounts = append(accounts, accountView{account.Name, len(tables), sizes.of(tables...), account.RateLimit})
			}
		}
	}
	return accounts
}

type createArgs struct {
	inTable
	ExtendedTypes bool `json:"extendedTypes"`
	IgnoreCase    bool `json:"ignoreCase"`
}

func (c *console) createTable(ctx context.Context, r *request, args createArgs) (any, error) {
	return nil, c.Router.CreateTableWith(ctx, r.account, args.Table, entity.Rules{ExtendedTypes: args.ExtendedTypes, IgnoreCase: args.IgnoreCase})
}

func (c *console) deleteTable(ctx context.Context, r *request, args inTable) (any, error) {
	return nil, c.Router.DeleteTable(ctx, r.account, args.Table)
}

type expiry struct {
	Seconds  float64 `json:"seconds"`
	Property string  `json:"property"`
}

type indexView struct {
	Property    string `json:"property"`
	Ranges      int    `json:"ranges"`
	RangesReady int    `json:"rangesReady"`
}

type settingsView struct {
	ExtendedTypes bool        `json:"extendedTypes"`
	IgnoreCase    bool        `json:"ignoreCase"`
	Indexes       []indexView `json:"indexes"`
	Expiry        expiry      `json:"expiry"`
}

func (c *console) tableSettings(ctx context.Context, r *request, args inTable) (any, error) {
	table, err := c.Router.Table(ctx, r.account, args.Table)
	if err != nil {
		return nil, err
	}
	stored := table.Settings.GetExpiry()
	view := settingsView{
		ExtendedTypes: table.Layout.ExtendedTypes, IgnoreCase: table.Layout.IgnoreCase,
		Expiry: expiry{(time.Duration(stored.GetLifetime()) * entity.Tick).Seconds(), stored.GetProperty()},
	}
	indexes, err := c.Router.Indexes(ctx, table)
	for _, index := range indexes {
		view.Indexes = append(view.Indexes, indexView{index.Property, index.Ranges, index.RangesReady})
	}
	return view, err
}

type indexArgs struct {
	inTable
	Property string `json:"property"`
}

func (c *console) createIndex(ctx context.Context, r *request, args indexArgs) (any, error) {
	return nil, c.Router.CreateIndex(ctx, r.account, args.Table, args.Property)
}

func (c *console) dropIndex(ctx context.Context, r *request, args indexArgs) (any, error) {
	return nil, c.Router.DropIndex(ctx, r.account, args.Table, args.Property)
}

type expiryArgs struct {
	inTable
	expiry
}

func (c *console) setExpiry(ctx context.Context, r *request, args expiryArgs) (any, error) {
	// A number that overflowed could come out as a short time, and expire everything.
	if args.Seconds != 0 && args.Seconds < router.MinLifetime.Seconds() || args.Seconds > router.MaxLifetime.Seconds() {
		return nil, errcode.New(errcode.OutOfRangeInput, "A time to live must be from 1 second to 100 years.")
	}
	return nil, c.Router.SetExpiry(ctx, r.account, args.Table, time.Duration(args.Seconds*float64(time.Second)), args.Property)
}
