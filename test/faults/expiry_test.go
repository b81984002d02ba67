//go:build faults && linux

package faults

import (
	"context"
	"fmt"
	"time"

	"trestle/client"
	"trestle/test/driver"
	"trestle/test/internal/history"
	"trestle/test/must"
)

const expiringTable = "expiring"

// No jump of a clock reaches either.
var longPast, farOff = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC), time.Date(2999, 1, 1, 0, 0, 0, 0, time.UTC)

// expiringPartition has a row "dead" that has expired and a row "live" that has not. Later the row "falls" may be made
// to expire, and "rises" be written again.
type expiringPartition struct {
	key string
	// unsure is set if a try in doubt could undo that, so they never do.
	swapped, unsure bool
}

func (p *expiringPartition) row(rowKey string, until time.Time) client.Entity {
	return client.Entity{PartitionKey: p.key, RowKey: rowKey, Properties: []client.Property{{Name: "Until", Value: until}}}
}

// startExpiry adds partitions, and goes back to earlier ones, which the sweep may be deleting from at that moment.
func startExpiry(w *workload) {
	table := w.createTable(expiringTable, client.TableOptions{}, "Until")
	must.OK(w.t, table.SetExpiry(w.t.Context(), client.Expiry{Property: "Until"}))
	var partitions []*expiringPartition
	w.writeEvery(300*time.Millisecond, func(a *actor) {
		p := &expiringPartition{key: fmt.Sprintf("e%04d", len(partitions))}
		put := func(rowKey string, until time.Time) driver.Op {
			return driver.Op{Kind: driver.InsertOrReplace, Entity: p.row(rowKey, until)}
		}
		var ok bool
		if ok, p.unsure = a.write(expiringTable, put("dead", longPast), put("falls", farOff), put("live", farOff), put("rises", longPast)); !ok {
			return
		}
		partitions = append(partitions, p)
		if earlier := pick(a.random, partitions); !earlier.swapped && !earlier.unsure && !earlier.swap(a) {
			return
		}
		expectLiveRows(a, partitions)
		p.lookForSweep(a)
		pick(a.random, partitions).lookForSweep(a)
	})
}

// swap's insert succeeds only if the expired row is gone for conditions too.
func (p *expiringPartition) swap(a *actor) bool {
	outcome, doubted := a.insist(func(ctx context.Context, d driver.Driver) error {
		return must.ErrorOf(d.Write(ctx, expiringTable,
			driver.Op{Kind: driver.Insert, Entity: p.row("rises", farOff)},
			driver.Op{Kind: driver.Merge, Entity: p.row("falls", longPast), IfMatch: client.AnyETag}))
	})
	allowed := []history.Outcome{history.OK}
	if doubted {
		allowed = append(allowed, history.Exists)
	}
	if p.swapped = a.expect("an insert over an expired row in "+p.key, outcome, allowed...); p.swapped {
		a.counts.add("expired rows written again", 1)
	}
	return p.swapped
}

func expectLiveRows(a *actor, partitions []*expiringPartition) {
	var want []client.Entity
	for _, p := range partitions {
		if p.swapped {
			want = append(want, p.row("live", farOff), p.row("rises", farOff))
		} else {
			want = append(want, p.row("falls", farOff), p.row("live", farOff))
		}
	}
	// The second goes through the index, where the entries of expired rows stay until the sweep.
	filter := pick(a.random, []string{"", "Until gt datetime'1999-01-01T00:00:00Z'"})
	if got, ok := a.all(expiringTable, client.Query{Filter: filter}); ok && a.expectRows("the rows that have not expired", want, got) {
		a.expectCount(expiringTable, filter, len(want))
	}
}

// lookForSweep tells a row that is only hidden from one that is deleted by whether a query had to read it.
func (p *expiringPartition) lookForSweep(a *actor) {
	var stats client.Stats
	outcome, _ := a.insist(func(ctx context.Context, _ driver.Driver) (err error) {
		stats, err = a.anyTable(expiringTable).Where(client.Eq("PartitionKey", p.key), client.Eq("RowKey", "dead")).Explain(ctx)
		return err
	})
	if !a.expect("a query for an expired row", outcome, history.OK) {
		return
	}
	if stats.RowsReturned > 0 {
		a.t.Errorf("at %v, a query shows the expired row of %s", time.Since(a.began), p.key)
	}
	a.counts.add("expired rows hidden", stats.RowsRead)
	a.counts.add("expired rows swept", 1-stats.RowsRead)
	outcome, _ = a.insist(func(ctx context.Context, d driver.Driver) error {
		return must.ErrorOf(d.Get(ctx, expiringTable, p.key, "dead"))
	})
	a.expect("a read of the expired row of "+p.key, outcome, history.Missing)
}
