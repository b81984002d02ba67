package router

import (
	"context"
	"errors"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/filter"
	"trestle/proto/keys"
)

// A page ends at whichever of these comes first, or sooner if the node is short of memory.
const (
	MaxPageSize  = 1000
	maxPageBytes = 16 << 20
	maxPageTime  = 5 * time.Second
)

// Query asks for one page of a table.
type Query struct {
	Filter string
	// Select names the properties to return, or none for all.
	Select []string
	// PageSize is at most MaxPageSize, which 0 stands for.
	PageSize int
	// OrderBy is an $orderby, or empty for the order of the keys.
	OrderBy string
	// Token is the Next of the page before, if any.
	Token Token
	// Within, if set, is the positions that the caller may see.
	Within  *keys.Span
	Segment Segment
	// AsOf, if set, reads a table with history as it was at that time. All the pages are then one snapshot.
	AsOf *entity.Ticks
	// CheckOnly refuses what the query would be refused for, but reads nothing, and gives an empty last page.
	CheckOnly bool
	// entities, if set, is the only positions to read.
	entities keys.Spans
	// goesOn is set for a later part of a count.
	goesOn bool
}

// Page is sorted by PartitionKey and then RowKey, unless another order was asked for. It may be short, or empty, with more to come.
type Page struct {
	// Entities have their keys and Timestamp whatever was selected.
	Entities []entity.Entity
	// Next is the zero Token on the last page.
	Next Token
	// Bytes is the memory that the entities take, with the JSON of any one of them.
	Bytes int
	Stats
}

func pageSize(asked int) (int, error) {
	if asked < 0 || asked > MaxPageSize {
		return 0, errcode.New(errcode.InvalidInput, "The page size is %d; it must be from 1 to %d.", asked, MaxPageSize)
	}
	if asked == 0 {
		return MaxPageSize, nil
	}
	return asked, nil
}

// Query returns one page. If the filter keeps to one partition, the page is one snapshot.
// Otherwise it is not, but the pages together hold each entity that existed throughout exactly once.
// In another order than that of the keys, an entity whose order key changes meanwhile may be missed, or come twice.
func (r *Router) Query(ctx context.Context, account, table string, q Query) (page Page, err error) {
	err = withRoom(ctx, func(pageBytes int64) (err error) {
		page, err = r.tryQuery(ctx, account, table, q, pageBytes)
		return err
	})
	return page, err
}

// Key names an entity.
type Key struct{ PartitionKey, RowKey string }

// GetMany is a query for the entities with some keys, which mostly fit one page. It uses only q's Select, Token and AsOf.
func (r *Router) GetMany(ctx context.Context, account, table string, wanted []Key, q Query) (Page, error) {
	if len(wanted) == 0 || len(wanted) > MaxPageSize {
		return Page{}, errcode.New(errcode.InvalidInput, "The request has %d keys; it needs from 1 to %d.", len(wanted), MaxPageSize)
	}
	spans := make([]keys.Span, len(wanted))
	for i, key := range wanted {
		if err := entity.CheckKeys(key.PartitionKey, key.RowKey); err != nil {
			return Page{}, errcode.From(err).At(i)
		}
		spans[i] = spanOfEntity(key.PartitionKey, key.RowKey)
	}
	return r.Query(ctx, account, table, Query{Select: q.Select, Token: q.Token, AsOf: q.AsOf, entities: keys.Union(spans...)})
}

// withRoom tries a page until it has the memory. try is given the bytes for which it has waited, or 0.
func withRoom(ctx context.Context, try func(pageBytes int64) error) error {
	for pageBytes := int64(0); ; {
		err := try(pageBytes)
		short, ok := errors.AsType[noRoomError](err)
		if !ok {
			return err
		}
		// This holds no turn among the queries, for which those that have the room may be waiting.
		if err := roomOf(ctx).await(ctx, short.cost); err != nil {
			return err
		}
		pageBytes = short.pageBytes
	}
}

func (r *Router) tryQuery(ctx context.Context, account, table string, q Query, pageBytes int64) (page Page, err error) {
	page.Stats, err = r.runScan(ctx, account, table, q, func(ctx context.Context, _ *clusterpb.Table, s *scan) error {
		if q.CheckOnly {
			return nil
		}
		s.maxBytes, s.waited = pageBytes, pageBytes > 0
		read := s.keyedPage
		if s.order != nil {
			read = s.orderedPage
		}
		rows, next, err := read(ctx, q.Token)
		if err != nil {
			return err
		}
		var size answerSize
		entities := make([]entity.Entity, len(rows))
		for i, row := range rows {
			if entities[i], err = decode(row, &size); err != nil {
				return err
			}
		}
		if err := s.makeRoom(size); err != nil {
			return err
		}
		page.Entities, page.Next, page.Bytes = entities, next, int(size.streamed())
		return nil
	})
	return page, err
}

// runScan checks a query, admits it, and gives run a scan of the table. It does so again if that finds the table dropped.
func (r *Router) runScan(ctx context.Context, account, table string, q Query, run func(context.Context, *clusterpb.Table, *scan) error) (stats Stats, err error) {
	// Most mistakes can be refused before the table and its rules are known.
	unordered := q
	if q.OrderBy != "" {
		unordered.OrderBy, unordered.Token = "", Token{}
	}
	lenient, err := unordered.plan(entity.Rules{ExtendedTypes: true})
	if err != nil {
		return stats, err
	}
	ctx, cancel := limit(ctx)
	defer cancel()
	if err := roomOf(ctx).addPlan(ctx, lenient.positions); err != nil {
		return stats, err
	}
	ticket, err := r.admitQuery(ctx, account, table, lenient)
	if err != nil {
		return stats, err
	}
	defer ticket.Release()
	err = r.inTable(ctx, account, table, func(ctx context.Context, t *clusterpb.Table) (dropped bool, err error) {
		layout := t.Layout
		plan := lenient
		if layout.IgnoreCase || plan.needs != (filter.Needs{}) || q.OrderBy != "" {
			if plan, err = r.planFor(ctx, account, table, layout, q); err != nil {
				return r.isGone(ctx, layout), err
			}
		}
		s := newScan(ctx, r, layout, plan)
		if q.AsOf == nil {
			err = run(ctx, t, s)
		} else {
			s.past = &clusterpb.Past{At: int64(*q.AsOf)}
			err = r.inPast(ctx, t, *q.AsOf, q.Token != (Token{}) || q.goesOn, func(layout *clusterpb.TableLayout) error {
				s.layout = layout
				return run(ctx, t, s)
			})
		}
		stats = s.tally.Stats
		return errors.Is(err, errDropped), err
	})
	return stats, err
}

// planFor is for a query, or a table, that goes beyond Azure's.
func (r *Router) planFor(ctx context.Context, account, table string, layout *clusterpb.TableLayout, q Query) (queryPlan, error) {
	plan, err := q.plan(entity.RulesOf(layout))
	if err == nil && plan.order != nil {
		plan.orderNeedsFilter, err = r.checkOrder(ctx, account, table, plan)
	}
	return plan, err
}

// queryPlan is a query that has been checked.
type queryPlan struct {
	filter    string
	needs     filter.Needs
	selected  []string
	pageSize  int
	positions keys.Spans
	// bounded is set if the filter rules some keys out.
	bounded bool
	// byKeys is set if each position is that of one entity.
	byKeys  bool
	segment keys.Span
	// order is nil for that of the keys.
	order *clusterpb.Order
	// match is the filter, and is kept only for an order.
	match            *filter.Filter
	orderNeedsFilter bool
	// start is the least position, or order key in that order.
	start []byte
}

func (q Query) plan(rules entity.Rules) (plan queryPlan, err error) {
	if plan.pageSize, err = pageSize(q.PageSize); err != nil {
		return plan, err
	}
	if plan.selected, err = checkSelect(q.Select); err != nil {
		return plan, err
	}
	if plan.segment, err = q.Segment.span(); err != nil {
		return plan, err
	}
	match, err := filter.ParseFor(q.Filter, rules)
	if err != nil {
		return plan, err
	}
	plan.filter, plan.needs, plan.positions = q.Filter, match.Needs, match.Bounds()
	if q.entities != nil {
		plan.positions, plan.byKeys = q.entities, true
	}
	plan.bounded = !plan.positions.All()
	if q.Within != nil {
		plan.positions = plan.positions.Within(*q.Within)
	}
	if plan.order, err = ParseOrder(q.OrderBy, rules, plan.positions.OnePartition()); err != nil {
		return plan, err
	}
	if plan.order != nil && q.AsOf != nil {
		return plan, errcode.New(errcode.NotImplemented, "A table's past can be read only in the order of its keys, since indexes are of the present.")
	}
	if plan.order != nil {
		plan.match = match
		plan.start, err = q.Token.orderKey(plan.order)
		return plan, err
	}
	plan.start, err = q.Token.position()
	plan.positions = plan.positions.Within(onwards(plan.start))
	return plan, err
}

func onwards(position []byte) keys.Span {
	return keys.Span{Start: position, End: keys.AllPositions().End}
}
