package janitor

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/wait"
	"trestle/router"
	"trestle/server/internal/human"
)

const (
	// PurgeInterval is how often deleted tables are checked against the time and the disks.
	PurgeInterval = time.Second
	// MaxKept is how many deleted tables an account may have. Each takes memory in every router, and in each of its ranges.
	MaxKept = 10_000
	// A round drops no more tables than this, so that a backlog doesn't keep it from the disks.
	dropsPerRound = 1000
)

// Why a table is purged, as the metric says it.
const (
	expired   = "expired"
	overLimit = "limit"
	diskLow   = "disk_low"
)

// Purger deletes deleted tables for good: once their time is up, and sooner if they are too many or a disk is running low.
// It runs on every node, and acts on the one that leads the catalog.
type Purger struct {
	Router *router.Router
	Leads  func() bool
	// Now returns the earliest that the time can be.
	Now func(context.Context) (entity.Ticks, error)
	// Reports returns what the nodes said of themselves a moment ago.
	Reports func() []*clusterpb.NodeReport
	// TableSizes asks a node about the ranges that it leads.
	TableSizes func(ctx context.Context, node string) (*clusterpb.TableSizesResponse, error)
	// MaxKept is the constant of that name. Only tests lower it.
	MaxKept int
	Metrics prometheus.Registerer
	Logger  *slog.Logger
	// Note is told of each purge that comes early. It must not wait.
	Note func(kind, node, text string, ranges ...uint64)

	purged *prometheus.CounterVec
	disks  map[string]*disk
	// pausedUntil is when makeRoom may act again, after it had to without all the sizes.
	pausedUntil time.Time
	// due is when the next table's time is up, in the catalog at revision.
	revision uint64
	due      entity.Ticks
}

// Run works until ctx ends.
func (p *Purger) Run(ctx context.Context, interval time.Duration) {
	catalog := p.Router.Catalog()
	p.disks, p.purged = make(map[string]*disk), promauto.With(p.Metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "trestle_deleted_tables_purged_total", Help: "Deleted tables that this node has purged unasked, by reason.",
	}, []string{"reason"})
	for _, reason := range []string{expired, overLimit, diskLow} {
		p.purged.WithLabelValues(reason)
	}
	promauto.With(p.Metrics).NewGaugeFunc(prometheus.GaugeOpts{Name: "trestle_deleted_tables", Help: "Deleted tables that the cluster keeps."},
		func() float64 { return float64(catalog.CountDeleted()) })
	for wait.Pause(ctx, interval) {
		if !p.Leads() || catalog.CountDeleted() == 0 {
			clear(p.disks)
			continue
		}
		if err := p.round(ctx); err != nil && ctx.Err() == nil {
			p.Logger.Warn("the purging of deleted tables is held up", "error", err)
		}
	}
}

// round begins no purge on a standby, whose primary may yet undelete the table.
func (p *Purger) round(ctx context.Context) error {
	if catalog := p.Router.Catalog(); catalog.Site().ReadOnly() {
		return p.Router.FinishPurges(ctx, catalog.AllDeleted())
	}
	return cmp.Or(p.makeRoom(ctx), p.sweep(ctx))
}

// sweep looks at no table unless one is due or the catalog has changed.
func (p *Purger) sweep(ctx context.Context) error {
	catalog := p.Router.Catalog()
	revision := catalog.Revision()
	now, _ := p.Now(ctx) // While the time is not known it is 0, and nothing expires.
	if revision == p.revision && now < p.due {
		return nil
	}
	var purging, over []*clusterpb.Table
	due, kept := entity.Never, make(map[string][]*clusterpb.Table)
	for _, table := range catalog.AllDeleted() {
		switch until := entity.Ticks(table.Deletion.KeptUntil); {
		case table.Deleting:
			purging = append(purging, table)
		case until <= now:
			over = append(over, table)
		default:
			// An account's deletion keeps all its tables, however many they are.
			if due = min(due, until); table.Deletion.OrphanedBy == 0 && table.Deletion.Cause != clusterpb.Deletion_CAUSE_ACCOUNT_DELETE {
				kept[table.Account] = append(kept[table.Account], table)
			}
		}
	}
	err := p.start(ctx, over, expired)
	for account, tables := range kept {
		if excess := len(tables) - cmp.Or(p.MaxKept, MaxKept); excess > 0 && err == nil {
			slices.SortFunc(tables, func(a, b *clusterpb.Table) int { return cmp.Compare(a.Deletion.KeptUntil, b.Deletion.KeptUntil) })
			if err = p.start(ctx, tables[:excess], overLimit); err == nil {
				p.Logger.Warn("purged deleted tables early, because the account has too many", "account", account, "tables", excess)
			}
		}
	}
	// What was started above changes the catalog, and so the next round drops it.
	if err = cmp.Or(err, p.Router.FinishPurges(ctx, purging[:min(len(purging), dropsPerRound)])); err == nil {
		p.revision, p.due = revision, due
	}
	return err
}

func (p *Purger) start(ctx context.Context, tables []*clusterpb.Table, reason string) error {
	err := p.Router.StartPurges(ctx, tables)
	if err == nil {
		p.purged.WithLabelValues(reason).Add(float64(len(tables)))
	}
	return err
}

// makeRoom purges the oldest tables until each disk that is running low can expect enough space back.
func (p *Purger) makeRoom(ctx context.Context) error {
	reports := p.Reports()
	for _, report := range reports {
		if p.disks[report.Node] == nil {
			p.disks[report.Node] = new(disk)
		}
		lacking := p.disks[report.Node].lacks(report, time.Now())
		if lacking <= 0 || len(report.Replicas) == 0 || time.Now().Before(p.pausedUntil) || time.Now().Before(p.disks[report.Node].beyondHelpUntil) {
			continue
		}
		tables := slices.DeleteFunc(p.Router.Catalog().AllDeleted(), (*clusterpb.Table).GetDeleting)
		if len(tables) == 0 {
			return nil
		}
		slices.SortFunc(tables, func(a, b *clusterpb.Table) int { return cmp.Compare(a.Deletion.DeletedAt, b.Deletion.DeletedAt) })
		sizes, partial := p.sizes(ctx, reports)
		// Tables of unknown size would never add up to the shortfall, and so one election would purge them all.
		if partial[report.Node] {
			tables, p.pausedUntil = tables[:max(1, len(tables)/blindShare)], time.Now().Add(blindPause)
		} else if tables = slices.DeleteFunc(tables, func(t *clusterpb.Table) bool { return sizes[t.Layout.Id][report.Node] == 0 }); len(tables) == 0 {
			// Tables that are not on this disk would free nothing. Asking for the sizes is too costly for every round.
			p.disks[report.Node].beyondHelpUntil = time.Now().Add(blindPause)
			continue
		}
		chosen, freed := 0, make(map[string]int64)
		for ; chosen < len(tables) && freed[report.Node] < lacking; chosen++ {
			for node, size := range sizes[tables[chosen].Layout.Id] {
				freed[node] += size
			}
		}
		if err := p.start(ctx, tables[:chosen], diskLow); err != nil {
			return err
		}
		// The other nodes that hold the same ranges are likely to be low too.
		for _, other := range reports {
			p.disks[other.Node] = cmp.Or(p.disks[other.Node], new(disk))
			p.disks[other.Node].expect(other, freed[other.Node], time.Now())
		}
		for _, table := range tables[:chosen] {
			p.Logger.Warn("purged a deleted table early, because a disk is running low", "account", table.Account, "table", table.Name,
				"deleted_at", entity.Ticks(table.Deletion.DeletedAt), "low_node", report.Node, "free_bytes", report.DiskFreeBytes)
		}
		p.Note("node", report.Node, fmt.Sprintf("Is running low on disk, so the cluster purged %s early", human.Count(chosen, "deleted table")))
	}
	return nil
}
