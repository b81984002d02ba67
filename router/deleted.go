package router

import (
	"cmp"
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/registry"
)

// purgesPerCommand bounds an entry in the catalog's log.
const purgesPerCommand = 1000

// DeletedTables returns a page of an account's deleted tables, by name and then by time. With a name, they are those that had it.
func (r *Router) DeletedTables(ctx context.Context, account, name string, size int, token string) (page []*clusterpb.Table, next string, err error) {
	if size, err = pageSize(size); err != nil {
		return nil, "", err
	}
	from, err := decodeTokenPart(token)
	if err == nil && name != "" {
		err = entity.CheckTableName(name)
	}
	if err != nil {
		return nil, "", err
	}
	ctx, cancel := limit(ctx)
	defer cancel()
	if err := r.Sync(ctx); err != nil {
		return nil, "", err
	}
	tables := r.catalog.DeletedTables(account, name)
	first, _ := slices.BinarySearchFunc(tables, from, func(t *clusterpb.Table, from string) int { return cmp.Compare(registry.DeletedOrder(t), from) })
	if page = tables[first:]; len(page) > size {
		page, next = page[:size], encodeTokenPart(registry.DeletedOrder(page[size]))
	}
	if room, cost := roomOf(ctx), int64(len(page))*listedTableCost; !room.need(cost) {
		err = room.await(ctx, cost)
	}
	return page, next, err
}

// UndeleteTable brings back the deleted table with a name and an id, or with 0 the last that had the name, and returns it as
// it was kept. It gets newName, unless that is empty.
func (r *Router) UndeleteTable(ctx context.Context, account, name string, id uint64, newName string) (*clusterpb.Table, error) {
	if err := cmp.Or(entity.CheckTableName(name), entity.CheckTableName(cmp.Or(newName, name))); err != nil {
		return nil, err
	}
	ctx, cancel := limit(ctx)
	defer cancel()
	undelete := &clusterpb.UndeleteTable{Table: &clusterpb.TableName{Account: account, Name: name}, TableId: id, NewName: newName}
	outcome, err := r.changeTables(ctx, &clusterpb.Command{Kind: &clusterpb.Command_UndeleteTable{UndeleteTable: undelete}})
	return outcome.GetTable(), err
}

// PurgeTable deletes for good the deleted table with a name and an id, or with 0 all that had the name, and returns how many that was.
func (r *Router) PurgeTable(ctx context.Context, account, name string, id uint64) (int, error) {
	if err := entity.CheckTableName(name); err != nil {
		return 0, err
	}
	ctx, cancel := limit(ctx)
	defer cancel()
	if err := r.Sync(ctx); err != nil {
		return 0, err
	}
	chosen := slices.DeleteFunc(r.catalog.DeletedTables(account, name), func(t *clusterpb.Table) bool { return id != 0 && t.Layout.Id != id })
	if len(chosen) == 0 {
		return 0, errcode.NoDeletedTable(name, id)
	}
	if err := r.StartPurges(ctx, chosen); err != nil {
		return 0, err
	}
	_ = r.FinishPurges(ctx, chosen) // They are beyond recall, and the janitor frees what this leaves.
	return len(chosen), nil
}

// StartPurges puts deleted tables beyond recall, but for any that have been undeleted meanwhile.
func (r *Router) StartPurges(ctx context.Context, tables []*clusterpb.Table) error {
	for some := range slices.Chunk(tables, purgesPerCommand) {
		purge := new(clusterpb.StartPurge)
		for _, table := range some {
			purge.Tables = append(purge.Tables, reference(table))
		}
		if _, err := r.ChangeCatalog(ctx, &clusterpb.Command{Kind: &clusterpb.Command_StartPurge{StartPurge: purge}}); err != nil {
			return err
		}
	}
	return nil
}

// FinishPurges drops those of some deleted tables that are beyond recall, and then forgets them. It is safe to repeat.
func (r *Router) FinishPurges(ctx context.Context, tables []*clusterpb.Table) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(deletionsAtOnce)
	for _, table := range tables {
		if ctx.Err() != nil || !r.catalog.Deleted(table).GetDeleting() {
			continue
		}
		group.Go(func() error {
			ctx, cancel := limit(ctx)
			defer cancel()
			err := r.dropAcross(ctx, table.Layout, table.Layout)
			if err == nil {
				_, err = r.ChangeCatalog(ctx, &clusterpb.Command{Kind: &clusterpb.Command_FinishPurge{FinishPurge: reference(table)}})
			}
			return err
		})
	}
	return group.Wait()
}
