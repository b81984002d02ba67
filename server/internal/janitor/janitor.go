// Package janitor finishes the changes to tables that a router began and did not live to finish, purges deleted tables, and sweeps the audit trail.
package janitor

import (
	"context"
	"log/slog"
	"time"

	"trestle/proto/wait"
	"trestle/router"
)

// Interval is how long a change must have been under way to have likely lost its router.
const Interval = 10 * time.Second

// Run looks for such changes once in each interval, while leads reports that this node leads the catalog.
func Run(ctx context.Context, via *router.Router, interval time.Duration, leads func() bool, logger *slog.Logger) {
	var before map[uint64]bool
	for wait.Pause(ctx, interval) {
		if !leads() {
			continue
		}
		changing := make(map[uint64]bool)
		for _, table := range via.Catalog().AllTables() {
			if !router.IsChanging(table) {
				continue
			}
			changing[table.Layout.Id] = true
			// Its own router may have finished it while this node was busy with others.
			if before[table.Layout.Id] && via.Catalog().Table(table.Account, table.Name) == table {
				if err := via.FinishChange(ctx, table); err != nil && ctx.Err() == nil {
					logger.Warn("a change to a table is held up", "account", table.Account, "table", table.Name, "error", err)
				}
			}
		}
		before = changing
	}
}
