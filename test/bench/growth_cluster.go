package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"trestle/server/bench"
)

const (
	manyRanges = 16
	// keptLimit is the share of one range's throughput that many ranges have to keep.
	keptLimit = 0.7
)

func (g *growth) targets(ctx context.Context) error {
	for _, nodes := range []int{1, 3} {
		for _, protocol := range []string{"rest", "grpc"} {
			err := g.with(ctx, g.dev(nodes), func(s *server) error {
				open := func() (bench.Store, error) { return s.open(protocol) }
				targets, err := bench.CheckTargets(ctx, open, bench.DefaultClients, g.warmUp, g.duration, nil)
				for _, t := range targets {
					name := fmt.Sprintf("%s, %s: %s", nodesText(nodes), protocol, t.Name)
					g.atLeast(name, t.Result.OperationsPerSecond, "/s", t.PerSecond)
					g.noteErrors(name, t.Result)
					err = errors.Join(err, t.Result.Err())
				}
				return err
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (g *growth) ranges(ctx context.Context) error {
	for _, nodes := range []int{1, 3} {
		rates, order := map[int][]float64{}, []int{1, manyRanges}
		for range g.rounds {
			for _, ranges := range order {
				rate, err := g.insertRate(ctx, nodes, ranges)
				if err != nil {
					return err
				}
				rates[ranges] = append(rates[ranges], rate)
			}
			slices.Reverse(order)
		}
		on, kept := nodesText(nodes)+": ", ratios(rates[manyRanges], rates[1])
		g.note(on+"inserts into 1 range, median", median(rates[1]), "/s")
		g.note(on+"inserts into 16 ranges, median", median(rates[manyRanges]), "/s")
		g.atLeast(on+"16 ranges against 1, median", kept.Median, "times", keptLimit)
		g.note(on+"16 ranges against 1, least", kept.Least, "times")
		g.note(on+"16 ranges against 1, most", kept.Most, "times")
	}
	return nil
}

func (g *growth) insertRate(ctx context.Context, nodes, ranges int) (rate float64, err error) {
	err = g.with(ctx, g.dev(nodes, "--ranges", strconv.Itoa(ranges)), func(s *server) error {
		result, err := s.measure(ctx, "grpc", manyPartitions, g.plan("insert", bench.DefaultClients))
		if err != nil {
			return err
		}
		g.noteErrors(fmt.Sprintf("%s, ranges: %d", nodesText(nodes), ranges), result)
		rate = result.OperationsPerSecond
		sizes, err := g.rangeSizes(ctx, s)
		if err == nil && len(sizes) != ranges {
			err = fmt.Errorf("the ranges split from %d into %d during a measurement: shorten -duration", ranges, len(sizes))
		}
		return err
	})
	return rate, err
}

func (g *growth) spread(ctx context.Context) error {
	return g.with(ctx, g.dev(3, "--ranges", strconv.Itoa(manyRanges)), func(s *server) error {
		var result bench.Result
		err := s.withTable(ctx, "grpc", onePartition, func(t *bench.Table) (err error) {
			result, err = measure(ctx, t, g.plan("append", bench.DefaultClients))
			return err
		})
		if err != nil {
			return err
		}
		shares, err := g.rangeShares(ctx, s)
		if err != nil {
			return err
		}
		g.note("appends, with a PartitionKey for each millisecond", result.OperationsPerSecond, "/s")
		g.noteErrors("appends", result)
		for i, share := range shares {
			g.note(fmt.Sprintf("share of the data in range %d of %d", i+1, len(shares)), share, "%")
		}
		mean := 100 / float64(len(shares))
		g.atMost("the largest range against the mean", slices.Max(shares)/mean, "times", 1.25)
		g.atLeast("the smallest range against the mean", slices.Min(shares)/mean, "times", 0.75)
		return nil
	})
}

// rangeShares returns the percentage of the data that is in each range.
func (g *growth) rangeShares(ctx context.Context, s *server) (shares []float64, err error) {
	sizes, err := g.rangeSizes(ctx, s)
	if err != nil {
		return nil, err
	}
	total := 0.0
	for _, size := range sizes {
		total += size
	}
	if total == 0 {
		return nil, errors.New("the ranges report no data")
	}
	for _, size := range sizes {
		shares = append(shares, 100*size/total)
	}
	return shares, nil
}

// costByNodes gives each cost both whole and net of an idle cluster's, which grows with the nodes and not the requests.
func (g *growth) costByNodes(ctx context.Context) error {
	for _, nodes := range g.clusters {
		err := g.with(ctx, g.dev(nodes), func(s *server) error {
			return s.withTable(ctx, "grpc", manyPartitions, func(t *bench.Table) error { return g.costs(ctx, s, t) })
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (g *growth) costs(ctx context.Context, s *server, t *bench.Table) error {
	on := nodesText(len(s.nodes)) + ", "
	if _, err := t.Preload(ctx, bench.DefaultEntities, bench.DefaultClients); err != nil {
		return err
	}
	if err := rest(ctx, g.rest); err != nil {
		return err
	}
	idle, err := s.costOf(ctx, func() error { return rest(ctx, g.duration) })
	if err != nil {
		return err
	}
	g.note(on+"idle: CPU of all nodes", 1000*idle.cpu/idle.seconds, "ms/s")
	g.note(on+"idle: messages of all nodes", idle.messages/idle.seconds, "/s")
	for _, workload := range []string{"insert", "read"} {
		// Nothing but the measured requests may fall between the two readings.
		plan := bench.Plan{Workload: workload, Clients: bench.DefaultClients, Rate: g.rate, Duration: g.warmUp}
		if g.warmUp > 0 {
			if _, err := measure(ctx, t, plan); err != nil {
				return err
			}
		}
		plan.Duration, plan.SkipAudit = g.duration, true
		var result bench.Result
		busy, err := s.costOf(ctx, func() (err error) {
			result, err = measure(ctx, t, plan)
			return err
		})
		if err != nil {
			return err
		}
		at, requests, idleShare := on+workload+": ", float64(result.Operations), busy.seconds/idle.seconds
		g.note(at+"requests", result.OperationsPerSecond, "/s")
		g.noteErrors(on+workload, result)
		g.note(at+"CPU per request", 1e6*busy.cpu/requests, "us")
		g.note(at+"CPU per request, less the idle cost", 1e6*(busy.cpu-idle.cpu*idleShare)/requests, "us")
		g.note(at+"messages per request", busy.messages/requests, "")
		g.note(at+"messages per request, less the idle cost", (busy.messages-idle.messages*idleShare)/requests, "")
	}
	return nil
}
