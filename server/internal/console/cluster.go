package console

import (
	"cmp"
	"context"
	"slices"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/server/internal/advice"
	"trestle/server/internal/parallel"
)

const notableRanges = 8

// overview is the cluster at about one moment. Times are in milliseconds since 1970.
type overview struct {
	Time int64 `json:"time"`
	// Initialized is false until the node is in a cluster.
	Initialized bool       `json:"initialized"`
	Health      string     `json:"health"`
	Problems    []string   `json:"problems"`
	Notes       []noteView `json:"notes"`
	Version     uint32     `json:"version"`
	Replicas    uint32     `json:"replicas"`
	// RangeCount includes the catalog, and Bytes doesn't.
	RangeCount int             `json:"rangeCount"`
	Bytes      int64           `json:"bytes"`
	Nodes      []nodeView      `json:"nodes"`
	Notable    []rangeView     `json:"notable"`
	Hottest    []partitionView `json:"hottest"`
}

type noteView struct {
	Text    string `json:"text"`
	Routine bool   `json:"routine"`
}

func (c *console) describeCluster(ctx context.Context) any {
	s := c.survey(ctx)
	o := &overview{
		Time: s.time.UnixMilli(), Initialized: s.initialized, Version: s.Version, Replicas: s.Replicas, RangeCount: len(s.Ranges), Hottest: s.hottest,
	}
	o.Health, o.Problems = s.Health()
	for _, note := range advice.On(s.StatusResponse) {
		o.Notes = append(o.Notes, noteView(note))
	}
	for _, n := range s.Nodes {
		o.Nodes = append(o.Nodes, c.viewNode(s, n))
	}
	slices.SortStableFunc(o.Nodes, func(a, b nodeView) int { return cmp.Compare(a.Label, b.Label) })
	for _, r := range s.data {
		o.Bytes += r.Size
	}
	for _, r := range s.notable() {
		o.Notable = append(o.Notable, s.viewRange(r))
	}
	return o
}

// notable returns the few ranges with the most trouble, and then load, and then size. Only trouble changes their order, so
// that the rows don't jump about.
func (s *survey) notable() []*clusterpb.RangeStatus {
	// A busy range that has just split has no load yet, but its hottest partitions have their last.
	least := make(map[uint64]float64)
	for _, p := range s.hottest {
		least[p.Range] += p.Load
	}
	load := func(r *clusterpb.RangeStatus) float64 { return max(r.Load, least[r.Range.Id]) }
	byTrouble := func(a, b *clusterpb.RangeStatus) int { return cmp.Compare(troubleOf(b), troubleOf(a)) }
	chosen := slices.SortedStableFunc(slices.Values(s.Ranges), func(a, b *clusterpb.RangeStatus) int {
		return cmp.Or(byTrouble(a, b), cmp.Compare(load(b), load(a)), cmp.Compare(b.Size, a.Size))
	})
	chosen = chosen[:min(len(chosen), notableRanges)]
	slices.SortFunc(chosen, func(a, b *clusterpb.RangeStatus) int {
		return cmp.Or(byTrouble(a, b), cmp.Compare(a.Range.Id, b.Range.Id))
	})
	return chosen
}

func milliseconds(ticks int64) int64 { return entity.Ticks(ticks).Time().UnixMilli() }

// askAll returns the answers of the nodes that give one in time.
func askAll[T any](ctx context.Context, nodes []string, timeout time.Duration, ask func(context.Context, string) (T, error)) map[string]T {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	type reply struct {
		answer T
		err    error
	}
	replies := parallel.Map(nodes, func(node string) reply {
		answer, err := ask(ctx, node)
		return reply{answer, err}
	})
	answers := make(map[string]T)
	for i, r := range replies {
		if r.err == nil {
			answers[nodes[i]] = r.answer
		}
	}
	return answers
}
