package client

import (
	"cmp"
	"context"
	"errors"

	"trestle/proto/tablepb"
)

// MaxGroups is the most groups that an aggregation may have.
const MaxGroups = 10_000

// Aggregate is one figure for the servers to work out from a property. Entities that lack the property are passed over.
type Aggregate struct {
	function tablepb.Aggregate_Function
	property string
}

// Sum adds up the values that are numbers. With a float among them the result is a float64. Otherwise it is exact:
// an int64 if all are whole and it fits, or else a [Decimal]. One of over 38 digits is [ErrOverflow].
func Sum(property string) Aggregate { return Aggregate{tablepb.Aggregate_FUNCTION_SUM, property} }

// Avg is the mean of the values that are numbers: a float64 if a float is among them, and otherwise a [Decimal].
func Avg(property string) Aggregate { return Aggregate{tablepb.Aggregate_FUNCTION_AVERAGE, property} }

// Min is the least value of any type, in the order of an index.
func Min(property string) Aggregate { return Aggregate{tablepb.Aggregate_FUNCTION_MINIMUM, property} }

// Max is the greatest value of any type, in the order of an index.
func Max(property string) Aggregate { return Aggregate{tablepb.Aggregate_FUNCTION_MAXIMUM, property} }

// Group is the result for some entities. Its values have the types of a [Property]'s.
type Group struct {
	// Key is the value that they share. It is nil for those that lack the property, and if they weren't grouped.
	Key   any
	Count int
	// Results has one for each aggregate, which is nil if no entity had a value to give.
	Results []any
}

// Aggregate has the servers work out up to 16 figures from the entities that match q.Filter.
// Like a count, it is one snapshot only with AsOf.
func (t *Table) Aggregate(ctx context.Context, q Query, aggregates ...Aggregate) (Group, error) {
	groups, err := t.aggregate(ctx, q, "", aggregates)
	if err != nil {
		return Group{}, err
	}
	if len(groups) != 1 {
		return Group{}, errors.New("trestle: the server answered without the one group of all the entities")
	}
	return groups[0], nil
}

// GroupBy is [Table.Aggregate] for each value of a property, in their order. The entities that lack it come last.
// Equal numbers are one group, whatever their types. With over [MaxGroups] it fails with [ErrInvalid].
func (t *Table) GroupBy(ctx context.Context, q Query, property string, aggregates ...Aggregate) ([]Group, error) {
	if property == "" {
		return nil, invalid("PropertyNameInvalid", "The name of the property to group by is empty.")
	}
	return t.aggregate(ctx, q, property, aggregates)
}

func (t *Table) aggregate(ctx context.Context, q Query, groupBy string, aggregates []Aggregate) ([]Group, error) {
	if q.Token != "" || q.Segment != 0 || q.Segments != 0 {
		return nil, invalid("InvalidInput", "An aggregate is of all that a filter matches, so it takes no token or segment.")
	}
	request := &tablepb.AggregateRequest{Table: t.name, Filter: q.Filter, GroupBy: groupBy, Explain: q.Explain != nil, AsOf: timestampOf(q.AsOf)}
	names := []string{groupBy}
	for _, a := range aggregates {
		request.Aggregates, names = append(request.Aggregates, &tablepb.Aggregate{Function: a.function, Property: a.property}), append(names, a.property)
	}
	if err := cmp.Or(t.checkNames(names), checkText("filter", q.Filter)); err != nil {
		return nil, err
	}
	for {
		var reply groupReply
		if err := cmp.Or(explainOldNode(t.client.read(ctx, tablepb.TableService_Aggregate_FullMethodName, request, &reply)), reply.unreadable); err != nil {
			return nil, err
		}
		q.Explain.add(&reply.stats, len(reply.groups))
		if request.PageToken = reply.token; reply.token == "" {
			return reply.groups, nil
		}
	}
}

// groupReply reads an AggregateResponse, as entityReply does its own.
type groupReply struct {
	decoder
	groups []Group
	token  string
	stats  tablepb.QueryStats
}

func (r *groupReply) Reset() { *r = groupReply{} }

func (r *groupReply) UnmarshalVT(data []byte) error {
	for f := (fields{rest: data}); r.next(&f); {
		switch f.tag {
		case tablepb.TagGroup:
			r.groups = append(r.groups, r.group(f.bytes))
		case tablepb.TagNextPageToken:
			r.token = string(f.bytes)
		case tablepb.TagStats:
			r.malformed = r.stats.UnmarshalVT(f.bytes) != nil || r.malformed
		}
	}
	return r.check()
}

func (r *decoder) group(data []byte) (g Group) {
	value := func(property []byte) any {
		if len(property) == 0 {
			return nil
		}
		return r.property(property, "").Value
	}
	for f := (fields{rest: data}); r.next(&f); {
		switch f.tag {
		case tablepb.TagGroupKey:
			g.Key = value(f.bytes)
		case tablepb.TagGroupCount:
			g.Count = int(f.number)
		case tablepb.TagGroupResult:
			g.Results = append(g.Results, value(f.bytes))
		}
	}
	return g
}

// Aggregate is [Table.Aggregate] for the results.
func (s Selection[T]) Aggregate(ctx context.Context, aggregates ...Aggregate) (Group, error) {
	q, err := s.aggregateQuery(aggregates)
	if err != nil {
		return Group{}, err
	}
	return s.table.Aggregate(ctx, q, aggregates...)
}

// GroupBy is [Table.GroupBy] for the results.
func (s Selection[T]) GroupBy(ctx context.Context, property string, aggregates ...Aggregate) ([]Group, error) {
	q, err := s.aggregateQuery(append([]Aggregate{{property: property}}, aggregates...))
	if err != nil {
		return nil, err
	}
	return s.table.GroupBy(ctx, q, property, aggregates...)
}

func (s Selection[T]) aggregateQuery(aggregates []Aggregate) (Query, error) {
	if s.limit != nil {
		return Query{}, invalid("InvalidInput", "An aggregate is of all that a filter matches, so it cannot Take the first results.")
	}
	for _, a := range aggregates {
		if err := s.checkName(a.property); err != nil {
			return Query{}, invalid("InvalidInput", "The query cannot aggregate or group by %.80q: %v.", a.property, err)
		}
	}
	return s.query()
}
