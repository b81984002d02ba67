package console

import (
	"context"
	"time"

	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/router"
)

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
	Protected     bool        `json:"protected"`
	// KeepSeconds is how long the table would be kept if it were deleted.
	KeepSeconds float64 `json:"keepSeconds"`
}

func (c *console) tableSettings(ctx context.Context, r *request, args inTable) (any, error) {
	table, err := c.Router.Table(ctx, r.account, args.Table)
	if err != nil {
		return nil, err
	}
	stored := table.Settings.GetExpiry()
	view := settingsView{
		ExtendedTypes: table.Layout.ExtendedTypes, IgnoreCase: table.Layout.IgnoreCase,
		Expiry:    expiry{(time.Duration(stored.GetLifetime()) * entity.Tick).Seconds(), stored.GetProperty()},
		Protected: table.Protected, KeepSeconds: c.Router.KeepDeleted().Seconds(),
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

type protectionArgs struct {
	inTable
	Protected bool `json:"protected"`
}

func (c *console) setProtection(ctx context.Context, r *request, args protectionArgs) (any, error) {
	return nil, c.Router.SetProtection(ctx, r.account, args.Table, args.Protected)
}
