package router

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"trestle/partition/entity"
	"trestle/partition/errcode"
	"trestle/partition/keys"
	"trestle/partition/rounds"
	"trestle/proto/clusterpb"
)

// A deletion that has been under way this long has likely lost the router that began it.
const abandonedAfter = 10 * time.Second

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

// dropAcross has ranges drop an id until their own spans have covered a table.
// A range that splits afterwards passes the drop on to its child.
func (r *Router) dropAcross(ctx context.Context, table, dropped *clusterpb.TableLayout) error {
	remaining := keys.TableOf(table).KeySpans(keys.Spans{keys.AllPositions()})
	for len(remaining) > 0 {
		rt, _, err := r.locate(ctx, remaining[0].Start)
		if err != nil {
			return err
		}
		drop := &clusterpb.Command{Kind: &clusterpb.Command_DropTable{DropTable: dropped}}
		resp, err := r.send(ctx, rt, &clusterpb.CallRequest{Kind: &clusterpb.CallRequest_Command{Command: drop}})
		if err != nil {
			return err
		}
		// This span is from after the drop, and spans only shrink, so the drop covered all of it.
		if span := keys.SpanOf(resp.Range.Span); span.Contains(remaining[0].Start) {
			remaining = remaining.Within(keys.Span{Start: span.End, End: keys.AllEntities().End})
		}
	}
	return nil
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

// finishAbandonedDeletions acts only on the node that leads the catalog.
func (r *Router) finishAbandonedDeletions() {
	var before map[uint64]bool
	for rounds.Pause(r.ctx, abandonedAfter) {
		if r.directory.route(keys.CatalogID).lastLeader() != r.cluster.Self() {
			continue
		}
		deleting := make(map[uint64]bool)
		for _, table := range r.catalog.AllTables() {
			if !table.Deleting {
				continue
			}
			deleting[table.Layout.Id] = true
			if before[table.Layout.Id] && r.catalog.Table(table.Account, table.Name).GetDeleting() {
				ctx, cancel := limit(r.ctx)
				if err := r.finishDeletion(ctx, table); err != nil && r.ctx.Err() == nil {
					r.logger.Warn("a table's deletion is held up", "account", table.Account, "table", table.Name, "error", err)
				}
				cancel()
			}
		}
		before = deleting
	}
}
