package janitor

import (
	"context"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/keys"
	"trestle/server/internal/parallel"
)

const (
	// The space of a purged table comes back with the next compactions, within about this time.
	reclaimTime  = 30 * time.Second
	sizesTimeout = 2 * time.Second
	// Without all the sizes, a round purges at most one in so many tables, and the next waits for the disk to show the effect.
	blindShare = 10
	blindPause = 5 * time.Second
)

// disk remembers the space that is on its way back to a node, so that one shortage doesn't purge every table.
type disk struct {
	// beyondHelpUntil is when to look again, after no deleted table had anything on it.
	beyondHelpUntil time.Time
	expected        int64
	until           time.Time
	free            int64
}

// lacks returns how many more bytes must be freed. The aim is a margin above the reserve, at which writes are refused.
func (d *disk) lacks(report *clusterpb.NodeReport, now time.Time) int64 {
	if report.DiskBytes == 0 {
		return 0
	}
	d.observe(report, now)
	return int64(report.DiskReserveBytes+min(report.DiskReserveBytes, report.DiskBytes/10)) - d.free - d.expected
}

func (d *disk) observe(report *clusterpb.NodeReport, now time.Time) {
	free := int64(report.DiskFreeBytes)
	if d.expected, d.free = max(0, d.expected-max(0, free-d.free)), free; now.After(d.until) {
		d.expected = 0
	}
}

func (d *disk) expect(report *clusterpb.NodeReport, bytes int64, now time.Time) {
	if d.observe(report, now); bytes > 0 {
		d.expected, d.until = d.expected+bytes, now.Add(reclaimTime)
	}
}

// sizes returns about how many bytes each table has on each node, and the nodes with a range whose leader didn't answer.
func (p *Purger) sizes(ctx context.Context, reports []*clusterpb.NodeReport) (sizes map[uint64]map[string]int64, partial map[string]bool) {
	ctx, cancel := context.WithTimeout(ctx, sizesTimeout)
	defer cancel()
	byRange := make(map[uint64]map[uint64]int64)
	for _, answer := range parallel.Map(reports, func(report *clusterpb.NodeReport) *clusterpb.TableSizesResponse {
		answer, _ := p.TableSizes(ctx, report.Node)
		return answer
	}) {
		for _, r := range answer.GetRanges() {
			byRange[r.Id] = r.Tables
		}
	}
	sizes, partial = make(map[uint64]map[string]int64), make(map[string]bool)
	for _, report := range reports {
		for _, replica := range report.Replicas {
			tables, answered := byRange[replica.RangeId]
			if !answered && replica.RangeId != keys.CatalogID {
				partial[report.Node] = true
			}
			for table, size := range tables {
				if sizes[table] == nil {
					sizes[table] = make(map[string]int64)
				}
				sizes[table][report.Node] += size
			}
		}
	}
	return sizes, partial
}
