//go:build faults && linux

package faults

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/google/go-cmp/cmp"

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

// follower rebuilds a table from its change feed.
type follower struct {
	*workload
	// writes is the writer's until the workload stops, and is indexed by their numbers.
	writes []followedWrite
	begun  atomic.Int64
	// The writes below this number may be from before the reader began again.
	excused int64

	cursor  string
	through time.Time
	changes []client.Change
	rows    map[string]*client.Entity
}

// startFeed changes a table with history in every way, while a reader follows it and looks at its past.
func startFeed(w *workload) *follower {
	table := w.createTable(followedTable, client.TableOptions{})
	must.OK(w.t, table.SetExpiry(w.t.Context(), client.Expiry{Property: "Until"}))
	must.OK(w.t, table.SetHistory(w.t.Context(), 35*24*time.Hour))
	f := &follower{workload: w, rows: make(map[string]*client.Entity)}
	w.writeEvery(100*time.Millisecond, f.write)
	w.writeEvery(1500*time.Millisecond, deleteInBulk)
	w.every(200*time.Millisecond, func(a *actor) {
		f.read(a)
		f.checkPast(a)
	})
	return f
}

func (f *follower) write(a *actor) {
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
	try := func(what string, request func(context.Context, *client.Table) error) {
		ctx, cancel := a.request()
		defer cancel()
		a.expect(what+" of "+followedTable, outcomeOf(request(ctx, a.anyTable(followedTable))), history.OK, history.Refused)
	}
	try("deleting a partition", func(ctx context.Context, t *client.Table) error {
		return t.DeletePartition(ctx, fmt.Sprint("p", a.random.IntN(6)))
	})
	try("writing an anchor", func(ctx context.Context, t *client.Table) error {
		return must.ErrorOf(t.InsertOrReplace(ctx, client.Entity{PartitionKey: fmt.Sprint(anchorPrefix, a.random.IntN(8))}))
	})
	if a.random.IntN(3) == 0 {
		try("a truncation", func(ctx context.Context, t *client.Table) error { return t.Truncate(ctx) })
	}
}

// read takes a page or two through any node, and may give up halfway through one. It reports whether the reader has caught up.
func (f *follower) read(a *actor) (caughtUp bool) {
	ctx, cancel := a.request()
	defer cancel()
	q := client.FeedQuery{Cursor: f.cursor, Follow: true, PageSize: pick(a.random, []int{2, 10, 0, 0})}
	for page, err := range a.anyTable(followedTable).ChangePages(ctx, q) {
		if f.wasPurged(err) {
			f.cursor, f.through, f.changes, f.excused = "", time.Time{}, nil, -1
			clear(f.rows)
			f.counts.add("feeds begun again", 1)
			return false
		}
		if err != nil {
			a.expect("reading the changes of "+followedTable, outcomeOf(err), history.Refused)
			return false
		}
		if f.excused < 0 {
			f.excused = f.begun.Load()
		}
		for _, change := range page.Changes {
			if f.apply(change); a.random.IntN(20) == 0 {
				return false
			}
		}
		if f.cursor, f.through = page.Cursor, page.Through; page.CaughtUp() && a.stopping.Err() != nil || a.random.IntN(3) > 0 {
			return page.CaughtUp()
		}
	}
	return false
}

// wasPurged reports whether an error may be because a disk that ran low has cost the table its past before a truncation.
func (f *follower) wasPurged(err error) bool {
	return errors.Is(err, client.ErrMomentNotKept) && f.diskWasLow.Load()
}

func (f *follower) apply(change client.Change) {
	key, n := keyOf(client.Entity{PartitionKey: change.PartitionKey, RowKey: change.RowKey}), len(f.changes)
	if !change.Time.After(f.through) || n > 0 && change.Time.Before(f.changes[n-1].Time) {
		f.t.Errorf("the %s of %s at %v is out of order", change.Kind, key, change.Time)
	}
	if diff := cmp.Diff(exactly(f.rows[key]), exactly(change.Old)); diff != "" {
		f.t.Errorf("the %s of %s at %v has another old value than the feed left (-want +got):\n%s", change.Kind, key, change.Time, diff)
	}
	f.cursor, f.changes, f.rows[key] = change.Cursor, append(f.changes, change), change.New
	f.counts.add(inFeed(change.Kind), 1)
	if change.Kind == client.Deleted && strings.HasPrefix(key, anchorPrefix) {
		f.counts.add("truncated rows in the feed", 1)
	}
}

func inFeed(kind client.ChangeKind) string { return fmt.Sprintf("%ss in the feed", kind) }

// exactly is spelled with the ETags.
func exactly(entities ...*client.Entity) (texts []string) {
	for _, e := range entities {
		if e != nil {
			texts = append(texts, fmt.Sprint(spelled(*e), e.ETag))
		}
	}
	slices.Sort(texts)
	return texts
}

// asOf returns the table as the changes up to a time leave it.
func (f *follower) asOf(at time.Time) []string {
	rows := make(map[string]*client.Entity)
	for _, change := range f.changes {
		if !change.Time.After(at) {
			rows[change.PartitionKey+"/"+change.RowKey] = change.New
		}
	}
	return exactly(slices.Collect(maps.Values(rows))...)
}

// checkPast reads the table as of some change, or the moment before it.
func (f *follower) checkPast(a *actor) {
	if len(f.changes) == 0 {
		return
	}
	at := pick(a.random, f.changes).Time.Add(-time.Duration(a.random.IntN(2)) * 100 * time.Nanosecond)
	if at.After(f.through) {
		return
	}
	ctx, cancel := a.request()
	defer cancel()
	err := f.compare(ctx, a.anyTable(followedTable), client.Query{AsOf: at, PageSize: 8}, at)
	if !f.wasPurged(err) && a.expect("a read of the past of "+followedTable, outcomeOf(err), history.OK, history.Refused) && err == nil {
		a.counts.add("reads of the past", 1)
	}
}

// compare fails the test if a query finds other than what the feed has as of a time.
func (f *follower) compare(ctx context.Context, table *client.Table, q client.Query, at time.Time) error {
	var found []*client.Entity
	for e, err := range table.Query(ctx, q) {
		if err != nil {
			return err
		}
		found = append(found, &e)
	}
	if diff := cmp.Diff(f.asOf(at), exactly(found...)); diff != "" {
		f.t.Errorf("%s as of %v (-feed +table):\n%s", followedTable, at, diff)
	}
	return nil
}

// check is for when the workload has stopped.
func (f *follower) check() {
	a, table := &actor{workload: f.workload, random: f.random}, f.clients[0].Table(followedTable)
	must.Eventually(f.t, "nothing more to expire", func() error { return table.SetExpiry(f.t.Context(), client.Expiry{}) })
	must.Await(f.t, "the feed's reader has caught up", func() bool { return f.read(a) })
	must.Eventually(f.t, "a last read of "+followedTable, func() error { return f.compare(f.t.Context(), table, client.Query{}, f.through) })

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
