package client

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"trestle/proto/tablepb"
	"trestle/proto/wait"
)

const (
	// followWait is how long a follower's call waits for a change, and so how often a quiet table's cursor moves.
	followWait = 5 * time.Second
	// reconnectPause is between two calls that no node answered, each of which has done its own retrying.
	reconnectPause = 250 * time.Millisecond
)

// ChangeKind says what a change did to an entity.
type ChangeKind string

// The kinds of change.
const (
	Inserted ChangeKind = "insert"
	Updated  ChangeKind = "update"
	Deleted  ChangeKind = "delete"
	Expired  ChangeKind = "expire"
)

// Change is what one write, or an expiry, did to one entity.
type Change struct {
	Kind                 ChangeKind
	Time                 time.Time
	PartitionKey, RowKey string
	// Old is nil for an insert, and New for a delete or an expiry.
	Old, New *Entity
	// Credential is who made the change, as the audit trail names them, such as "key/billing".
	// It is empty for an expiry, in a snapshot, and for a reader with a SAS.
	Credential string
	// Cursor goes on from the next change. It works on any node.
	Cursor string
}

// Start is where a reader without a cursor begins. The zero value is [FromEarliest].
type Start struct {
	kind tablepb.ReadChangesRequest_Start
	time *timestamppb.Timestamp
}

// FromEarliest gives the table as it was at the earliest moment that is kept, as inserts, and then every change since.
func FromEarliest() Start { return Start{} }

// FromSnapshot gives the table as it is now, as inserts, and then every change since.
func FromSnapshot() Start { return Start{kind: tablepb.ReadChangesRequest_START_SNAPSHOT} }

// FromNow gives only the changes that come after the reader's first page.
func FromNow() Start { return Start{kind: tablepb.ReadChangesRequest_START_NOW} }

// FromTime gives the changes after a time, which are those that a read as of that time doesn't see.
func FromTime(after time.Time) Start {
	return Start{tablepb.ReadChangesRequest_START_TIME, timestamppb.New(after)}
}

// FeedQuery chooses changes. The zero value chooses all that a table's history holds.
// A reader that goes on from a cursor gives the same Filter, Worker and Workers as before.
type FeedQuery struct {
	// Cursor is that of the last change or page that the reader has dealt with. With "" it begins at Start.
	Cursor string
	Start  Start
	// Follow waits for more changes until the context ends, and after its first page outlasts any outage.
	// Without it, the feed ends once it has given all that was acknowledged before it began.
	Follow bool
	// Filter is an OData filter that names only PartitionKey and RowKey.
	Filter string
	// With Workers set, the reader gets only that Worker's share, from 0, of the partitions.
	// More workers than the table has slots leaves some with none.
	Worker, Workers int
	// PageSize limits each page. With 0 it is MaxPageSize.
	PageSize int
	// Interrupted, if set, is told each time that a follower has reached no node, before it tries again.
	Interrupted func(error)
}

// ChangePage is one page of a feed. It may be short, or empty, with more to come.
// It ends within a batch's changes only if they alone fill it.
type ChangePage struct {
	Changes []Change
	// Cursor goes on from the end of the page. It moves on even while the table is quiet.
	Cursor string
	// Every change up to Through has now been read. It is zero during a snapshot.
	// Every change that was acknowledged before the page was asked for is at Head or earlier.
	Through, Head time.Time
}

// CaughtUp reports whether the reader now has all that was acknowledged before it asked for the page.
func (p ChangePage) CaughtUp() bool { return !p.Through.Before(p.Head) }

// Changes yields the changes to a table with history, each once and in order of time. It moves between nodes as
// need be. An error is the last thing that it yields, such as [ErrMomentNotKept] if the reader is behind the history.
//
// A reader that stores its cursor should use [Table.ChangePages] or [Table.Consume], since the cursor of a quiet
// table's last change grows old.
func (t *Table) Changes(ctx context.Context, q FeedQuery) iter.Seq2[Change, error] {
	return func(yield func(Change, error) bool) {
		for page, err := range t.ChangePages(ctx, q) {
			if err != nil {
				yield(Change{}, err)
				return
			}
			for _, change := range page.Changes {
				if !yield(change, nil) {
					return
				}
			}
		}
	}
}

// ChangePages is [Table.Changes] a page at a time. The first comes at once, and a quiet table gives a follower
// an empty one every 5 seconds. Without q.Cursor the first is empty, so that a reader can store its start before
// it acts on any change: one that began again later would miss the deletes in between.
func (t *Table) ChangePages(ctx context.Context, q FeedQuery) iter.Seq2[ChangePage, error] {
	return func(yield func(ChangePage, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		reply, err := t.readChanges(ctx, q, q.Cursor, 0)
		for end := reply.Head; err == nil; {
			var next func() (changeReply, error)
			if q.Follow || reply.Through.Before(end) {
				next = t.nextChanges(ctx, q, reply.ChangePage)
			}
			if page, err := reply.page(); !yield(page, err) || err != nil || next == nil {
				return
			}
			reply, err = next()
		}
		yield(ChangePage{}, err)
	}
}

// nextChanges returns a function that gives the page after one. A reader that is behind has it fetched meanwhile.
func (t *Table) nextChanges(ctx context.Context, q FeedQuery, last ChangePage) func() (changeReply, error) {
	cursor, waits := last.Cursor, time.Duration(0)
	if last.CaughtUp() {
		waits = followWait
	}
	fetch := func() (changeReply, error) { return t.readChanges(ctx, q, cursor, waits) }
	try := fetch
	if !last.CaughtUp() {
		try = sync.OnceValues(fetch)
		go try() //nolint:errcheck // The second call has the result.
	}
	return func() (changeReply, error) {
		page, err := try()
		for q.Follow && errors.Is(err, ErrUnavailable) && contextError(ctx) == nil {
			if q.Interrupted != nil {
				q.Interrupted(err)
			}
			wait.Pause(ctx, reconnectPause)
			page, err = fetch()
		}
		if ended := contextError(ctx); ended != nil {
			return changeReply{}, ended
		}
		return page, err
	}
}

func (t *Table) readChanges(ctx context.Context, q FeedQuery, cursor string, waits time.Duration) (changeReply, error) {
	if err := cmp.Or(checkText("table name", t.name), checkText("cursor", cursor), checkPaging(q.Filter, q.PageSize, ""), checkSegment(q.Worker, q.Workers)); err != nil {
		return changeReply{}, err
	}
	request := &tablepb.ReadChangesRequest{
		Table: t.name, Cursor: cursor, Start: q.Start.kind, StartTime: q.Start.time, EmptyFirstPage: true, Filter: q.Filter,
		Worker: int32(q.Worker), Workers: int32(q.Workers), PageSize: int32(q.PageSize), Wait: durationpb.New(waits),
	}
	var reply changeReply
	err := t.client.invoke(ctx, &call{method: tablepb.TableService_ReadChanges_FullMethodName, request: request, reply: &reply, first: t.client.nodes.any(), waits: waits})
	return reply, explainOldNode(err)
}
