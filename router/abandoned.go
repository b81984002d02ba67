package router

import (
	"time"

	"trestle/proto/keys"
	"trestle/proto/wait"
)

// A change to a table that has been under way this long has likely lost the router that began it.
const abandonedAfter = 10 * time.Second

// finishAbandonedChanges finishes deletions, and changes of settings. It acts only on the node that leads the catalog.
func (r *Router) finishAbandonedChanges() {
	var before map[uint64]bool
	for wait.Pause(r.ctx, abandonedAfter) {
		if r.directory.route(keys.CatalogID).lastLeader() != r.cluster.Self() {
			continue
		}
		changing := make(map[uint64]bool)
		for _, table := range r.catalog.AllTables() {
			finish := r.settle
			if table.Deleting {
				finish = r.finishDeletion
			} else if !isUnsettled(table) {
				continue
			}
			changing[table.Layout.Id] = true
			// Its own router may have finished it while this one was busy with others.
			if before[table.Layout.Id] && r.catalog.Table(table.Account, table.Name) == table {
				ctx, cancel := limit(r.ctx)
				if err := finish(ctx, table); err != nil && r.ctx.Err() == nil {
					r.logger.Warn("a change to a table is held up", "account", table.Account, "table", table.Name, "error", err)
				}
				cancel()
			}
		}
		before = changing
	}
}
