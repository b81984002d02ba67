package router

import (
	"context"
	"math/rand/v2"
	"strings"

	"trestle/partition/entity"
	"trestle/partition/errcode"
	"trestle/partition/filter"
	"trestle/partition/keys"
	"trestle/proto/clusterpb"
)

// CreateTable makes an empty table that behaves as Azure's do.
func (r *Router) CreateTable(ctx context.Context, account, name string) error {
	return r.CreateTableWith(ctx, account, name, entity.Rules{})
}

// CreateTableWith makes an empty table. It touches no data range.
func (r *Router) CreateTableWith(ctx context.Context, account, name string, rules entity.Rules) error {
	if err := entity.CheckTableName(name); err != nil {
		return err
	}
	ctx, cancel := limit(ctx)
	defer cancel()
	create := &clusterpb.CreateTable{
		Table: &clusterpb.TableName{Account: account, Name: name}, Seed: rand.Uint64(), Slots: keys.DefaultSlots,
		ExtendedTypes: rules.ExtendedTypes, IgnoreCase: rules.IgnoreCase,
	}
	for {
		outcome, err := r.ChangeCatalog(ctx, &clusterpb.Command{Kind: &clusterpb.Command_CreateTable{CreateTable: create}})
		if !errcode.Is(err, errcode.TableBeingDeleted) || r.finishDeletion(ctx, outcome.Table) != nil {
			return err
		}
	}
}

// Table returns a table as it is now. The caller must not change it.
func (r *Router) Table(ctx context.Context, account, name string) (*clusterpb.Table, error) {
	if err := entity.CheckTableName(name); err != nil {
		return nil, err
	}
	ctx, cancel := limit(ctx)
	defer cancel()
	if err := r.Sync(ctx); err != nil {
		return nil, err
	}
	table := r.catalog.Table(account, name)
	if table == nil || table.Deleting {
		return nil, errcode.NoTable(name)
	}
	if table.Restoring != nil {
		return nil, errcode.BeingRestored(table.Name)
	}
	return table, nil
}

// CachedTable returns a table as it was a moment ago, and perhaps one that is being deleted.
// The caller must not change it.
func (r *Router) CachedTable(ctx context.Context, account, name string) (*clusterpb.Table, error) {
	if err := entity.CheckTableName(name); err != nil {
		return nil, err
	}
	table, err := cached(ctx, r, func() *clusterpb.Table { return r.catalog.Table(account, name) })
	if table == nil && err == nil {
		return nil, errcode.NoTable(name)
	}
	return table, err
}

// inTable runs a request on a table's entities. The ranges, not the cache, decide whether the table
// still exists: if one says that it is dropped, the name may by now belong to a new table.
func (r *Router) inTable(ctx context.Context, account, name string, run func(context.Context, *clusterpb.TableLayout) (dropped bool, err error)) error {
	ctx, cancel := limit(ctx)
	defer cancel()
	var droppedID uint64
	for {
		table, err := r.CachedTable(ctx, account, name)
		if table.GetRestoring() != nil {
			table, err = r.Table(ctx, account, name) // The restore may have just finished.
		}
		if err != nil {
			return err
		}
		if table.Layout.Id == droppedID {
			return errcode.NoTable(name)
		}
		if dropped, err := run(ctx, table.Layout); !dropped {
			return err
		}
		droppedID = table.Layout.Id
		if err := r.Sync(ctx); err != nil {
			return err
		}
	}
}

// SetAccessPolicies replaces a table's stored access policies.
func (r *Router) SetAccessPolicies(ctx context.Context, account, table string, policies []*clusterpb.AccessPolicy) error {
	if err := entity.CheckTableName(table); err != nil {
		return err
	}
	_, err := r.ChangeCatalog(ctx, &clusterpb.Command{Kind: &clusterpb.Command_SetAccessPolicies{
		SetAccessPolicies: &clusterpb.SetAccessPolicies{Table: &clusterpb.TableName{Account: account, Name: table}, Policies: policies},
	}})
	return err
}

// TableQuery asks for a page of an account's tables.
type TableQuery struct {
	// Filter may test TableName.
	Filter string
	// PageSize is at most MaxPageSize, which 0 stands for.
	PageSize int
	// Token is the Next of the page before, if any.
	Token string
}

// TablePage is sorted by name, without regard to case.
type TablePage struct {
	Names []string
	// Next is empty on the last page.
	Next string
}

// tableRow is a table as a filter sees it.
type tableRow string

func (name tableRow) Lookup(property string) (entity.Value, bool) {
	return entity.String(string(name)), property == "TableName"
}

// ListTables returns a page of an account's tables as they are now.
func (r *Router) ListTables(ctx context.Context, account string, q TableQuery) (page TablePage, err error) {
	size, err := pageSize(q.PageSize)
	if err != nil {
		return page, err
	}
	match, err := filter.Parse(q.Filter)
	if err != nil {
		return page, err
	}
	from, err := decodeTokenPart(q.Token)
	if err != nil {
		return page, err
	}
	ctx, cancel := limit(ctx)
	defer cancel()
	if err := r.Sync(ctx); err != nil {
		return page, err
	}
	for {
		tables := r.catalog.TablesFrom(account, from, size+1)
		if len(tables) == 0 {
			return page, nil
		}
		for _, table := range tables {
			if table.Deleting || table.Restoring != nil || !match.Match(tableRow(table.Name)) {
				continue
			}
			if len(page.Names) == size {
				page.Next = encodeTokenPart(strings.ToLower(table.Name))
				return page, nil
			}
			page.Names = append(page.Names, table.Name)
		}
		from = strings.ToLower(tables[len(tables)-1].Name) + "\x00"
	}
}
