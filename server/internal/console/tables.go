package console

import (
	"cmp"
	"context"
	"slices"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/keys"
	"trestle/proto/registry"
	"trestle/router"
	"trestle/server/internal/auth"
)

type tableView struct {
	Name string `json:"name"`
	// Bytes is nil while a range that may hold some of the table has no leader.
	Bytes         *int64 `json:"bytes"`
	ExtendedTypes bool   `json:"extendedTypes"`
	IgnoreCase    bool   `json:"ignoreCase"`
	Slots         uint32 `json:"slots"`
	Indexes       int    `json:"indexes"`
	Expires       bool   `json:"expires"`
	History       bool   `json:"history"`
	Protected     bool   `json:"protected"`
}

// usableTables leaves out the tables that clients can't see either.
func usableTables(catalog *registry.Registry, account string) []*clusterpb.Table {
	return slices.DeleteFunc(catalog.Tables(account), func(t *clusterpb.Table) bool { return t.Deleting || t.Restoring != nil })
}

func (c *console) listTables(ctx context.Context, r *request, _ inTable) (any, error) {
	if err := c.syncForList(ctx); err != nil {
		return nil, err
	}
	var tables []tableView
	sizes := c.tableSizes(ctx)
	for _, t := range usableTables(c.Router.Catalog(), r.account) {
		if !r.seen.Grant.MayList(t.Name) {
			continue
		}
		expiry := t.Settings.GetExpiry()
		tables = append(tables, tableView{
			Name: t.Name, Bytes: sizes.of(t), ExtendedTypes: t.Layout.ExtendedTypes, IgnoreCase: t.Layout.IgnoreCase, Slots: t.Layout.Slots,
			Indexes: len(t.Settings.GetIndexes()), Expires: expiry.GetLifetime() != 0 || expiry.GetProperty() != "",
			History: t.Settings.GetHistory() != 0, Protected: t.Protected,
		})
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
// It returns nil, and not an empty list, if the node has had no copy since it started.
func (c *console) listAccounts(ctx context.Context) any {
	if c.Router.Catalog().Revision() == 0 {
		return nil
	}
	var accounts []accountView
	sizes, catalog := c.tableSizes(ctx), c.Router.Catalog()
	next := func(from string) []*clusterpb.Account { return catalog.Accounts(from, router.MaxPageSize) }
	for page := next(""); len(page) > 0; page = next(page[len(page)-1].Name + "\x00") {
		for _, account := range page {
			if tables := usableTables(catalog, account.Name); !account.Deleting {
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
	Slots         int  `json:"slots"`
}

func (c *console) createTable(ctx context.Context, r *request, args createArgs) (any, error) {
	rules := entity.Rules{ExtendedTypes: args.ExtendedTypes, IgnoreCase: args.IgnoreCase}
	return nil, c.Router.CreateTableWith(ctx, r.account, args.Table, rules, cmp.Or(args.Slots, keys.DefaultSlots))
}

func (c *console) deleteTable(ctx context.Context, r *request, args inTable) (any, error) {
	return nil, c.Router.DeleteTable(ctx, r.account, args.Table)
}

type deletedView struct {
	Name      string    `json:"name"`
	ID        uint64    `json:"id"`
	Truncated bool      `json:"truncated"`
	DeletedAt time.Time `json:"deletedAt"`
	KeptUntil time.Time `json:"keptUntil"`
}

// deletedShown is how many deleted tables the page lists.
const deletedShown = 100

// listDeleted returns those that were deleted last, the latest first.
func (c *console) listDeleted(ctx context.Context, r *request, _ inTable) (any, error) {
	if err := c.syncForList(ctx); err != nil {
		return nil, err
	}
	tables := slices.DeleteFunc(c.Router.Catalog().DeletedTables(r.account, ""), func(t *clusterpb.Table) bool {
		return !r.seen.Grant.May(auth.ManageDeleted, auth.Table(t.Name))
	})
	slices.SortFunc(tables, func(a, b *clusterpb.Table) int { return cmp.Compare(b.Deletion.DeletedAt, a.Deletion.DeletedAt) })
	var views []deletedView
	for _, t := range tables[:min(len(tables), deletedShown)] {
		d := t.Deletion
		views = append(views, deletedView{t.Name, t.Layout.Id, d.Cause == clusterpb.Deletion_CAUSE_TRUNCATE, entity.Ticks(d.DeletedAt).Time(), entity.Ticks(d.KeptUntil).Time()})
	}
	return views, nil
}

type undeleteArgs struct {
	inTable
	ID uint64 `json:"id"`
	As string `json:"as"`
}

func (c *console) undeleteTable(ctx context.Context, r *request, args undeleteArgs) (any, error) {
	if err := r.seen.Grant.AllowBoth(auth.ManageDeleted, args.Table, args.As); err != nil {
		return nil, err
	}
	_, err := c.Router.UndeleteTable(ctx, r.account, args.Table, args.ID, args.As)
	if errcode.Is(err, errcode.TableAlreadyExists) {
		err = errcode.New(errcode.TableAlreadyExists, "That name is in use. Choose another.")
	}
	return nil, err
}

const (
	sizesLifetime = 2 * time.Second
	sizesTimeout  = 2 * time.Second
	// Sizes are cached for at least this many times as long as they took to gather, so that an open page costs the nodes little.
	sizesRest = 10
)

// tableSizes is the bytes of each table's keys and values, by its id. It is nil if some range was not heard from.
type tableSizes map[uint64]int64

func (s tableSizes) of(tables ...*clusterpb.Table) *int64 {
	if s == nil {
		return nil
	}
	var total int64
	for _, table := range tables {
		total += s[table.Layout.Id]
	}
	return &total
}

func (c *console) tableSizes(ctx context.Context) tableSizes {
	return c.sizes.Get(ctx, func(ctx context.Context) (tableSizes, time.Duration) {
		began := time.Now()
		sizes, heard := tableSizes{}, map[uint64]bool{keys.CatalogID: true}
		for _, answer := range askAll(ctx, c.Cluster.Nodes(), sizesTimeout, c.Cluster.TableSizes) {
			for _, r := range answer.Ranges {
				// A deposed leader may answer too.
				if !heard[r.Id] {
					for table, size := range r.Tables {
						sizes[table] += size
					}
				}
				heard[r.Id] = true
			}
		}
		if slices.ContainsFunc(c.Router.Catalog().Ranges(), func(r *clusterpb.RangeDescriptor) bool { return !heard[r.Id] }) {
			sizes = nil
		}
		return sizes, max(sizesLifetime, sizesRest*time.Since(began))
	})
}
