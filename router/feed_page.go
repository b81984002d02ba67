package router

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/keys"
)

// feedPage reads on from a cursor without waiting. Each page is one of three things: a part of a snapshot, a part of
// the deletes that a truncation stands for, or changes from the timelines of the ranges.
func (r *Router) feedPage(ctx context.Context, account, table string, q FeedQuery) (page FeedPage, of *clusterpb.Table, err error) {
	query := Query{Filter: q.Filter, PageSize: q.PageSize, Within: q.Within, Segment: q.Segment}
	err = withRoom(ctx, func(pageBytes int64) error {
		_, err := r.runScan(ctx, account, table, query, func(ctx context.Context, t *clusterpb.Table, s *scan) (err error) {
			of, s.maxBytes, s.waited = t, pageBytes, pageBytes > 0
			page, err = (&feedReader{scan: s, table: t, credentials: q.Credentials}).read(ctx, q)
			return err
		})
		return err
	})
	r.changesRead.Add(float64(len(page.Changes)))
	return page, of, err
}

// feedReader makes one page.
type feedReader struct {
	*scan
	table   *clusterpb.Table
	history History
	from    cursor
	changes []Change
	size    answerSize
	// credentials is as in FeedQuery.
	credentials bool
}

func (f *feedReader) read(ctx context.Context, q FeedQuery) (FeedPage, error) {
	if err := f.begin(ctx, q); err != nil {
		return FeedPage{}, err
	}
	earlier := predecessorAt(f.table, f.from.moment())
	if earlier != nil {
		f.layout = unfenced(earlier)
	}
	var next cursor
	var err error
	switch {
	// A page from now is empty anyway, and reading it closes the ranges, so that no later write comes before its cursor.
	case q.EmptyFirstPage && q.Cursor == "" && q.Start != FromNow:
		next = f.from
	case f.from.Snapshot:
		next, err = f.readEntities(ctx, f.from.through(), entity.Inserted, nil)
	case earlier == nil:
		next, err = f.readChanges(ctx, f.until())
	case f.from.moment() == keys.WriteAt(earlier.EndedAt):
		next, err = f.readEntities(ctx, entity.Ticks(earlier.EndedAt), entity.Deleted, []byte(earlier.Credential))
	default:
		if next, err = f.readChanges(ctx, entity.Ticks(earlier.EndedAt)); err == nil && next.through() == entity.Ticks(earlier.EndedAt) {
			next = next.at(keys.WriteAt(earlier.EndedAt), nil)
		}
	}
	if err != nil {
		return FeedPage{}, f.router.explainPast(ctx, f.table, f.from.through(), earlier != nil, err)
	}
	if err := f.makeRoom(f.size); err != nil {
		return FeedPage{}, err
	}
	page := FeedPage{Changes: f.changes, Cursor: f.issue(next), Head: f.history.Latest, Bytes: int(f.size.streamed())}
	if !next.Snapshot {
		page.Through = next.through()
	}
	return page, nil
}

// begin finds the page's cursor, and how far the history reaches.
func (f *feedReader) begin(ctx context.Context, q FeedQuery) (err error) {
	req := new(clusterpb.HistoryRequest)
	if f.from = (cursor{&clusterpb.FeedCursor{FeedId: f.table.Feed()}}); q.Cursor != "" {
		if f.from, err = parseCursor(q.Cursor); err != nil {
			return err
		}
	}
	if f.from.Pinned {
		req.Pin = int64(f.from.through())
	}
	// The router's copy of the table may be of one that is gone, so the ranges are heard first.
	f.history, err = f.router.history(ctx, f.table, req)
	if err = cmp.Or(err, f.from.checkTable(f.table), checkKeyFilter(q.Filter, entity.RulesOf(f.layout))); err != nil {
		return err
	}
	if q.Cursor == "" {
		times := map[Start]entity.Ticks{FromEarliest: f.history.Earliest, fromFirstChange: f.history.Earliest, FromTime: q.Time}
		at, given := times[q.Start]
		if !given {
			at = f.history.Latest
		}
		if err := checkPast(f.table, f.history, at, false); err != nil {
			return err
		}
		f.from = f.from.after(at)
		// The earliest moment moves on even while it is asked for.
		f.from.Snapshot, f.from.Pinned = q.Start == FromEarliest || q.Start == FromSnapshot, q.Start != FromNow
	}
	return checkPast(f.table, f.history, f.from.through(), f.from.Pinned)
}

// issue ends a cursor's pin once it is clear of the oldest part of the history.
func (f *feedReader) issue(c cursor) string {
	length := entity.Ticks(f.table.Settings.GetHistory())
	c.Pinned = c.Snapshot || c.Pinned && c.through() < f.history.Latest-length+min(length/10, entity.Ticks(time.Minute/entity.Tick))
	return c.String()
}

// until returns the time up to which the page may go.
func (f *feedReader) until() entity.Ticks {
	if h := f.history; h.closed-f.from.through() > entity.Ticks(farBehind/entity.Tick) {
		return min(h.closed, h.Latest)
	}
	return max(f.history.Latest, f.from.through())
}

// readEntities gives each entity that the table had at a time as one change.
func (f *feedReader) readEntities(ctx context.Context, at entity.Ticks, kind entity.ChangeKind, credential []byte) (cursor, error) {
	f.past, f.start = &clusterpb.Past{At: int64(at)}, keys.Position("", "")
	if len(f.from.Position) > 0 {
		f.start = f.from.Position
	}
	f.positions = f.positions.Within(onwards(f.start))
	rows, next, err := f.page(ctx)
	for _, row := range rows {
		stored := entity.StoredChange{Credential: credential, After: row.Value}
		if kind == entity.Deleted {
			stored.Before, stored.After = row.Value, nil
		}
		err = cmp.Or(err, f.add(kind, at, row, stored, f.from.moment()))
	}
	if next == nil {
		return f.from.after(at), err
	}
	return f.from.at(f.from.moment(), next), err
}

func (f *feedReader) readChanges(ctx context.Context, until entity.Ticks) (cursor, error) {
	f.past, f.start = &clusterpb.Past{At: int64(until), Changes: true}, keys.Change(f.from.moment(), f.from.Position)
	rows, next, err := f.page(ctx)
	if err != nil {
		return cursor{}, err
	}
	orderKeys := f.orderKeys
	if whole := slices.IndexFunc(orderKeys, func(orderKey []byte) bool { return sameMoment(orderKey, next) }); whole > 0 {
		rows, next = rows[:whole], orderKeys[whole]
	}
	for i, row := range rows {
		at, _ := keys.SplitChange(orderKeys[i])
		stored, err := entity.SplitChange(row.Value)
		kind := entity.Updated
		switch {
		case at.IsExpiry():
			kind = entity.Expired
		case len(stored.Before) == 0:
			kind = entity.Inserted
		case len(stored.After) == 0:
			kind = entity.Deleted
		}
		if err = cmp.Or(err, f.add(kind, entity.Ticks(at.Ticks()), row, stored, at)); err != nil {
			return cursor{}, errcode.From(err)
		}
	}
	if next == nil {
		return f.from.after(until), nil
	}
	return f.from.at(keys.SplitChange(next)), nil
}

// sameMoment reports whether a change is at the moment of an order key, if there is one, as those of one batch or transaction are.
func sameMoment(change, other []byte) bool { return bytes.HasPrefix(other, change[:keys.MomentSize]) }

func (f *feedReader) add(kind entity.ChangeKind, time entity.Ticks, row entity.Row, stored entity.StoredChange, at keys.Moment) (err error) {
	change := Change{Kind: kind, Time: time, Cursor: f.issue(f.from.at(at, keys.After(row.Position)))}
	decoded := func(value []byte) *entity.Entity {
		if len(value) == 0 || err != nil {
			return nil
		}
		var e entity.Entity
		e, err = decode(entity.Row{Position: row.Position, Value: value, Rules: row.Rules}, &f.size)
		change.PartitionKey, change.RowKey = e.PartitionKey, e.RowKey
		return &e
	}
	old, next := decoded(stored.Before), decoded(stored.After)
	change.Old, change.New = old, next
	if f.credentials {
		// Neighbours often have the same one, and can share its text.
		if n := len(f.changes); n > 0 && f.changes[n-1].Credential == string(stored.Credential) {
			change.Credential = f.changes[n-1].Credential
		} else {
			change.Credential = string(stored.Credential)
		}
		f.size.stored += int64(len(change.Credential))
	}
	f.changes = append(f.changes, change)
	return err
}
