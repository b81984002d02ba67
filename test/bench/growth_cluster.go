package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"trestle/client"
	"trestle/server/bench"
)

const (
	manyRanges = 16
	// keptLimit is the share of the throughput with a range for each node that many ranges have to keep.
	keptLimit = 0.85

	rangesPerNode = 2
	// scaleOutLimit is the share of a gain in proportion to the nodes that a cluster has to reach.
	scaleOutLimit = 0.85
)

var (
	scaledWorkloads = []string{"insert", "read"}
	spreadWidely    = bench.Dataset{EntitySize: bench.DefaultEntitySize, Partitions: 4096}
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
		rates, order := map[int][]float64{}, []int{nodes, manyRanges}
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
		on, kept := nodesText(nodes)+": ", ratios(rates[manyRanges], rates[nodes])
		g.note(on+"inserts with a range for each node, median", median(rates[nodes]), "/s")
		g.note(on+"inserts into 16 ranges, median", median(rates[manyRanges]), "/s")
		g.atLeast(on+"16 ranges against that, median", kept.Median, "times", keptLimit)
		g.note(on+"16 ranges against that, least", kept.Least, "times")
		g.note(on+"16 ranges against that, most", kept.Most, "times")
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

// scaleOut measures what limits a cluster that has a machine for each node: the requests for each CPU-second of its busiest.
func (g *growth) scaleOut(ctx context.Context) error {
	served := make(map[string][]float64)
	for _, nodes := range g.clusters {
		err := g.with(ctx, g.dev(nodes, "--ranges", strconv.Itoa(rangesPerNode*nodes)), func(s *server) error {
			store, err := s.open("grpc")
			if err != nil {
				return err
			}
			defer store.Close()
			return bench.WithTable(ctx, everySlot{neverRemoved{store}, s.connectionString}, spreadWidely, nil, func(t *bench.Table) error {
				return g.costs(ctx, s, t, served)
			})
		})
		if err != nil {
			return err
		}
	}
	least, most := g.clusters[0], g.clusters[len(g.clusters)-1]
	for _, workload := range scaledWorkloads {
		gain := served[workload][len(g.clusters)-1] / served[workload][0]
		g.atLeast(fmt.Sprintf("%s: %s against %d", workload, nodesText(most), least), gain, "times", scaleOutLimit*float64(most)/float64(least))
	}
	return nil
}

// everySlot makes its table with 256 slots, since 16 can't be shared evenly by twelve nodes.
type everySlot struct {
	bench.Store
	connectionString string
}

func (e everySlot) Create(ctx context.Context) error {
	c, err := client.New(e.connectionString)
	if err != nil {
		return err
	}
	defer c.Close()
	return c.CreateTableWith(ctx, tableName, client.TableOptions{Slots: 256})
}

func (g *growth) costs(ctx context.Context, s *server, t *bench.Table, served map[string][]float64) error {
	on := nodesText(len(s.nodes)) + ", "
	if _, err := t.Preload(ctx, spreadWidely.Partitions, bench.DefaultClients); err != nil {
		return err
	}
	if err := rest(ctx, g.rest); err != nil {
		return err
	}
	for _, workload := range scaledWorkloads {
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
		at, requests := on+workload+": ", float64(result.Operations)
		served[workload] = append(served[workload], requests/busy.busiestCPU)
		g.note(at+"requests", result.OperationsPerSecond, "/s")
		g.noteErrors(on+workload, result)
		g.note(at+"requests for each CPU-second of the busiest node", requests/busy.busiestCPU, "")
		g.note(at+"CPU per request, on all nodes", 1e6*busy.cpu/requests, "us")
		g.note(at+"messages per request", busy.messages/requests, "")
	}
	return nil
}
