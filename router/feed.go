package router

import (
	"context"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/filter"
	"trestle/proto/keys"
	"trestle/proto/wait"
	"trestle/router/admission"
)

const (
	// MaxFeedWait is the longest that a call waits for a change. It leaves time to read one within MaxTimeout.
	MaxFeedWait = 20 * time.Second
	// A reader that waits has the ranges closed no more often than this, since each close is an entry in a log.
	leastFeedRound = 10 * time.Millisecond
	// One that is this far behind where all the ranges are closed reads up to there, and closes none.
	farBehind = time.Second
)

// Start is where a reader begins, if it has no cursor.
type Start int

const (
	// FromEarliest gives the table as it was at the earliest moment that is kept, as inserts, and then every change since.
	FromEarliest Start = iota
	// FromSnapshot does the same from the present.
	FromSnapshot
	// FromNow gives only the changes that are yet to come.
	FromNow
	// FromTime gives the changes after a time.
	FromTime
	// fromFirstChange is FromEarliest without the inserts.
	fromFirstChange
)

// FeedQuery asks for the next page of a table's changes. A reader gives the same Filter, Within and Segment each time.
type FeedQuery struct {
	// Cursor is that of the last page or change that the reader has dealt with. Without one, it begins at Start.
	Cursor string
	Start  Start
	Time   entity.Ticks
	// EmptyFirstPage gives a reader without a cursor only the cursor of its start.
	EmptyFirstPage bool
	// Filter may name only PartitionKey and RowKey.
	Filter   string
	Within   *keys.Span
	Segment  Segment
	PageSize int
	// Credentials is set if the reader may see who made each change.
	Credentials bool
	// Wait is how long to wait if there is no change to read, up to MaxFeedWait. A reader without a cursor is
	// answered at once: if it lost its call while it waited, "now" would be later when it tried again.
	Wait time.Duration
	// Stopping, if set, cuts the wait short when it ends.
	Stopping context.Context
}

// Change is what one write, or an expiry, did to one entity.
type Change struct {
	Kind                 entity.ChangeKind
	Time                 entity.Ticks
	PartitionKey, RowKey string
	// Old is nil for an insert, and New for a delete or an expiry.
	Old, New *entity.Entity
	// Credential is empty for an expiry, in a snapshot, and unless the query asks for it.
	Credential string
	// Cursor goes on from the next change.
	Cursor string
}

// FeedPage is sorted by time, and then by the keys. It ends within a batch or a transaction only if that alone fills it.
// It may be short, or empty, with more to come.
type FeedPage struct {
	Changes []Change
	// Cursor goes on from the end of the page, even of one that is empty.
	Cursor string
	// Every change up to the time Through has now been read. It is 0 during a snapshot.
	// Every change that was acknowledged before the call is at Head or earlier.
	Through, Head entity.Ticks
	// Bytes is as in Page.
	Bytes int
	// Waited is the part of the call's time for which there was nothing to read. It is set even with an error.
	Waited time.Duration
}

// Changes returns the next page of a table's change feed.
func (r *Router) Changes(ctx context.Context, account, table string, q FeedQuery) (FeedPage, error) {
	if q.Wait < 0 || q.Wait > MaxFeedWait {
		return FeedPage{}, errcode.New(errcode.OutOfRangeInput, "A reader can wait for up to %v, not %v.", MaxFeedWait, q.Wait)
	}
	share, err := q.Segment.spanCalled("worker")
	if err != nil {
		return FeedPage{}, err
	}
	if deadline, ok := ctx.Deadline(); ok {
		q.Wait = min(q.Wait, time.Until(deadline)*3/4)
	}
	if q.Cursor == "" {
		q.Wait = 0
	}
	waiting, cancel := context.WithTimeout(ctx, q.Wait)
	defer cancel()
	if q.Stopping != nil {
		defer context.AfterFunc(q.Stopping, cancel)()
	}
	var place admission.Ticket
	defer place.Release()
	for called := time.Now(); ; {
		if c, err := parseCursor(q.Cursor); err == nil {
			wait.Pause(waiting, min(leastFeedRound, leastFeedRound-time.Since(c.through().Time())))
		}
		began := time.Now()
		page, t, err := r.feedPage(ctx, account, table, q)
		page.Waited = began.Sub(called)
		if err != nil || len(page.Changes) > 0 || waiting.Err() != nil {
			return page, err
		}
		if q.Cursor = page.Cursor; page.Through >= page.Head {
			if place.Amount() == 0 {
				if place, err = r.pools.longPolls.Admit(ctx, admission.Claim{Owner: account, Amount: 1}); err != nil {
					return page, err
				}
			}
			roomOf(ctx).Keep(smallAnswer + len(q.Filter) + len(q.Cursor))
			r.awaitChange(waiting, t, page.Through, share)
		}
	}
}

// VersionsQuery asks for a page of the changes to one entity.
type VersionsQuery struct {
	Key
	PageSize int
	Token    string
	// Credentials is as in FeedQuery.
	Credentials bool
}

// Versions returns a page of the changes to one entity that its table's history has, oldest first. The token is empty at either end.
func (r *Router) Versions(ctx context.Context, account, table string, of VersionsQuery) (page FeedPage, next string, err error) {
	if err := entity.CheckKeys(of.PartitionKey, of.RowKey); err != nil {
		return page, "", err
	}
	q := FeedQuery{
		Cursor: of.Token, Start: fromFirstChange, Within: new(spanOfEntity(of.PartitionKey, of.RowKey)), PageSize: of.PageSize, Credentials: of.Credentials,
	}
	for {
		if page, _, err = r.feedPage(ctx, account, table, q); err != nil || page.Through >= page.Head {
			return page, "", err
		}
		if q.Cursor = page.Cursor; len(page.Changes) > 0 {
			return page, page.Cursor, nil
		}
	}
}

// checkKeyFilter needs the table's rules, since only they say whether "rowkey" is a key.
func checkKeyFilter(text string, rules entity.Rules) error {
	match, err := filter.ParseFor(text, rules)
	if err != nil {
		return err
	}
	for _, name := range match.Properties() {
		if name != entity.PartitionKey && name != entity.RowKey {
			return errcode.New(errcode.InvalidInput, "A filter of changes can name only PartitionKey and RowKey, not %.80q.", name)
		}
	}
	return nil
}

// awaitChange returns when ctx ends or there may be a change after a time. It costs the ranges nothing meanwhile.
// It also returns in time for the cursor to move on before a short history leaves it behind.
func (r *Router) awaitChange(ctx context.Context, t *clusterpb.Table, after entity.Ticks, share keys.Span) {
	layout := t.Layout
	ctx, changed := context.WithTimeout(ctx, max(time.Duration(t.Settings.GetHistory())*entity.Tick, MinHistory)/3)
	defer changed()
	ask, asked := &clusterpb.AwaitChangeRequest{TableId: layout.Id, After: int64(after), Epoch: layout.Epoch}, keys.TableOf(layout).AllKeys().Within(share)
	for err := error(nil); err == nil && ctx.Err() == nil && len(asked) > 0; {
		err = r.ranges.AskAcross(ctx, asked, func() *clusterpb.CallRequest {
			return &clusterpb.CallRequest{Kind: &clusterpb.CallRequest_AwaitChange{AwaitChange: ask}}
		}, func(resp *clusterpb.CallResponse) {
			if resp.GetChanged() {
				changed()
			}
		})
	}
	if len(asked) == 0 {
		<-ctx.Done()
	}
}
