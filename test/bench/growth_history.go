package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"trestle/client"
	"trestle/server/bench"
)

const (
	historyLength = time.Hour
	// A table with history should keep these parts of its rates.
	keptWrites, keptReads = 0.75, 0.95
	manyVersions          = 100_000

	feedWriteRate                 = 200
	feedMedianLimit, feedP99Limit = 50, 250
	catchUpLimit                  = 5
)

// history measures what keeping a table's past costs, and how quickly it is read, on three nodes.
func (g *growth) history(ctx context.Context) error {
	return errors.Join(g.costOfHistory(ctx), g.withHistory(ctx, g.feedLatency), g.withHistory(ctx, g.catchUp), g.withHistory(ctx, g.manyVersions))
}

func (g *growth) withHistory(ctx context.Context, use func(context.Context, *bench.Table, *client.Table) error) error {
	return g.withBothTables(ctx, 3, manyPartitions, nil, func(t *bench.Table, table *client.Table) error {
		if err := table.SetHistory(ctx, historyLength); err != nil {
			return err
		}
		return use(ctx, t, table)
	})
}

// costOfHistory gives each measurement a cluster of its own, and interleaves those with history and without.
func (g *growth) costOfHistory(ctx context.Context) error {
	workloads := []string{"insert", "merge", "read", "scan", "batch"}
	ratios := make(map[string][]float64)
	for range g.rounds {
		rates := make(map[string]float64)
		for _, length := range []time.Duration{0, historyLength} {
			err := g.withBothTables(ctx, 3, manyPartitions, nil, func(t *bench.Table, table *client.Table) error {
				if err := table.SetHistory(ctx, length); err != nil {
					return err
				}
				_, err := t.Preload(ctx, 10*smallSize, bench.DefaultClients)
				for i := 0; i < len(workloads) && err == nil; i++ {
					var result bench.Result
					name := workloads[i]
					result, err = measure(ctx, t, g.plan(name, bench.DefaultClients))
					if g.noteErrors(name, result); length == 0 {
						rates[name] = result.OperationsPerSecond
					} else {
						ratios[name] = append(ratios[name], result.OperationsPerSecond/rates[name])
					}
				}
				return err
			})
			if err != nil {
				return err
			}
		}
	}
	for _, name := range workloads {
		limit := keptWrites
		if name == "read" || name == "scan" {
			limit = keptReads
		}
		g.atLeast(name+" with history against without, median", median(ratios[name]), "times", limit)
	}
	return nil
}

// feedLatency times each write from its acknowledgement until a follower has it, which may be sooner.
func (g *growth) feedLatency(ctx context.Context, _ *bench.Table, table *client.Table) error {
	writes := max(1, int(feedWriteRate*g.duration.Seconds()))
	acknowledged, read := make([]time.Time, writes), make([]time.Time, 0, writes)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		for _, err := range table.Changes(ctx, client.FeedQuery{Follow: true}) {
			if read = append(read, time.Now()); err != nil || len(read) == writes {
				return err
			}
		}
		return nil
	})
	group.Go(func() error {
		for i := range writes {
			_, err := table.Insert(ctx, client.Entity{PartitionKey: strconv.Itoa(i)})
			if acknowledged[i] = time.Now(); err != nil {
				return err
			}
			if err := rest(ctx, rand.N(2*time.Second/feedWriteRate)); err != nil && i < writes-1 {
				return err
			}
		}
		return nil
	})
	if err := group.Wait(); err != nil {
		return err
	}
	delays := make([]float64, writes)
	for i := range delays {
		delays[i] = 1000 * read[i].Sub(acknowledged[i]).Seconds()
	}
	slices.Sort(delays)
	g.atMost("from a write to a follower, median", median(delays), "ms", feedMedianLimit)
	g.atMost("from a write to a follower, p99", delays[writes*99/100], "ms", feedP99Limit)
	return nil
}

func (g *growth) catchUp(ctx context.Context, t *bench.Table, table *client.Table) error {
	plan := g.plan("batch", bench.DefaultClients)
	plan.WarmUp, plan.SkipAudit = 0, true
	written, err := measure(ctx, t, plan)
	if err = errors.Join(err, rest(ctx, g.rest)); err != nil {
		return err
	}
	changes, began := 0, time.Now()
	for page, err := range table.ChangePages(ctx, client.FeedQuery{}) {
		if changes += len(page.Changes); err != nil {
			return err
		}
	}
	rate := float64(changes) / time.Since(began).Seconds()
	g.note("entities written in batches", written.EntitiesPerSecond, "/s")
	g.note("changes read by one reader", rate, "/s")
	g.atLeast("reading against writing", rate/written.EntitiesPerSecond, "times", catchUpLimit)
	stored, err := table.Count(ctx, client.Query{})
	return expectNumber(changes, stored, err)
}

// manyVersions compares reads of an entity that has been written again and again with those of its neighbour.
func (g *growth) manyVersions(ctx context.Context, _ *bench.Table, table *client.Table) error {
	write := func(rowKey string) error {
		_, err := table.InsertOrReplace(ctx, client.Entity{PartitionKey: "p", RowKey: rowKey})
		return err
	}
	var writers errgroup.Group
	writers.SetLimit(bench.DefaultClients)
	versions := min(manyVersions, g.entities)
	for range versions {
		writers.Go(func() error { return write("many") })
	}
	if err := errors.Join(writers.Wait(), write("one")); err != nil {
		return err
	}
	read := func(at time.Time, rowKey string) func() error {
		return func() error {
			_, err := table.GetAsOf(ctx, at, "p", rowKey)
			return err
		}
	}
	now := time.Now()
	took, err := timeInTurn(1, g.duration, read(time.Time{}, "one"), read(time.Time{}, "many"), read(now, "many"))
	if err != nil {
		return err
	}
	g.atLeast(fmt.Sprintf("reads of an entity with %s versions, against one with one", grouped(float64(versions))), took[0]/took[1], "times", keptReads)
	g.note("a read of it as of a moment, median", took[2], "ms")
	return nil
}
