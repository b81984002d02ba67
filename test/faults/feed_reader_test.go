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
	"trestle/test/internal/history"
	"trestle/test/must"
)

// follower rebuilds a table from its change feed.
type follower struct {
	*workload
	table string
	// begun counts the writes that have been sent. Those below excused may be from before the reader began again.
	begun   atomic.Int64
	excused int64

	cursor  string
	through time.Time
	changes []client.Change
	rows    map[string]*client.Entity
}

// newFollower makes a table with history.
func newFollower(w *workload, table string) *follower {
	must.OK(w.t, w.createTable(table, client.TableOptions{}).SetHistory(w.t.Context(), 35*24*time.Hour))
	return &follower{workload: w, table: table, rows: make(map[string]*client.Entity)}
}

// read takes a page or two through any node, and may give up halfway through one. It reports whether the reader has caught up.
func (f *follower) read(a *actor) (caughtUp bool) {
	ctx, cancel := a.request()
	defer cancel()
	q := client.FeedQuery{Cursor: f.cursor, Follow: true, PageSize: pick(a.random, []int{2, 10, 0, 0})}
	for page, err := range a.anyTable(f.table).ChangePages(ctx, q) {
		if f.wasPurged(err) {
			f.cursor, f.through, f.changes, f.excused = "", time.Time{}, nil, -1
			clear(f.rows)
			f.counts.add("feeds begun again", 1)
			return false
		}
		if err != nil {
			a.expect("reading the changes of "+f.table, outcomeOf(err), history.Refused)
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
	// The inserts of a snapshot, which come before the reader has a time, are nobody's.
	written := change.Kind != client.Expired && (change.Kind != client.Inserted || !f.through.IsZero())
	if written && change.Credential != "key/1" || change.Kind == client.Expired && change.Credential != "" {
		f.t.Errorf("the %s of %s at %v names the credential %q", change.Kind, key, change.Time, change.Credential)
	}
	f.cursor, f.changes, f.rows[key] = change.Cursor, append(f.changes, change), change.New
	f.counts.add(inFeed(f.table, change.Kind), 1)
	if change.Kind == client.Deleted && strings.HasPrefix(key, anchorPrefix) {
		f.counts.add("truncated rows in the feed", 1)
	}
}

func inFeed(table string, kind client.ChangeKind) string {
	return fmt.Sprintf("%ss in the feed of %s", kind, table)
}

func pastOf(table string) string { return "reads of the past of " + table }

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
	err := f.compare(ctx, a.anyTable(f.table), client.Query{AsOf: at, PageSize: 8}, at)
	if !f.wasPurged(err) && a.expect("a read of the past of "+f.table, outcomeOf(err), history.OK, history.Refused) && err == nil {
		a.counts.add(pastOf(f.table), 1)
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
		f.t.Errorf("%s as of %v (-feed +table):\n%s", f.table, at, diff)
	}
	return nil
}

// catchUp is for when the workload has stopped. It leaves the follower equal to its table.
func (f *follower) catchUp() {
	a := &actor{workload: f.workload, random: f.random}
	must.Await(f.t, "the reader of "+f.table+" has caught up", func() bool { return f.read(a) })
	must.Eventually(f.t, "a last read of "+f.table, func() error { return f.compare(f.t.Context(), f.clients[0].Table(f.table), client.Query{}, f.through) })
}
