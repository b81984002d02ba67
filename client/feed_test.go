package client_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"testing"
	"time"

	"trestle/client"
	"trestle/test/must"
)

// story gives a change's kind and keys, and N before and after it.
func story(c client.Change) string {
	n := func(e *client.Entity) any {
		if e == nil {
			return nil
		}
		return e.Get("N")
	}
	return fmt.Sprintf("%s %s/%s %v>%v", c.Kind, c.PartitionKey, c.RowKey, n(c.Old), n(c.New))
}

func tell(t *testing.T, changes iter.Seq2[client.Change, error]) (told []string) {
	t.Helper()
	for c, err := range changes {
		must.OK(t, err)
		told = append(told, story(c))
	}
	return told
}

func lastPage(t *testing.T, table *client.Table, q client.FeedQuery) (last client.ChangePage, err error) {
	for last, err = range table.ChangePages(t.Context(), q) {
		if err != nil {
			break
		}
	}
	return last, err
}

func TestTheFeedBeginsWhereItIsAskedTo(t *testing.T) {
	table, ctx := emptyTable(t), t.Context()
	put(t, table, "a", "1", 1)
	must.OK(t, table.SetHistory(ctx, time.Hour))
	first := put(t, table, "b", "1", 1)
	put(t, table, "a", "1", 2)
	must.OK(t, table.Delete(ctx, "b", "1", client.AnyETag))
	read := func(q client.FeedQuery) []string {
		q.PageSize = 1
		return tell(t, table.Changes(ctx, q))
	}

	all := []string{"insert a/1 <nil>>1", "insert b/1 <nil>>1", "update a/1 1>2", "delete b/1 1><nil>"}
	must.Equal(t, read(client.FeedQuery{}), all)
	must.Equal(t, read(client.FeedQuery{Start: client.FromTime(first)}), all[2:])
	must.Equal(t, read(client.FeedQuery{Start: client.FromSnapshot()}), []string{"insert a/1 <nil>>2"})
	must.Equal(t, read(client.FeedQuery{Start: client.FromNow()}), nil)
	must.Equal(t, read(client.FeedQuery{Filter: "PartitionKey eq 'b'"}), []string{all[1], all[3]})
	done := 0
	for c, err := range table.Changes(ctx, client.FeedQuery{}) {
		must.OK(t, err)
		done++
		must.Equal(t, len(read(client.FeedQuery{Cursor: c.Cursor, Start: client.FromNow()})), len(all)-done)
	}

	for mention, q := range map[string]client.FeedQuery{`"N"`: {Filter: "N eq 1"}, "cursor": {Cursor: "c1.!"}, "worker 2 of 2": {Worker: 2, Workers: 2}} {
		expectFailure(t, must.ErrorOf(lastPage(t, table, q)), client.ErrInvalid, mention)
	}
	expectFailure(t, must.ErrorOf(lastPage(t, table, client.FeedQuery{Start: client.FromTime(time.Time{})})), client.ErrMomentNotKept, "earliest")
	expectFailure(t, must.ErrorOf(lastPage(t, emptyTable(t), client.FeedQuery{Follow: true})), client.ErrNoHistory, "")
}

func TestAReaderThatDoesNotFollowEndsThoughWritesGoOn(t *testing.T) {
	table, read := tableWithHistory(t), 0
	put(t, table, "p", "r", 0)
	put(t, table, "p", "r", 1)
	for _, err := range table.Changes(t.Context(), client.FeedQuery{PageSize: 1}) {
		if read++; err != nil || read > 10 {
			t.Fatalf("after %d changes: %v", read, err)
		}
		put(t, table, "p", "r", 2)
		put(t, table, "p", "r", 3)
	}
	if read < 2 {
		t.Errorf("it read %d changes", read)
	}
}

func TestAFollowerHearsOfEachWriteAndEndsWithItsContext(t *testing.T) {
	table := tableWithHistory(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	next, stop := iter.Pull2(table.ChangePages(ctx, client.FeedQuery{Start: client.FromNow(), Follow: true}))
	defer stop()
	_, err, _ := next()
	must.OK(t, err)
	began := time.Now()
	for n := range 3 {
		written := make(chan client.Version, 1)
		go func() { written <- must.Get(table.InsertOrReplace(ctx, entityWith("p", "r", "N", n))) }()
		page, err, _ := next()
		must.OK(t, err)
		version := <-written
		must.Equal(t, []any{len(page.Changes), page.Changes[0].Time, page.Changes[0].New.ETag}, []any{1, version.Timestamp, version.ETag})
	}
	if took := time.Since(began); took > 5*time.Second {
		t.Errorf("that took %v, as if the follower polled", took)
	}
	cancel()
	if _, err, _ = next(); !errors.Is(err, context.Canceled) {
		t.Errorf("it ended with %v", err)
	}
}

func TestAQuietTableMovesItsCursor(t *testing.T) {
	table := tableWithHistory(t)
	first := must.Get(lastPage(t, table, client.FeedQuery{}))
	if later := must.Get(lastPage(t, table, client.FeedQuery{Cursor: first.Cursor})); !later.Through.After(first.Through) || later.Cursor == first.Cursor {
		t.Errorf("%+v was followed by %+v", first, later)
	}
}

func TestAConsumerGoesOnFromTheLastPageThatItHandled(t *testing.T) {
	table, ctx := tableWithHistory(t), t.Context()
	for n := range 3 {
		put(t, table, "p", fmt.Sprint(n), n)
	}
	var handled, saved []string
	broken := errors.New("broken")
	consume := func(failAt string) error {
		return table.Consume(ctx, "audit", client.FeedQuery{PageSize: 1}, func(changes []client.Change) error {
			if changes[0].RowKey == failAt {
				return broken
			}
			handled, saved = append(handled, changes[0].RowKey), append(saved, must.Get(table.Consumers(ctx))[0].Cursor)
			return nil
		})
	}
	began := time.Now()
	expectFailure(t, consume("2"), broken, "")
	if saved[0] != saved[1] && time.Since(began) < time.Second {
		t.Error("the cursor was saved twice within a second")
	}
	must.OK(t, consume(""))
	must.OK(t, consume(""))
	must.Equal(t, handled, []string{"0", "1", "2"})

	must.OK(t, table.DeleteConsumer(ctx, "audit"))
	expectFailure(t, table.DeleteConsumer(ctx, "audit"), client.ErrConsumerNotFound, "audit")
	expectFailure(t, table.Consume(ctx, "a b", client.FeedQuery{Start: client.FromNow()}, nil), client.ErrInvalid, "name")
}

func TestAConsumersStartIsSavedBeforeItHandlesAnything(t *testing.T) {
	for name, start := range map[string]func(time.Time) client.Start{
		"snapshot": func(time.Time) client.Start { return client.FromSnapshot() },
		"earliest": func(time.Time) client.Start { return client.FromEarliest() },
		"time":     client.FromTime,
	} {
		t.Run(name, func(t *testing.T) {
			table, ctx, broken := emptyTable(t), t.Context(), errors.New("broken")
			put(t, table, "p", "old", 0)
			must.OK(t, table.SetHistory(ctx, time.Hour))
			q := client.FeedQuery{Start: start(put(t, table, "p", "other", 0)), Filter: "RowKey ne 'other'"}
			put(t, table, "p", "new", 1)
			var first, again []string
			expectFailure(t, table.Consume(ctx, "cache", q, func(changes []client.Change) error {
				must.Equal(t, len(must.Get(table.Consumers(ctx))), 1)
				first = append(first, story(changes[0]))
				return broken
			}), broken, "")

			must.OK(t, table.Delete(ctx, "p", "new", client.AnyETag))
			q.Start = client.FromSnapshot()
			must.OK(t, table.Consume(ctx, "cache", q, func(changes []client.Change) error {
				for _, c := range changes {
					again = append(again, story(c))
				}
				return nil
			}))
			must.Equal(t, []string{again[0], again[len(again)-1]}, append(first, "delete p/new 1><nil>"))
		})
	}
}

func TestWorkersShareThePartitionsAndKeepTheirOwnCursors(t *testing.T) {
	table, ctx := tableWithHistory(t), t.Context()
	var want, got, names []string
	for n := range 40 {
		want = append(want, fmt.Sprintf("%02d", n))
		put(t, table, want[n], "r", n)
	}
	for worker := range 2 {
		must.OK(t, table.Consume(ctx, "pool", client.FeedQuery{Worker: worker, Workers: 2}, func(changes []client.Change) error {
			for _, c := range changes {
				got = append(got, c.PartitionKey)
			}
			return nil
		}))
	}
	must.Equal(t, slices.Sorted(slices.Values(got)), want)
	for _, consumer := range must.Get(table.Consumers(ctx)) {
		names = append(names, consumer.Name)
	}
	must.Equal(t, names, []string{"pool.0-of-2", "pool.1-of-2"})
}

// BenchmarkCatchingUp reads inserts of 1 KiB from a real node.
func BenchmarkCatchingUp(b *testing.B) {
	table, entities := tableWithHistory(b), make([]client.Entity, 50_000)
	for i := range entities {
		entities[i] = entityWith(fmt.Sprint(i/100), fmt.Sprint(i), "N", i, "Data", []byte(strings.Repeat(fmt.Sprintf("%08d", i), 125)))
	}
	fill(b, table, entities...)
	read := 0
	for b.Loop() {
		for page, err := range table.ChangePages(b.Context(), client.FeedQuery{}) {
			must.OK(b, err)
			read += len(page.Changes)
		}
	}
	b.ReportMetric(float64(read)/b.Elapsed().Seconds(), "changes/s")
}
