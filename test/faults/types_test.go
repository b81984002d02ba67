//go:build faults && linux

package faults

import (
	"context"
	"fmt"
	"strings"
	"time"

	"trestle/client"
	"trestle/test/driver"
	"trestle/test/internal/history"
	"trestle/test/must"
)

const richTable = "rich"

// startRichTypes writes to a table with extended types that ignores case, and finds each row again in other spellings.
func startRichTypes(w *workload) {
	w.createTable(richTable, client.TableOptions{ExtendedTypes: true, IgnorePropertyCase: true}, "pRICE", "sEEN")
	var rows []client.Entity
	w.writeEvery(400*time.Millisecond, func(a *actor) {
		number := len(rows) + 1
		zone := time.FixedZone("", (a.random.IntN(57)-28)*30*60)
		e := client.Entity{PartitionKey: fmt.Sprint("r", number)}
		e.RowKey = e.PartitionKey
		change := e
		e.Set("Level", float32(number)+0.1)
		e.Set("Price", client.NewDecimal(-1, 0))
		e.Set("Seen", client.DateTimeOffset{Time: longPast.Add(time.Duration(number) * time.Minute).In(zone)})
		change.Set("PRICE", client.NewDecimal(int64(number)*10, 2))

		// A late try of either write changes nothing.
		outcome, doubted := a.insist(func(ctx context.Context, d driver.Driver) error {
			return must.ErrorOf(d.Write(ctx, richTable, driver.Op{Kind: driver.Insert, Entity: e}))
		})
		if (!doubted || outcome != history.Exists) && !a.expect("an insert of extended types", outcome, history.OK) {
			return
		}
		if ok, _ := a.write(richTable, driver.Op{Kind: driver.Merge, Entity: change, IfMatch: client.AnyETag}); !ok {
			return
		}
		e.Set("Price", change.Get("PRICE"))
		rows = append(rows, e)
		findRichRow(a, e)
		findRichRow(a, pick(a.random, rows))
	})
}

func findRichRow(a *actor, want client.Entity) {
	p := pick(a.random, want.Properties)
	filter, err := client.Eq(pick(a.random, []string{strings.ToLower(p.Name), strings.ToUpper(p.Name)}), p.Value).Text()
	if err != nil {
		a.t.Error(err)
		return
	}
	if got, ok := a.all(richTable, client.Query{Filter: filter}); ok && a.expectRows(filter, []client.Entity{want}, got) {
		a.counts.add("rich rows", 1)
	}
}
