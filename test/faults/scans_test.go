//go:build faults && linux

package faults

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"trestle/client"
	"trestle/test/driver"
	"trestle/test/internal/history"
	"trestle/test/must"
)

const (
	scannedTable      = "scanned"
	scannedPartitions = 40
	shades, ranks     = 2, 12
)

// The other rows of the table come and go, before, between and after these.
var stableRows = []string{"b", "d"}

func keyOf(e client.Entity) string { return e.PartitionKey + "/" + e.RowKey }

// scannedRow has a Shade and perhaps a Rank, which have indexes, alone and together. Its Tint is its Shade, under indexes that come and go.
func scannedRow(random *rand.Rand, partition int, row string) client.Entity {
	e, shade := client.Entity{PartitionKey: fmt.Sprintf("s%02d", partition), RowKey: row}, random.Int32N(shades)
	e.Set("Shade", shade)
	e.Set("Tint", shade)
	if rank := random.Int32N(ranks); rank > 0 {
		e.Set("Rank", rank)
	}
	return e
}

// startScans reads a table over and over, in small pages and each through another node, while it changes.
func startScans(w *workload) {
	table := w.createTable(scannedTable, client.TableOptions{Slots: 256}, "Shade", "Rank", "Shade,Rank")
	var stable []client.Entity
	for partition := range scannedPartitions {
		var ops []client.Operation
		for _, row := range stableRows {
			e := scannedRow(w.random, partition, row)
			ops, stable = append(ops, client.Insert(e)), append(stable, e)
		}
		must.OK(w.t, must.ErrorOf(table.Batch(w.t.Context(), ops...)))
	}
	w.writeEvery(200*time.Millisecond, churn)
	w.writeEvery(500*time.Millisecond, makeAndDropIndex)
	for protocol := range w.drivers[0] {
		turn := 4 * protocol // Between them they soon have been every way.
		w.every(200*time.Millisecond, func(a *actor) {
			ways := waysToScan(a.random, stable)
			ways[turn%len(ways)].run(a, protocol)
			turn++
		})
	}
	w.every(500*time.Millisecond, func(a *actor) {
		s := forOneValue(a.random, pick(a.random, []string{"Shade", "Tint"}), stable)
		a.expectCount(scannedTable, fmt.Sprintf("%s and (RowKey eq '%s' or RowKey eq '%s')", s.query.Filter, stableRows[0], stableRows[1]), len(s.stable))
	})
	w.every(time.Second, func(a *actor) { readStableRows(a, stable) })
}

// readStableRows adds up their Ranks by Shade, and gets them by their keys.
func readStableRows(a *actor, stable []client.Entity) {
	var keys []client.Key
	var sums, got [shades]int64
	for _, e := range stable {
		rank, _ := e.Get("Rank").(int32)
		sums[e.Get("Shade").(int32)] += int64(rank)
		keys = append(keys, client.Key{PartitionKey: e.PartitionKey, RowKey: e.RowKey})
	}
	var groups []client.Group
	var found map[client.Key]client.Entity
	outcome, _ := a.insist(func(ctx context.Context, _ driver.Driver) (err error) {
		table := a.anyTable(scannedTable)
		if groups, err = table.Where(client.In("RowKey", stableRows...)).GroupBy(ctx, "Shade", client.Sum("Rank")); err == nil {
			found, err = table.GetMany(ctx, keys)
		}
		return err
	})
	if !a.expect("an aggregate and a get of many", outcome, history.OK) {
		return
	}
	for _, group := range groups {
		got[group.Key.(int32)], _ = group.Results[0].(int64)
	}
	if got != sums {
		a.t.Errorf("at %v, the stable rows add up to %v, want %v", time.Since(a.began), got, sums)
	}
	inOrder := slices.SortedFunc(maps.Values(found), func(a, b client.Entity) int { return strings.Compare(keyOf(a), keyOf(b)) })
	if a.expectRows("a get of many", stable, inOrder) {
		a.counts.add("aggregates", 1)
	}
}

func churn(a *actor) {
	op := driver.Op{Kind: driver.InsertOrReplace, Entity: scannedRow(a.random, a.random.IntN(scannedPartitions), pick(a.random, []string{"a", "c", "e"}))}
	if a.random.IntN(2) == 0 {
		op.Kind, op.IfMatch = driver.Delete, client.AnyETag
	}
	ctx, cancel := a.request()
	defer cancel()
	_, _ = a.anyDriver().Write(ctx, scannedTable, op) // A scan may show these rows or not.
}

// makeAndDropIndex allows for finding either done, since an earlier try may have landed.
func makeAndDropIndex(a *actor) {
	index := pick(a.random, []string{"Tint", "Tint,Rank,RowKey"})
	outcome, _ := a.insist(func(ctx context.Context, _ driver.Driver) error {
		table := a.anyTable(scannedTable)
		if err := table.CreateIndex(ctx, index, nil); !errors.Is(err, client.ErrIndexExists) {
			return err
		}
		return table.WaitForIndex(ctx, index, nil)
	})
	if !a.expect("making an index", outcome, history.OK) {
		return
	}
	a.counts.add("indexes made", 1)
	a.pause(time.Second)
	outcome, _ = a.insist(func(ctx context.Context, _ driver.Driver) error {
		return a.anyTable(scannedTable).DropIndex(ctx, index)
	})
	if a.expect("dropping an index", outcome, history.OK, "IndexNotFound") {
		a.counts.add("indexes dropped", 1)
	}
}

// scan is a query, with the order of its results and the stable rows that have to be among them.
type scan struct {
	name   string
	query  client.Query
	order  func(a, b client.Entity) int
	stable []client.Entity
}

func waysToScan(random *rand.Rand, stable []client.Entity) []scan {
	return []scan{
		{"scans", client.Query{}, byKey, stable},
		forOneValue(random, "Shade", stable),
		{"scans upwards", client.Query{OrderBy: "Rank"}, byRank(1), stable},
		forOneValue(random, "Tint", stable),
		{"scans downwards", client.Query{OrderBy: "Rank desc"}, byRank(-1), stable},
		forOneValue(random, "Shade", stable).byRank("Rank desc", -1),
		forOneValue(random, "Tint", stable).byRank("Rank", 1),
		forOneValue(random, "Shade", stable).aboveRank(random.Int32N(ranks)),
	}
}

func (s scan) byRank(orderBy string, direction int) scan {
	s.name, s.query.OrderBy, s.order = "ordered scans for a value", orderBy, byRank(direction)
	return s
}

func (s scan) aboveRank(least int32) scan {
	s.name, s.query.Filter = "scans for a value and a range", fmt.Sprint(s.query.Filter, " and Rank gt ", least)
	s.stable = slices.DeleteFunc(s.stable, func(e client.Entity) bool {
		rank, _ := e.Get("Rank").(int32)
		return rank <= least
	})
	return s
}

func forOneValue(random *rand.Rand, property string, stable []client.Entity) scan {
	shade := random.Int32N(shades)
	matches := slices.DeleteFunc(slices.Clone(stable), func(e client.Entity) bool { return e.Get(property) != shade })
	return scan{"scans for a value", client.Query{Filter: fmt.Sprint(property, " eq ", shade)}, byKey, matches}
}

func byKey(a, b client.Entity) int { return cmp.Compare(keyOf(a), keyOf(b)) }

// byRank puts the rows that have none last, and in the order of their keys, whatever the direction.
func byRank(direction int) func(a, b client.Entity) int {
	return func(a, b client.Entity) int {
		rankA, hasA := a.Get("Rank").(int32)
		rankB, hasB := b.Get("Rank").(int32)
		if hasA && hasB {
			return direction * cmp.Or(cmp.Compare(rankA, rankB), byKey(a, b))
		}
		return cmp.Or(cmp.Compare(rankB, rankA), byKey(a, b))
	}
}

// run keeps to one protocol, since each spells tokens in its own way.
func (s scan) run(a *actor, protocol int) {
	what, q := fmt.Sprintf("a scan for %q in the order %q", s.query.Filter, s.query.OrderBy), s.query
	var all []client.Entity
	for q.PageSize = 3 + a.random.IntN(15); ; {
		var page client.Page
		q.Explain = new(client.Stats)
		outcome, _ := a.insist(func(ctx context.Context, _ driver.Driver) (err error) {
			page, err = pick(a.random, a.drivers)[protocol].Query(ctx, scannedTable, q)
			return err
		})
		if !a.expect("a page of "+what, outcome, history.OK) {
			return
		}
		a.countPlans(q.Explain)
		for _, e := range page.Entities {
			if len(all) > 0 && s.order(all[len(all)-1], e) >= 0 {
				a.t.Errorf("%s at %v gave %s after %v", what, time.Since(a.began), spelled(e), spelled(all...))
				return
			}
			all = append(all, e)
		}
		if q.Token = page.Next; q.Token == "" {
			break
		}
	}
	found := slices.DeleteFunc(all, func(e client.Entity) bool { return !slices.Contains(stableRows, e.RowKey) })
	if a.expectRows("the stable entities of "+what, slices.SortedFunc(slices.Values(s.stable), s.order), found) {
		a.counts.add(s.name, 1)
	}
}
