package console

import (
	"context"
	"fmt"
	"slices"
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
	// HistorySeconds is 0 if the table keeps no history.
	HistorySeconds float64         `json:"historySeconds"`
	May            map[string]bool `json:"may"`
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
		HistorySeconds: (time.Duration(table.Settings.GetHistory()) * entity.Tick).Seconds(), May: r.permits(args.Table),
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

// lengthOf takes 0, or a length within bounds. A number that overflowed could come out as a short time, and delete everything.
func lengthOf(seconds float64, least, most time.Duration) (_ time.Duration, valid bool) {
	return time.Duration(seconds * float64(time.Second)), seconds == 0 || least.Seconds() <= seconds && seconds <= most.Seconds()
}

func (e expiry) lifetime() (time.Duration, error) {
	lifetime, valid := lengthOf(e.Seconds, router.MinLifetime, router.MaxLifetime)
	if !valid {
		return 0, errcode.New(errcode.OutOfRangeInput, "A time to live must be from 1 second to 100 years.")
	}
	return lifetime, nil
}

func (c *console) setExpiry(ctx context.Context, r *request, args expiryArgs) (any, error) {
	lifetime, err := args.lifetime()
	if err != nil {
		return nil, err
	}
	return nil, c.Router.SetExpiry(ctx, r.account, args.Table, lifetime, args.Property)
}

type expiringArgs struct {
	expiryArgs
	// Ever counts the entities that have a time in the property, past or not.
	Ever bool   `json:"ever"`
	From string `json:"from"`
}

// countExpiring is count, of the entities that a rule would expire now, by this node's clock.
func (c *console) countExpiring(ctx context.Context, r *request, args expiringArgs) (any, error) {
	lifetime, err := args.lifetime()
	if err != nil {
		return nil, err
	}
	property, due := entity.Timestamp, entity.TicksOf(time.Now().Add(-lifetime))
	if lifetime == 0 {
		if property = args.Property; args.Ever {
			due = entity.MaxTicks
		}
		if err := c.checkExpiryProperty(ctx, r, args.Table, property); err != nil {
			return nil, err
		}
	}
	return c.count(ctx, r, queryArgs{inTable: args.inTable, Filter: fmt.Sprintf("%s le datetime'%v'", property, due), From: args.From})
}

func (c *console) checkExpiryProperty(ctx context.Context, r *request, tableName, property string) error {
	table, err := c.Router.Table(ctx, r.account, tableName)
	if err != nil {
		return err
	}
	if slices.Contains([]string{entity.PartitionKey, entity.RowKey, entity.Timestamp}, entity.RulesOf(table.Layout).Canonical(property)) {
		return errcode.New(errcode.InvalidInput, "Entities can't expire by their keys or Timestamp. To go by their last write, give a time to live.")
	}
	return entity.CheckName(property)
}

type historyLengthArgs struct {
	inTable
	Seconds float64 `json:"seconds"`
}

func (c *console) setHistory(ctx context.Context, r *request, args historyLengthArgs) (any, error) {
	length, valid := lengthOf(args.Seconds, router.MinHistory, router.MaxHistory)
	if !valid {
		return nil, errcode.New(errcode.OutOfRangeInput, "A table's history must be from 1 second to 35 days.")
	}
	return nil, c.Router.SetHistory(ctx, r.account, args.Table, length)
}

type protectionArgs struct {
	inTable
	Protected bool `json:"protected"`
}

func (c *console) setProtection(ctx context.Context, r *request, args protectionArgs) (any, error) {
	return nil, c.Router.SetProtection(ctx, r.account, args.Table, args.Protected)
}
