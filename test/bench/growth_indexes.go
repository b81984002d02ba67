package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"trestle/client"
	"trestle/server/bench"
)

const (
	// matches is how many entities share a Bucket. Each is in a partition of its own.
	matches                   = 10
	pointReadLimit, scanLimit = 5, 100
	// smallSize is the lesser number of entities that a bulk delete is timed with.
	smallSize = 1000
	// slowTrials is how often something is timed that reads the whole table.
	slowTrials = 3
)

func (g *growth) indexes(ctx context.Context) error {
	err := g.withEntities(ctx, manyPartitions, g.entities, func(table *client.Table) error {
		if err := g.search(ctx, table); err != nil {
			return err
		}
		if err := table.DropIndex(ctx, "Bucket"); err != nil {
			return err
		}
		return g.timeDeletion(ctx, table, "truncating", g.entities, table.Truncate)
	})
	if err != nil {
		return err
	}
	err = g.withEntities(ctx, manyPartitions, smallSize, func(table *client.Table) error {
		return g.timeDeletion(ctx, table, "truncating", smallSize, table.Truncate)
	})
	for _, size := range []int{g.entities / 10, smallSize} {
		err = errors.Join(err, g.withEntities(ctx, onePartition, size, func(table *client.Table) error {
			return g.timeDeletion(ctx, table, "deleting a partition of", size, func(ctx context.Context) error {
				return table.DeletePartition(ctx, onePartition.Row(0).Partition)
			})
		}))
	}
	return errors.Join(err, g.costToWrites(ctx, "insert", "inserts"), g.costToWrites(ctx, "batch", "entities in batches"))
}

// withBothTables runs some nodes, and calls use with their one table as the generator and as the SDK have it.
func (g *growth) withBothTables(ctx context.Context, nodes int, data bench.Dataset, change func(*bench.Row), use func(*bench.Table, *client.Table) error) error {
	return g.with(ctx, g.dev(nodes), func(s *server) error {
		c, err := client.New(s.connectionString)
		if err != nil {
			return err
		}
		defer c.Close()
		if change != nil {
			s.rewriteRows(change)
		}
		return s.withTable(ctx, "grpc", data, func(t *bench.Table) error { return use(t, c.Table(tableName)) })
	})
}

func (g *growth) withEntities(ctx context.Context, data bench.Dataset, entities int, use func(*client.Table) error) error {
	numberOf := func(key string) int {
		number, _ := strconv.Atoi(key[1:]) // A search checks how many it finds.
		return number
	}
	share := func(row *bench.Row) {
		row.Bucket = int32((numberOf(row.Row)*data.Partitions + numberOf(row.Partition)) / matches)
	}
	return g.withBothTables(ctx, 1, data, share, func(t *bench.Table, table *client.Table) error {
		if _, err := t.Preload(ctx, entities, bench.DefaultClients); err != nil {
			return err
		}
		return use(table)
	})
}

func (g *growth) search(ctx context.Context, table *client.Table) error {
	anyBucket := func() client.Selection[client.Entity] {
		return table.Where(client.Eq("Bucket", rand.IntN(g.entities/matches)))
	}
	find := func() error {
		found, err := anyBucket().Collect(ctx)
		return expectNumber(len(found), matches, err)
	}
	read := func() error {
		key := manyPartitions.Row(rand.IntN(g.entities)).Key
		_, err := table.Get(ctx, key.Partition, key.Row)
		return err
	}
	count := func() error {
		counted, err := table.Count(ctx, client.Query{})
		return expectNumber(counted, g.entities, err)
	}
	if err := rest(ctx, g.rest); err != nil {
		return err
	}
	slow, err := timeInTurn(slowTrials, 0, find, count)
	if err != nil {
		return err
	}
	at := grouped(float64(g.entities)) + " entities: "
	g.note(at+"counting all, median", slow[1], "ms")
	g.note(at+"finding 10 by a scan, median", slow[0], "ms")
	build, err := timeInTurn(1, 0, func() error { return table.CreateIndex(ctx, "Bucket", nil) })
	if err != nil {
		return err
	}
	g.note(at+"building an index", build[0]/1000, "s")
	if _, err := timeInTurn(1, g.warmUp, find, read); err != nil {
		return err
	}
	quick, err := timeInTurn(1, g.duration, find, read)
	if err != nil {
		return err
	}
	stats, err := anyBucket().Explain(ctx)
	if err != nil {
		return err
	}
	g.note(at+"finding 10 by the index, median", quick[0], "ms")
	g.note(at+"ranges that it asks", float64(stats.Ranges), "")
	g.note(at+"rows that it reads", float64(stats.RowsRead), "")
	g.note(at+"a point read, median", quick[1], "ms")
	g.atMost(at+"the index against a point read", quick[0]/quick[1], "times", pointReadLimit)
	g.atLeast(at+"the scan against the index", slow[0]/quick[0], "times", scanLimit)
	return nil
}

func (g *growth) timeDeletion(ctx context.Context, table *client.Table, what string, entities int, remove func(context.Context) error) error {
	took, err := timeInTurn(1, 0, func() error { return remove(ctx) })
	if err != nil {
		return err
	}
	g.note(fmt.Sprintf("%s %s entities", what, grouped(float64(entities))), took[0], "ms")
	left, err := table.Count(ctx, client.Query{})
	return expectNumber(left, 0, err)
}

// costToWrites indexes random values, which is the worst case. Each measurement has half the time, as there are six.
func (g *growth) costToWrites(ctx context.Context, workload, title string) error {
	scatter := func(row *bench.Row) {
		row.Bucket, row.Version, row.Label = rand.Int32(), rand.Int32(), fmt.Sprintf("%05x", rand.IntN(1<<20))
	}
	plan := g.plan(workload, bench.DefaultClients)
	plan.Duration, plan.SkipAudit = g.duration/2, true
	var without float64
	for _, indexes := range [][]string{{}, {"Bucket"}, {"Bucket", "Version", "Label", "RowKey"}} {
		err := g.withBothTables(ctx, 1, manyPartitions, scatter, func(t *bench.Table, table *client.Table) error {
			for _, property := range indexes {
				if err := table.CreateIndex(ctx, property, nil); err != nil {
					return err
				}
			}
			result, err := measure(ctx, t, plan)
			if err != nil {
				return err
			}
			name := fmt.Sprintf("%s, indexes: %d", title, len(indexes))
			g.note(name, result.EntitiesPerSecond, "/s")
			g.noteErrors(name, result)
			if len(indexes) == 0 {
				without = result.EntitiesPerSecond
			} else {
				g.note(name+", against none", result.EntitiesPerSecond/without, "times")
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// timeInTurn returns each request's median milliseconds, over at least so many trials and so much time.
// The requests take turns, so that whatever slows one slows the others too.
func timeInTurn(trials int, duration time.Duration, requests ...func() error) (medians []float64, err error) {
	times := make([][]float64, len(requests))
	for end := time.Now().Add(duration); len(times[0]) < trials || time.Now().Before(end); {
		for i, request := range requests {
			began := time.Now()
			if err := request(); err != nil {
				return nil, err
			}
			times[i] = append(times[i], 1000*time.Since(began).Seconds())
		}
	}
	for _, each := range times {
		medians = append(medians, median(each))
	}
	return medians, nil
}

func expectNumber(got, want int, err error) error {
	if err == nil && got != want {
		return fmt.Errorf("%w: there are %d entities, want %d", bench.ErrWrong, got, want)
	}
	return err
}
