//go:build faults && linux

package faults

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"trestle/client"
	"trestle/test/driver"
	"trestle/test/internal/history"
	"trestle/test/must"
)

const (
	followedTable = "followed"
	// Only a truncation deletes the rows of the partitions that begin with this.
	anchorPrefix = "anchor"
)

// followedWrite is one try of a batch. Its rows all have its number, which no other has.
type followedWrite struct {
	// changes has "put" or "delete", and the key, for each operation, sorted.
	changes []string
	outcome history.Outcome
}

// feed is a table's writer and its follower.
type feed struct {
	*follower
	// writes is the writer's until the workload stops, and is indexed by their numbers.
	writes []followedWrite
}

// startFeed changes a table with history in every way, while a reader follows it and looks at its past.
func startFeed(w *workload) *feed {
	f := &feed{follower: newFollower(w, followedTable)}
	must.OK(w.t, w.clients[0].Table(followedTable).SetExpiry(w.t.Context(), client.Expiry{Property: "Until"}))
	w.writeEvery(100*time.Millisecond, f.write)
	w.writeEvery(1500*time.Millisecond, deleteInBulk)
	w.every(200*time.Millisecond, func(a *actor) {
		f.read(a)
		f.checkPast(a)
	})
	return f
}

func (f *feed) write(a *actor) {
	partitionKey := fmt.Sprint("p", a.random.IntN(6))
	var ops []driver.Op
	var write followedWrite
	for i, row := range a.random.Perm(4)[:1+a.random.IntN(3)] {
		op, verb := driver.Op{Kind: pick(a.random, []driver.Kind{driver.InsertOrReplace, driver.InsertOrMerge})}, "put"
		op.Entity = client.Entity{PartitionKey: partitionKey, RowKey: fmt.Sprint(row), Properties: []client.Property{{Name: "Write", Value: int32(len(f.writes))}}}
		switch choice := a.random.IntN(6); {
		case choice == 0:
			until := time.Now().Add(time.Duration(a.random.IntN(1500)-300) * time.Millisecond).Truncate(time.Millisecond).UTC()
			op.Entity.Properties = append(op.Entity.Properties, client.Property{Name: "Until", Value: until})
		case choice < 3 && i > 0:
			op.Kind, op.IfMatch, op.Entity.Properties, verb = driver.Delete, client.AnyETag, nil, "delete"
		}
		ops, write.changes = append(ops, op), append(write.changes, verb+" "+keyOf(op.Entity))
	}
	ctx, cancel := a.request()
	defer cancel()
	slices.Sort(write.changes)
	f.begun.Add(1)
	write.outcome = outcomeOf(must.ErrorOf(a.anyDriver().Write(ctx, followedTable, ops...)))
	a.expect("a write to "+followedTable, write.outcome, history.OK, history.Refused, history.Missing)
	f.writes = append(f.writes, write)
}

// deleteInBulk makes one try of each, since the feed has to agree with the table whatever becomes of it.
func deleteInBulk(a *actor) {
	try := func(what string, request func(context.Context, *client.Table) error) history.Outcome {
		ctx, cancel := a.request()
		defer cancel()
		outcome := outcomeOf(request(ctx, a.anyTable(followedTable)))
		a.expect(what+" of "+followedTable, outcome, history.OK, history.Refused)
		return outcome
	}
	try("deleting a partition", func(ctx context.Context, t *client.Table) error {
		return t.DeletePartition(ctx, fmt.Sprint("p", a.random.IntN(6)))
	})
	anchor := try("writing an anchor", func(ctx context.Context, t *client.Table) error {
		return must.ErrorOf(t.InsertOrReplace(ctx, client.Entity{PartitionKey: fmt.Sprint(anchorPrefix, a.random.IntN(8))}))
	})
	// The first comes early, so that a reader that falls behind still meets one.
	// Repeating it until the reader had would keep a slow cluster's table fenced, and so keep the reader out.
	const begun = "truncations begun after an anchor"
	if a.random.IntN(3) == 0 || anchor == history.OK && a.counts.all()[begun] == 0 {
		truncation := try("a truncation", func(ctx context.Context, t *client.Table) error { return t.Truncate(ctx) })
		if anchor == history.OK && truncation != history.Refused {
			a.counts.add(begun, 1)
		}
	}
}

// check is for when the workload has stopped.
func (f *feed) check() {
	must.Eventually(f.t, "nothing more to expire", func() error { return f.clients[0].Table(followedTable).SetExpiry(f.t.Context(), client.Expiry{}) })
	f.catchUp()

	// A batch is the neighbouring changes that have one time and one partition.
	found := make([][]string, len(f.writes))
	for rest := f.changes; len(rest) > 0; {
		first, number := rest[0], -1
		var batch []string
		for ; len(rest) > 0 && rest[0].Time.Equal(first.Time) && rest[0].PartitionKey == first.PartitionKey; rest = rest[1:] {
			switch change := rest[0]; {
			case change.Kind == client.Deleted:
				batch = append(batch, "delete "+keyOf(*change.Old))
			case change.New != nil && !strings.HasPrefix(change.PartitionKey, anchorPrefix):
				batch, number = append(batch, "put "+keyOf(*change.New)), writeNumber(change.New)
			}
		}
		if slices.Sort(batch); number >= 0 {
			found[number] = append(found[number], batch...)
		}
		if first.Kind == client.Deleted && strings.HasPrefix(first.PartitionKey, anchorPrefix) && len(f.asOf(first.Time)) > 0 {
			f.t.Errorf("the truncation at %v left %v", first.Time, f.asOf(first.Time))
		}
	}
	for number := int(f.excused); number < len(f.writes); number++ {
		write := f.writes[number]
		whole, absent := slices.Equal(found[number], write.changes), len(found[number]) == 0
		allowed := whole && (write.outcome == history.OK || write.outcome == history.Unknown) || absent && write.outcome != history.OK
		if !allowed {
			f.t.Errorf("write %d, of %v, was answered %s, and the feed has %v", number, write.changes, write.outcome, found[number])
		}
	}
}

func writeNumber(e *client.Entity) int {
	i := slices.IndexFunc(e.Properties, func(p client.Property) bool { return p.Name == "Write" })
	return int(e.Properties[i].Value.(int32))
}
