package console

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"sort"
	"sync"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/keys"
	"trestle/proto/registry"
	"trestle/server/internal/balance"
	"trestle/server/internal/monitor"
)

const (
	// A survey's cost grows with the ranges, and so does the time for which it serves.
	surveyLifetime, lifetimePerRange = 500 * time.Millisecond, 2 * time.Millisecond
	longestLifetime                  = 5 * time.Second

	shownPartitions = 10
	// A partition's last figure stands in for at most this long, while its range has none.
	figureLifetime = 30 * time.Second
)

// surveys is the latest survey, which all viewers share.
type surveys struct {
	recent monitor.Recent[*survey]
	// last is guarded by recent.
	last *survey
}

// survey is the cluster's status, with what the pages look up in it.
type survey struct {
	*clusterpb.StatusResponse
	time        time.Time
	initialized bool
	catalog     *registry.Registry
	// data has the ranges other than the catalog, in the order of their keys.
	data    []*clusterpb.RangeStatus
	hottest []partitionView
	layout  func() layout
}

type layout struct {
	// tables is in the order of their accounts and names, and so is each of byRange.
	tables  []*clusterpb.Table
	byID    map[uint64]*clusterpb.Table
	byRange map[uint64][]*clusterpb.Table
}

type partitionView struct {
	Account      string  `json:"account"`
	Table        string  `json:"table"`
	PartitionKey string  `json:"partitionKey"`
	Range        uint64  `json:"range"`
	Load         float64 `json:"load"`
	measured     time.Time
}

// survey never waits for the catalog, since it matters most when there is no quorum.
func (c *console) survey(ctx context.Context) *survey {
	return c.surveys.recent.Get(ctx, func(ctx context.Context) (*survey, time.Duration) {
		catalog := c.Router.Catalog()
		status := balance.TakeSurvey(ctx, c.Cluster, catalog).Status(catalog)
		c.Activity.NameNodes(status)
		c.surveys.last = newSurvey(status, catalog, time.Now(), c.surveys.last)
		c.surveys.last.initialized = len(c.Cluster.Nodes()) > 0
		return c.surveys.last, min(max(surveyLifetime, time.Duration(len(status.Ranges))*lifetimePerRange), longestLifetime)
	})
}

func newSurvey(status *clusterpb.StatusResponse, catalog *registry.Registry, now time.Time, last *survey) *survey {
	s := &survey{StatusResponse: status, time: now, catalog: catalog}
	s.layout = sync.OnceValue(s.layOut)
	for _, r := range status.Ranges {
		if r.Range.Id != keys.CatalogID {
			s.data, s.hottest = append(s.data, r), append(s.hottest, s.busiestOf(r)...)
		}
	}
	if last != nil {
		s.keepFigures(last.hottest)
	}
	slices.SortStableFunc(s.hottest, func(a, b partitionView) int { return cmp.Compare(b.Load, a.Load) })
	s.hottest = s.hottest[:min(len(s.hottest), shownPartitions)]
	return s
}

func (s *survey) busiestOf(r *clusterpb.RangeStatus) (views []partitionView) {
	for _, busy := range r.Busiest {
		views = append(views, partitionView{busy.Partition.Account, busy.Partition.Table, busy.Partition.PartitionKey, r.Range.Id, busy.Load, s.time})
	}
	return views
}

// keepFigures keeps the hot partitions whose ranges have yet to measure their load again, as after a split or an election.
// A range without a quorum serves nothing, so none of its partitions is hot.
func (s *survey) keepFigures(earlier []partitionView) {
	isUp := func(node string) bool { return s.Node(node).GetUp() }
	for _, p := range earlier {
		table := s.catalog.Table(p.Account, p.Table)
		if table == nil || s.time.Sub(p.measured) > figureLifetime {
			continue
		}
		if r := s.rangeOf(table, p.PartitionKey); r.GetLoadUnknown() && len(r.Busiest) == 0 && !r.Range.LacksMajority(isUp) {
			p.Range = r.Range.Id
			s.hottest = append(s.hottest, p)
		}
	}
}

// rangeOf returns nil if no range is known to hold a partition.
func (s *survey) rangeOf(table *clusterpb.Table, partitionKey string) *clusterpb.RangeStatus {
	key := keys.TableOf(table.Layout).Key(keys.Position(partitionKey, ""))
	if found := s.overlapping(keys.Span{Start: key, End: keys.Successor(key)}); len(found) > 0 {
		return found[len(found)-1]
	}
	return nil
}

func (s *survey) overlapping(span keys.Span) []*clusterpb.RangeStatus {
	end := sort.Search(len(s.data), func(i int) bool { return bytes.Compare(s.data[i].Range.Span.GetStart(), span.End) >= 0 })
	start := end
	for start > 0 && keys.SpanOf(s.data[start-1].Range.Span).Overlaps(span) {
		start--
	}
	return s.data[start:end]
}

func (s *survey) layOut() layout {
	l := layout{tables: s.catalog.AllTables(), byID: make(map[uint64]*clusterpb.Table), byRange: make(map[uint64][]*clusterpb.Table)}
	for _, table := range l.tables {
		l.byID[table.Layout.Id] = table
		for _, span := range keys.TableOf(table.Layout).AllKeys() {
			for _, r := range s.overlapping(span) {
				if held := l.byRange[r.Range.Id]; len(held) == 0 || held[len(held)-1] != table {
					l.byRange[r.Range.Id] = append(held, table)
				}
			}
		}
	}
	return l
}
