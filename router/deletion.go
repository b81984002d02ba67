package router

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/keys"
)

// Deletions that run together share log entries.
const deletionsAtOnce = 64

// KeepDeleted returns how long a table that is deleted through this router would be kept.
func (r *Router) KeepDeleted() time.Duration {
	if r.catalog.Version() < clusterpb.FourthVersion {
		return 0
	}
	return r.keepDeleted
}

// DeleteTable returns once no range will serve the table and its name is free.
func (r *Router) DeleteTable(ctx context.Context, account, name string) error {
	_, err := r.DeleteTableWith(ctx, account, name, false)
	return err
}

// DeleteTableWith is DeleteTable that returns the deleted table, if that is kept. With purge it is not.
func (r *Router) DeleteTableWith(ctx context.Context, account, name string, purge bool) (kept *clusterpb.Table, err error) {
	if err := entity.CheckTableName(name); err != nil {
		return nil, err
	}
	ctx, cancel := limit(ctx)
	defer cancel()
	target := &clusterpb.TableName{Account: account, Name: name}
	cmd := &clusterpb.Command{Kind: &clusterpb.Command_StartTableDeletion{StartTableDeletion: target}}
	if soft, err := r.softDeleteIfPossible(ctx, target, purge); err != nil {
		return nil, err
	} else if soft != nil {
		cmd.Kind = &clusterpb.Command_SoftDeleteTable{SoftDeleteTable: soft}
	}
	outcome, err := r.changeTables(ctx, cmd)
	// If another call began the deletion, this one is told "not found", but not before that is true.
	table := outcome.GetTable()
	if table != nil && r.finishDeletion(ctx, table) != nil {
		return nil, unfinished("deletion of", name)
	}
	if err != nil || table.Deletion == nil {
		return nil, err
	}
	return table, nil
}

// StartAccountDeletion takes away an account's keys, and starts the deletion of its tables. With purge none is kept.
func (r *Router) StartAccountDeletion(ctx context.Context, account string, purge bool) error {
	ctx, cancel := limit(ctx)
	defer cancel()
	cmd := &clusterpb.Command{Kind: &clusterpb.Command_DeleteAccount{DeleteAccount: account}}
	if soft, err := r.softDeleteIfPossible(ctx, &clusterpb.TableName{Account: account}, purge || r.keepDeleted == 0); err != nil {
		return err
	} else if soft != nil {
		cmd.Kind = &clusterpb.Command_SoftDeleteAccount{SoftDeleteAccount: soft}
	}
	_, err := r.changeTables(ctx, cmd)
	return err
}

// softDeleteIfPossible returns nil for a deletion that can keep nothing.
func (r *Router) softDeleteIfPossible(ctx context.Context, target *clusterpb.TableName, purge bool) (*clusterpb.SoftDelete, error) {
	if purge {
		return nil, nil
	}
	if keeps, err := r.hasFourthVersion(ctx); !keeps {
		return nil, err
	}
	return r.softDelete(ctx, target, purge)
}

func (r *Router) softDelete(ctx context.Context, target *clusterpb.TableName, purge bool) (*clusterpb.SoftDelete, error) {
	earliest, latest, err := r.now(ctx)
	if err != nil {
		return nil, errcode.New(errcode.ServerBusy, "The server is checking its clock, and did not carry out the request. Try again later.")
	}
	return &clusterpb.SoftDelete{Table: target, Earliest: int64(earliest), Latest: int64(latest), Keep: int64(r.keepDeleted / entity.Tick), Purge: purge}, nil
}

// dropAcross has a table's ranges drop an id.
func (r *Router) dropAcross(ctx context.Context, table, dropped *clusterpb.TableLayout) error {
	return r.ranges.SendAcross(ctx, keys.TableOf(table).AllKeys(), func() *clusterpb.CallRequest {
		return commandRequest(&clusterpb.Command{Kind: &clusterpb.Command_DropTable{DropTable: dropped}})
	}, nil)
}

// finishDeletion drops a table, or fences one that is kept, and then frees its name. It is safe to repeat.
func (r *Router) finishDeletion(ctx context.Context, table *clusterpb.Table) (err error) {
	if table.Deletion == nil {
		err = r.dropAcross(ctx, table.Layout, table.Layout)
	} else {
		err = r.configureAcross(ctx, table)
	}
	if err == nil {
		err = r.awaitLocks(ctx, table.Layout)
	}
	if err == nil {
		_, err = r.ChangeCatalog(ctx, &clusterpb.Command{Kind: &clusterpb.Command_FinishTableDeletion{FinishTableDeletion: reference(table)}})
	}
	return err
}

// reference returns as much of a table as the catalog needs to find it, deleted or not.
func reference(table *clusterpb.Table) *clusterpb.Table {
	return &clusterpb.Table{Account: table.Account, Name: table.Name, Layout: table.Layout, Deletion: table.Deletion}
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
