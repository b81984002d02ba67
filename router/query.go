package router

import (
	"context"
	"errors"
	"time"

	"trestle/partition/entity"
	"trestle/partition/errcode"
	"trestle/partition/filter"
	"trestle/partition/keys"
	"trestle/proto/clusterpb"
)

// A page ends at whichever of these comes first.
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
	// Token is the Next of the page before, if any.
	Token Token
	// Within, if set, is the positions that the caller may see.
	Within  *keys.Span
	Segment Segment
}

// Page is sorted by PartitionKey and then RowKey. It may be short, or empty, with more to come.
type Page struct {
	// Entities have their keys and Timestamp whatever was selected.
	Entities []entity.Entity
	// Next is the zero Token on the last page.
	Next Token
	// Scanned is how many rows were read to find the Entities. It is set even if the query fails.
	Scanned int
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
func (r *Router) Query(ctx context.Context, account, table string, q Query) (page Page, err error) {
	plan, err := q.plan()
	if err != nil {
		return Page{}, err
	}
	ctx, cancel := limit(ctx)
	defer cancel()
	ticket, err := r.admitQuery(ctx, account, plan)
	if err != nil {
		return Page{}, err
	}
	defer ticket.Release()
	var rows []entity.Row
	var next []byte
	err = r.inTable(ctx, account, table, func(ctx context.Context, layout *clusterpb.TableLayout) (dropped bool, err error) {
		s := newScan(ctx, r, layout, plan)
		rows, next, err = s.page(ctx)
		page.Scanned += int(s.looked.Load())
		return errors.Is(err, errDropped), err
	})
	if err != nil {
		return page, err
	}

	page.Entities = make([]entity.Entity, len(rows))
	for i, row := range rows {
		if page.Entities[i], err = decode(row); err != nil {
			return Page{Scanned: page.Scanned}, err
		}
	}
	page.Next, err = tokenAt(next)
	return page, err
}

// queryPlan is a query that has been checked.
type queryPlan struct {
	filter    string
	selected  []string
	pageSize  int
	positions keys.Spans
	segment   keys.Span
}

func (q Query) plan() (plan queryPlan, err error) {
	if plan.pageSize, err = pageSize(q.PageSize); err != nil {
		return plan, err
	}
	if plan.selected, err = checkSelect(q.Select); err != nil {
		return plan, err
	}
	if plan.segment, err = q.Segment.span(); err != nil {
		return plan, err
	}
	match, err := filter.Parse(q.Filter)
	if err != nil {
		return plan, err
	}
	from, err := q.Token.position()
	if err != nil {
		return plan, err
	}
	plan.filter, plan.positions = q.Filter, match.Bounds().Within(onwards(from))
	if q.Within != nil {
		plan.positions = plan.positions.Within(*q.Within)
	}
	return plan, nil
}

func onwards(position []byte) keys.Span {
	return keys.Span{Start: position, End: keys.AllPositions().End}
}
