package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"trestle/proto/tablepb"
)

// MaxPageSize is the most items that a page can hold.
const MaxPageSize = 1000

// Get returns an entity, or fails with [ErrEntityNotFound]. If any properties are named, it returns only those.
func (t *Table) Get(ctx context.Context, partitionKey, rowKey string, properties ...string) (Entity, error) {
	return t.GetAsOf(ctx, time.Time{}, partitionKey, rowKey, properties...)
}

// GetAsOf is [Table.Get] for the entity as it was at a time, or as it is if that is zero. See [Query.AsOf].
func (t *Table) GetAsOf(ctx context.Context, at time.Time, partitionKey, rowKey string, properties ...string) (Entity, error) {
	if err := cmp.Or(t.checkNames(properties), checkText("key", partitionKey, rowKey)); err != nil {
		return Entity{}, err
	}
	known, routing := t.routeOf(partitionKey)
	request := &tablepb.GetEntityRequest{Table: t.name, PartitionKey: partitionKey, RowKey: rowKey, Select: properties, Routing: routing, AsOf: timestampOf(at)}
	var reply entityReply
	leader := t.client.nodes.leader(known)
	err := t.client.invoke(ctx, &call{method: tablepb.TableService_GetEntity_FullMethodName, request: request, reply: &reply, first: leader, leads: leader != nil})
	if missing, ok := errors.AsType[*Error](err); ok && errors.Is(err, ErrEntityNotFound) {
		missing.nameMissing(TableKey{t.name, partitionKey, rowKey})
		return Entity{}, cmp.Or(checkHistorical(at, missing.historical), err)
	}
	if err := cmp.Or(err, reply.unreadable, checkHistorical(at, reply.historical)); err != nil {
		return Entity{}, err
	}
	if t.client.routes.learn(t.name, partitionKey, reply.route); len(reply.Entities) != 1 {
		return Entity{}, fmt.Errorf("trestle: the server answered with %d entities in place of one", len(reply.Entities))
	}
	return reply.Entities[0], nil
}

// Query chooses entities. The zero value chooses all of a table.
type Query struct {
	// Filter is an OData filter, as in Azure's $filter. Put text into it with [Quote].
	Filter string
	// Select names the properties to return, or is empty for all. Keys, Timestamp and ETag always come back.
	Select []string
	// OrderBy is an indexed property, or RowKey if the filter keeps to one partition, and then perhaps " desc".
	// With "" the order is that of PartitionKey and then RowKey.
	OrderBy string
	// PageSize limits each page, not the result. With 0 it is MaxPageSize.
	PageSize int
	// Token is the Next of an earlier page, to go on from there. It works on any node, and does not expire.
	Token string
	// With Segments set, the query reads only that Segment, from 0, of so many parts of the table. See [Table.Scan].
	Segment, Segments int
	// Explain, if set, has what each page took added to it.
	Explain *Stats
	// AsOf, unless it is zero, reads a table with history as it was at that time: one snapshot, across all partitions
	// and pages. It can't go with OrderBy. The query may then fail with [ErrNoHistory] or [ErrMomentNotKept].
	AsOf time.Time
}

// Page is one page of a query. It may be short, or empty, with more to come.
type Page struct {
	Entities []Entity
	// Next is the Token of the next page, or "" after the last.
	Next string
}

// Query yields the chosen entities in order. It fetches each page when it is needed.
// An error is the last thing that it yields.
func (t *Table) Query(ctx context.Context, q Query) iter.Seq2[Entity, error] {
	return follow(q.Token, func(token string) ([]Entity, string, error) {
		from := q
		from.Token = token
		page, err := t.QueryPage(ctx, from)
		return page.Entities, page.Next, err
	})
}

// QueryPage returns the one page that starts at q.Token.
func (t *Table) QueryPage(ctx context.Context, q Query) (Page, error) {
	if err := cmp.Or(t.checkNames(q.Select), checkPaging(q.Filter, q.PageSize, q.Token), checkSegment(q.Segment, q.Segments),
		checkText("order", q.OrderBy)); err != nil {
		return Page{}, err
	}
	request := &tablepb.QueryRequest{Table: t.name, Filter: q.Filter, Select: q.Select, PageSize: int32(q.PageSize), PageToken: q.Token}
	request.Segment, request.Segments = int32(q.Segment), int32(q.Segments)
	request.OrderBy, request.Explain, request.AsOf = q.OrderBy, q.Explain != nil, timestampOf(q.AsOf)
	var reply entityReply
	err := t.client.read(ctx, tablepb.TableService_Query_FullMethodName, request, &reply)
	if err := cmp.Or(err, reply.unreadable, checkHistorical(q.AsOf, reply.historical)); err != nil {
		return Page{}, err
	}
	q.Explain.add(&reply.stats, len(reply.Entities))
	return reply.Page, nil
}

// Count has the servers count the entities that match q.Filter. Like a query across partitions, it is one snapshot only with AsOf.
func (t *Table) Count(ctx context.Context, q Query) (int, error) {
	if q.Token != "" || q.Segment != 0 || q.Segments != 0 {
		return 0, invalid("InvalidInput", "A count is of all that a filter matches, so it takes no token or segment.")
	}
	if err := cmp.Or(checkText("table name", t.name), checkText("filter", q.Filter)); err != nil {
		return 0, err
	}
	total := 0
	for token := ""; ; {
		request := &tablepb.CountRequest{Table: t.name, Filter: q.Filter, PageToken: token, Explain: q.Explain != nil, AsOf: timestampOf(q.AsOf)}
		var reply tablepb.CountResponse
		err := t.client.read(ctx, tablepb.TableService_Count_FullMethodName, request, &reply)
		if err := cmp.Or(err, checkHistorical(q.AsOf, reply.Historical)); err != nil {
			return 0, err
		}
		q.Explain.add(reply.Stats, int(reply.Count))
		if total, token = total+int(reply.Count), reply.NextPageToken; token == "" {
			return total, nil
		}
	}
}

// Quote returns text as a string literal for a filter, so that nothing in it can be read as syntax.
func Quote(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

func (t *Table) checkNames(properties []string) *Error {
	return cmp.Or(checkText("table name", t.name), checkText("property name", properties...))
}

func checkPaging(filter string, pageSize int, token string) *Error {
	// The server checks too, but a size beyond 32 bits would wrap on its way there.
	if pageSize < 0 || pageSize > MaxPageSize {
		return invalid("InvalidInput", "The page size must be from 0 to %d, not %d.", MaxPageSize, pageSize)
	}
	return cmp.Or(checkText("filter", filter), checkText("token", token))
}

// follow yields the items of one page after another, from the page at start until one names no next.
func follow[T any](start string, fetch func(token string) (items []T, next string, err error)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for token := start; ; {
			items, next, err := fetch(token)
			if err != nil {
				var none T
				yield(none, err)
				return
			}
			for _, item := range items {
				if !yield(item, nil) {
					return
				}
			}
			if token = next; token == "" {
				return
			}
		}
	}
}

// Stats say how the servers answered a query or a count. See [Query.Explain].
type Stats struct {
	// Plans has each way in which a range found its rows, such as "scan" or "index on Price". The wording is for people.
	Plans []string
	// RowsReturned is those that were fetched or counted.
	RowsRead, RowsReturned int
	IndexEntriesRead       int
	// Ranges is the most that were asked for one page.
	Ranges int
	Pages  int
}

// add does nothing to nil Stats.
func (s *Stats) add(page *tablepb.QueryStats, returned int) {
	if s == nil {
		return
	}
	s.Plans = slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.Plans, page.GetPlans()))))
	s.RowsRead += int(page.GetRowsRead())
	s.RowsReturned += returned
	s.IndexEntriesRead += int(page.GetIndexEntriesRead())
	s.Ranges = max(s.Ranges, int(page.GetRanges()))
	s.Pages++
}
