package janitor

import (
	"context"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/wait"
	"trestle/router"
)

// AuditInterval is about how long an audit record outlives its time.
const AuditInterval = 15 * time.Minute

// SweepAudit deletes old audit records once in each interval, while leads reports that this node leads the catalog.
func SweepAudit(ctx context.Context, via *router.Router, interval time.Duration, leads func() bool, now func(context.Context) (entity.Ticks, error)) {
	for wait.Pause(ctx, interval) {
		if !leads() || via.Catalog().Version() < clusterpb.FourthVersion || via.Sync(ctx) != nil {
			continue
		}
		if at, err := now(ctx); err == nil {
			sweep := &clusterpb.Command_SweepAudit{SweepAudit: int64(at) - via.Catalog().Settings().KeepsAuditFor()}
			_, _ = via.ChangeCatalog(ctx, &clusterpb.Command{Kind: sweep}) // The next one deletes what this leaves.
		}
	}
}
