package main

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"trestle/client"
	"trestle/server/bench"
)

const (
	counterWriters = 256
	// Adds should keep this part of the rate of blind writes.
	keptByAdds = 0.8
)

// updates measures, on three nodes, the calls that take the place of many round trips.
func (g *growth) updates(ctx context.Context) error {
	return g.withBothTables(ctx, 3, manyPartitions, nil, func(_ *bench.Table, table *client.Table) error {
		return errors.Join(g.counter(ctx, table), g.manyAtOnce(ctx, table))
	})
}

func (g *growth) counter(ctx context.Context, table *client.Table) error {
	blind := client.InsertOrReplace(client.Entity{PartitionKey: "site", RowKey: "blind", Properties: []client.Property{{Name: "Hits", Value: 1}}})
	add := client.Patch("site", "counted").Add("Hits", 1)
	operations := []client.Operation{blind, add, add.Where(client.Ge("Hits", 0)), add.ReturnNew()}
	rates, added := make([][]float64, len(operations)), 0
	for range g.rounds {
		for i, operation := range operations {
			count, rate, err := repeat(counterWriters, g.duration, func() error {
				_, err := table.Apply(ctx, operation)
				return err
			})
			if rates[i] = append(rates[i], rate); err != nil {
				return err
			} else if i > 0 {
				added += count
			}
		}
	}
	g.note("blind writes to one entity", median(rates[0]), "/s")
	g.atLeast("adds to one counter, against those", median(rates[1])/median(rates[0]), "times", keptByAdds)
	g.note("with a condition", median(rates[2])/median(rates[0]), "times")
	g.note("with the entity returned", median(rates[3])/median(rates[0]), "times")
	e, err := table.Get(ctx, "site", "counted")
	hits, _ := e.Get("Hits").(int64)
	return expectNumber(int(hits), added, err)
}

// repeat has each of some clients make one request after another. It fails if any request does.
func repeat(clients int, duration time.Duration, request func() error) (count int, rate float64, err error) {
	var group errgroup.Group
	var made atomic.Int64
	began := time.Now()
	for range clients {
		group.Go(func() (err error) {
			for ; err == nil && time.Since(began) < duration; made.Add(1) {
				err = request()
			}
			return err
		})
	}
	err = group.Wait()
	return int(made.Load()), float64(made.Load()) / time.Since(began).Seconds(), err
}

func (g *growth) manyAtOnce(ctx context.Context, table *client.Table) error {
	keyOf := func(i int) client.Key {
		return client.Key{PartitionKey: strconv.Itoa(i / 100), RowKey: strconv.Itoa(i)}
	}
	w := client.NewBulkWriter(ctx, table, client.BulkOptions[int]{})
	for i := range g.entities {
		e := client.Entity{PartitionKey: keyOf(i).PartitionKey, RowKey: keyOf(i).RowKey}
		e.Set("Amount", i)
		e.Set("Region", strconv.Itoa(i%20))
		if err := w.Add(client.Insert(e), i); err != nil {
			return err
		}
	}
	if err := errors.Join(w.Flush(), table.DeletePartition(ctx, "site"), rest(ctx, g.rest)); err != nil {
		return err
	}
	get := func(count int) func() error {
		return func() error {
			asked := make(map[client.Key]bool)
			for len(asked) < min(count, g.entities) {
				asked[keyOf(rand.IntN(g.entities))] = true
			}
			found, err := table.GetMany(ctx, slices.Collect(maps.Keys(asked)))
			return expectNumber(len(found), len(asked), err)
		}
	}
	gets, err := timeInTurn(g.rounds, g.duration, func() error {
		key := keyOf(rand.IntN(g.entities))
		_, err := table.Get(ctx, key.PartitionKey, key.RowKey)
		return err
	}, get(10), get(client.MaxPageSize))
	if err != nil {
		return err
	}
	g.note("a get of one key, median", gets[0], "ms")
	g.note("of 10 keys", gets[1], "ms")
	g.note("of 1,000 keys", gets[2], "ms")

	figures := []client.Aggregate{client.Sum("Amount"), client.Avg("Amount"), client.Min("Amount"), client.Max("Amount")}
	scans, err := timeInTurn(g.rounds, g.duration, func() error {
		count, err := table.Count(ctx, client.Query{})
		return expectNumber(count, g.entities, err)
	}, func() error {
		all, err := table.Aggregate(ctx, client.Query{}, figures[0])
		return expectNumber(all.Count, g.entities, err)
	}, func() error {
		groups, err := table.GroupBy(ctx, client.Query{}, "Region", figures...)
		return expectNumber(len(groups), min(20, g.entities), err)
	})
	for i := range scans {
		g.note([]string{"entities counted", "summed", "with four aggregates in 20 groups"}[i], float64(g.entities)/scans[i]*1000, "/s")
	}
	return err
}
