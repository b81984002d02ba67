package backup

import (
	"context"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
)

func expires(table *clusterpb.Table) bool {
	rule := table.GetSettings().GetExpiry()
	return rule.GetLifetime() != 0 || rule.GetProperty() != ""
}

// countExpired returns how many of each target's entities have expired at a time, by the table's id in the backup.
// It reads their parts again: the time isn't known while they are written, and an earlier run may have written them.
func (r *restoring) countExpired(ctx context.Context, at time.Time) (map[uint64]int64, error) {
	expired, now := make(map[uint64]int64), entity.TicksOf(at)
	return expired, r.entities.eachPiece(ctx, func(id uint64, _ int) bool { return expires(r.targets[id].record) }, func(p piece) error {
		for _, next := range p.runs {
			table := r.targets[next.tableID].record
			err := entity.EachRow(next.rows, func(row entity.Row) error {
				if row.Rules = entity.RulesOf(table.Layout); row.ExpiresAt(table.Settings.Expiry) <= now {
					expired[next.tableID]++
				}
				return nil
			})
			if err != nil {
				return damaged("%s: %v", p.name, err)
			}
		}
		return nil
	})
}

func (r *restoring) noticeExpiry(t *target, expired int64) {
	switch table := t.record; {
	case expired > 0:
		r.progress.noticef("Table %s of account %s has an expiry, and %d of its %d entities had expired before they could be read. "+
			"A restore with --as or --no-expiry brings them back.", table.Name, table.Account, expired, t.saved.Entities)
	case expires(table):
		r.progress.noticef("Table %s of account %s has an expiry, which goes on from the entities' old times.", table.Name, table.Account)
	case expires(t.saved.Record.Value):
		r.progress.noticef(`Table %s of account %s is restored without its expiry: "trestle table set" gives it one.`, table.Name, table.Account)
	}
}
