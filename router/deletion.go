package router

import (
	"context"

	"golang.org/x/sync/errgroup"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/keys"
)

// Deletions that run together share log entries.
const deletionsAtOnce = 64

// DeleteTable returns once no range will serve the table and its name is free.
func (r *Router) DeleteTable(ctx context.Context, account, name string) error {
	if err := entity.CheckTableName(name); err != nil {
		return err
	}
	ctx, cancel := limit(ctx)
	defer cancel()
	outcome, err := r.ChangeCatalog(ctx, &clusterpb.Command{Kind: &clusterpb.Command_StartTableDeletion{
		StartTableDeletion: &clusterpb.TableName{Account: account, Name: name},
	}})
	// If another call began the deletion, this one is told "not found", but not before that is true.
	if table := outcome.GetTable(); table != nil && r.finishDeletion(ctx, table) != nil {
		return errcode.New(errcode.OperationTimedOut,
			"The deletion of table %q has begun but did not end in time. It will go on by itself.", name)
	}
	return err
}

// dropAcross has a table's ranges drop an id.
func (r *Router) dropAcross(ctx context.Context, table, dropped *clusterpb.TableLayout) error {
	return r.ranges.SendAcross(ctx, keys.TableOf(table).AllKeys(), func() *clusterpb.CallRequest {
		return commandRequest(&clusterpb.Command{Kind: &clusterpb.Command_DropTable{DropTable: dropped}})
	}, nil)
}

// finishDeletion drops a table, and then frees its name. It is safe to repeat.
func (r *Router) finishDeletion(ctx context.Context, table *clusterpb.Table) error {
	if err := r.dropAcross(ctx, table.Layout, table.Layout); err != nil {
		return err
	}
	_, err := r.ChangeCatalog(ctx, &clusterpb.Command{Kind: &clusterpb.Command_FinishTableDeletion{FinishTableDeletion: table}})
	return err
}

// FinishAccountDeletion finishes the next few deletions of an account's tables, and returns how many are left.
// The account goes with the last.
func (r *Router) FinishAccountDeletion(ctx context.Context, account string) (left int, err error) {
	ctx, cancel := limit(ctx)
	defer cancel()
	var group errgroup.Group
	for _, table := range r.catalog.TablesFrom(account, "", deletionsAtOnce) {
		if table.Deleting {
			group.Go(func() error { return r.finishDeletion(ctx, table) })
		}
	}
	if err := group.Wait(); err != nil || !r.catalog.Account(account).GetDeleting() {
		return 0, err
	}
	return r.catalog.CountTables(account), nil
}
