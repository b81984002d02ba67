package router

import (
	"context"
	"errors"
	"math/rand/v2"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/keys"
)

// CreateTable makes an empty table that behaves as Azure's do.
func (r *Router) CreateTable(ctx context.Context, account, name string) error {
	return r.CreateTableWith(ctx, account, name, entity.Rules{}, keys.DefaultSlots)
}

// CreateTableWith makes an empty table. It touches no data range.
func (r *Router) CreateTableWith(ctx context.Context, account, name string, rules entity.Rules, slots int) error {
	if err := entity.CheckTableName(name); err != nil {
		return err
	}
	if !(keys.Table{Slots: slots}).Valid() {
		return errcode.New(errcode.InvalidInput, "A table can't have %d slots: the number must be a power of two, up to 256.", slots)
	}
	create := &clusterpb.CreateTable{
		Table: &clusterpb.TableName{Account: account, Name: name}, Seed: rand.Uint64(), Slots: uint32(slots),
		ExtendedTypes: rules.ExtendedTypes, IgnoreCase: rules.IgnoreCase,
	}
	_, err := r.changeTables(ctx, &clusterpb.Command{Kind: &clusterpb.Command_CreateTable{CreateTable: create}})
	return err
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
	switch table := r.catalog.Table(account, name); {
	case table == nil:
		return nil, errcode.NoTable(name)
	case table.Deleting:
		// Some of its ranges may still serve it, so it is not yet true that there is no such table.
		if err := r.awaitFinish(ctx, table); err != nil {
			return nil, err
		}
		return r.Table(ctx, account, name)
	case table.Restoring != nil:
		return nil, errcode.BeingRestored(table.Name)
	default:
		return table, nil
	}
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
// still exists: if one says that it is dropped, the name may by now belong to a new table, or be about to.
func (r *Router) inTable(ctx context.Context, account, name string, run func(context.Context, *clusterpb.Table) (dropped bool, err error)) error {
	ctx, cancel := limit(ctx)
	defer cancel()
	var refused *clusterpb.TableLayout
	for {
		table, err := r.tableAfter(ctx, account, name, refused)
		if err != nil {
			return err
		}
		if dropped, err := run(ctx, table); !dropped {
			return err
		}
		refused = table.Layout
	}
}

// tableAfter returns the table that has a name now, given any layout under that name that a range has just refused.
func (r *Router) tableAfter(ctx context.Context, account, name string, refused *clusterpb.TableLayout) (*clusterpb.Table, error) {
	for {
		if refused != nil {
			if err := r.Sync(ctx); err != nil {
				return nil, err
			}
		}
		table, err := r.CachedTable(ctx, account, name)
		if table.GetRestoring() != nil {
			table, err = r.Table(ctx, account, name) // The restore may have just finished.
		}
		switch {
		case err != nil || !table.Layout.Is(refused):
			return table, err
		case table.Handover == nil && !table.Deleting:
			return nil, errcode.NoTable(name)
		}
		if err := r.awaitFinish(ctx, table); err != nil {
			return nil, err
		}
	}
}

// SetProtection has a table refuse to be deleted or truncated, or ends that.
func (r *Router) SetProtection(ctx context.Context, account, table string, protected bool) error {
	if err := entity.CheckTableName(table); err != nil {
		return err
	}
	_, err := r.changeTables(ctx, &clusterpb.Command{Kind: &clusterpb.Command_SetProtection{
		SetProtection: &clusterpb.SetProtection{Table: &clusterpb.TableName{Account: account, Name: table}, Protected: protected},
	}})
	return err
}

// isGone asks a range whether a table is dropped. A refusal by its rules must not stand for a newer table of the same name.
func (r *Router) isGone(ctx context.Context, layout *clusterpb.TableLayout) bool {
	return errors.Is(r.checkTableExists(ctx, layout), errDropped)
}

// checkTableExists is for a request that would otherwise ask no range.
func (r *Router) checkTableExists(ctx context.Context, layout *clusterpb.TableLayout) error {
	get := &clusterpb.GetRequest{TableId: layout.Id, Key: keys.TableOf(layout).Key(keys.Position("", "")), Epoch: layout.Epoch}
	resp, err := r.ranges.SendToKey(ctx, get.Key, getRequest(get))
	if isDropped(resp) {
		return errDropped
	}
	return err
}
