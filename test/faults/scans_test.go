//go:build faults && linux

package faults

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/google/go-cmp/cmp"

	"trestle/client"
	"trestle/test/driver"
	"trestle/test/faults/history"
)

const (
	scannedTable      = "scanned"
	scannedPartitions = 40
)

// The other rows of the table come and go, before, between and after these.
var stableRows = []string{"b", "d"}

func scannedPartition(number int) string { return fmt.Sprintf("s%02d", number) }

func keyOf(e client.Entity) string { return e.PartitionKey + "/" + e.RowKey }

// startScans reads a table over and over, in small pages and each through another node, while it changes.
func startScans(w *workload) {
	d := w.drivers[0][1]
	must(w.t, d.CreateTable(w.t.Context(), scannedTable))
	var stable []string
	for number := range scannedPartitions {
		var ops []driver.Op
		for _, row := range stableRows {
			e := client.Entity{PartitionKey: scannedPartition(number), RowKey: row}
			ops, stable = append(ops, driver.Op{Kind: driver.Insert, Entity: e}), append(stable, keyOf(e))
		}
		_, err := d.Write(w.t.Context(), scannedTable, ops...)
		must(w.t, err)
	}
	w.every(200*time.Millisecond, churn)
	for protocol := range w.drivers[0] {
		w.every(500*time.Millisecond, func(a *actor) { scan(a, protocol, stable) })
	}
}

func churn(a *actor) {
	op := driver.Op{Kind: driver.InsertOrReplace, Entity: client.Entity{
		PartitionKey: scannedPartition(a.random.IntN(scannedPartitions)), RowKey: pick(a.random, []string{"a", "c", "e"}),
	}}
	if a.random.IntN(2) == 0 {
		op.Kind, op.IfMatch = driver.Delete, client.AnyETag
	}
	ctx, cancel := a.request()
	defer cancel()
	_, _ = a.anyDriver().Write(ctx, scannedTable, op) // A scan may show these rows or not.
}

// scan keeps to one protocol, since each spells tokens in its own way.
func scan(a *actor, protocol int, stable []string) {
	var all, found []string
	for q := (client.Query{PageSize: 3 + a.random.IntN(15)}); ; {
		var page client.Page
		outcome, _ := a.insist(func(ctx context.Context, _ driver.Driver) (err error) {
			page, err = pick(a.random, a.drivers)[protocol].Query(ctx, scannedTable, q)
			return err
		})
		if !a.expect("a page of a scan", outcome, history.OK) {
			return
		}
		for _, e := range page.Entities {
			if len(all) > 0 && keyOf(e) <= all[len(all)-1] {
				a.t.Errorf("a scan at %v gave %s after %v", time.Since(a.began), keyOf(e), all)
				return
			}
			if all = append(all, keyOf(e)); slices.Contains(stableRows, e.RowKey) {
				found = append(found, keyOf(e))
			}
		}
		if q.Token = page.Next; q.Token == "" {
			break
		}
	}
	if diff := cmp.Diff(stable, found); diff != "" {
		a.t.Errorf("the stable entities of a scan that ended at %v (-want +got):\n%s", time.Since(a.began), diff)
	}
	a.counts.add("scans", 1)
}

// expect reports whether the client can go on after what insist returned.
func (a *actor) expect(what string, outcome history.Outcome, allowed ...history.Outcome) bool {
	ok := slices.Contains(allowed, outcome)
	if !ok && outcome != history.Unknown {
		a.t.Errorf("%s at %v: got %s, want one of %v", what, time.Since(a.began), outcome, allowed)
	}
	return ok
}
