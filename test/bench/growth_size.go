package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"trestle/server/bench"
)

const (
	mib = 1 << 20

	memoryLimitMiB, idleLimitMB = 1024, 60
	stallLimitMs                = 1000
	slowdownLimit               = 2
)

// scale grows one table through the sizes. Its partitions are as long as a page at the first, and grow from there.
func (g *growth) scale(ctx context.Context) error {
	data := bench.Dataset{EntitySize: bench.DefaultEntitySize, Partitions: max(1, g.sizes[0]/bench.PageRows)}
	return g.with(ctx, g.dev(g.scaleNodes), func(s *server) error {
		return s.withTable(ctx, "grpc", data, func(t *bench.Table) error {
			atFirst := map[string]float64{}
			for _, size := range g.sizes {
				if err := g.growTo(ctx, s, t, size, atFirst); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

// growTo compares each workload's median latency with that in atFirst, or else puts it there.
func (g *growth) growTo(ctx context.Context, s *server, t *bench.Table, size int, atFirst map[string]float64) error {
	at := grouped(float64(size)) + " entities: "
	loading, err := t.Preload(ctx, size, bench.DefaultClients)
	if err != nil {
		return err
	}
	g.note(at+"loaded in batches", loading.EntitiesPerSecond, "/s")
	g.note(at+"longest stall in loading", loading.LongestStall, "ms")
	g.note(at+"slowest batch", loading.Latency.Max, "ms")
	if err := rest(ctx, g.rest); err != nil {
		return err
	}
	for _, workload := range []string{"read", "page"} {
		result, err := measure(ctx, t, g.plan(workload, 1))
		if err != nil {
			return err
		}
		g.note(at+workload+" p50, one client", result.Latency.P50, "ms")
		g.note(at+workload+" p99, one client", result.Latency.P99, "ms")
		g.noteErrors(at+workload, result)
		if first, ok := atFirst[workload]; ok {
			g.atMost(at+workload+" p50 against the first size's", result.Latency.P50/first, "times", slowdownLimit)
		} else {
			atFirst[workload] = result.Latency.P50
		}
	}
	used, err := s.usage()
	if err == nil {
		g.atMost(at+"a node's peak RSS so far", used.peakRSS/mib, "MiB", memoryLimitMiB)
	}
	return err
}

// filled compares one cluster with itself, before and after it has outgrown its caches.
func (g *growth) filled(ctx context.Context) error {
	const keptInserts = 0.7
	return g.with(ctx, g.dev(3), func(s *server) error {
		return s.withTable(ctx, "grpc", manyPartitions, func(t *bench.Table) error {
			var inserts []float64
			for _, size := range []int{min(g.fill, 10*smallSize), g.fill} {
				at := grouped(float64(size)) + " entities: "
				loading, err := t.Preload(ctx, size, bench.DefaultClients)
				if err = errors.Join(err, rest(ctx, g.rest)); err != nil {
					return err
				}
				g.note(at+"loaded in batches", loading.EntitiesPerSecond, "/s")
				for _, workload := range []string{"insert", "read", "ycsb-a"} {
					result, err := measure(ctx, t, g.plan(workload, bench.DefaultClients))
					if err != nil {
						return err
					}
					g.note(at+workload, result.OperationsPerSecond, "/s")
					g.note(at+workload+" p99", result.Latency.P99, "ms")
					if g.noteErrors(at+workload, result); workload == "insert" {
						inserts = append(inserts, result.OperationsPerSecond)
					}
				}
			}
			g.atLeast("inserts against those at first", inserts[1]/inserts[0], "times", keptInserts)
			return nil
		})
	})
}

func (g *growth) steady(ctx context.Context) error {
	return g.with(ctx, g.dev(3), func(s *server) error {
		group, writing := errgroup.WithContext(ctx)
		group.Go(func() error { return g.watchLog(writing, s) })
		var result bench.Result
		group.Go(func() (err error) {
			result, err = s.measure(writing, "grpc", manyPartitions, bench.Plan{Workload: "insert", Clients: bench.DefaultClients, Rate: g.steadyRate, Duration: g.long})
			return err
		})
		if err := group.Wait(); err != nil {
			return err
		}
		g.note("3 nodes: inserts", result.OperationsPerSecond, "/s")
		g.note("3 nodes: payload written", float64(result.Entities)*bench.DefaultEntitySize/mib, "MiB")
		g.note("3 nodes: p99", result.Latency.P99, "ms")
		g.atMost("3 nodes: slowest insert", result.Latency.Max, "ms", stallLimitMs)
		g.atMost("3 nodes: longest stall", result.LongestStall, "ms", stallLimitMs)
		g.noteErrors("3 nodes", result)
		used, err := s.usage()
		if err == nil {
			g.atMost("3 nodes: a node's peak RSS", used.peakRSS/mib, "MiB", memoryLimitMiB)
		}
		return err
	})
}

// watchLog notes the peak size of any node's log folder in each tenth of the run. It rises and falls with
// compactions, so single samples would mislead.
func (g *growth) watchLog(ctx context.Context, s *server) error {
	const parts, samples, logLimitMiB = 10, 30, 512
	for part := range parts {
		peak := 0.0
		for range samples {
			if err := rest(ctx, g.long/(parts*samples)); err != nil {
				return err
			}
			size, err := s.largestLog()
			if err != nil {
				return err
			}
			peak = max(peak, size)
		}
		g.atMost(fmt.Sprintf("a node's log folder at its peak, until %v", (g.long*time.Duration(part+1)/parts).Round(time.Millisecond)), peak/mib, "MiB", logLimitMiB)
	}
	return nil
}

func (g *growth) idle(ctx context.Context) error {
	return g.with(ctx, g.dev(1), func(s *server) error {
		if err := rest(ctx, g.rest); err != nil {
			return err
		}
		used, err := s.usage()
		if err == nil {
			g.atMost(fmt.Sprintf("a dev node's RSS after %v", g.rest), used.rss/1e6, "MB", idleLimitMB)
		}
		return err
	})
}
