package router

import (
	"context"
	"strings"

	"trestle/proto/entity"
	"trestle/proto/filter"
)

// TableQuery asks for a page of an account's tables.
type TableQuery struct {
	// Filter may test TableName.
	Filter string
	// PageSize is at most MaxPageSize, which 0 stands for.
	PageSize int
	// Token is the Next of the page before, if any.
	Token string
	// Visible, if set, reports whether the caller may know of a table.
	Visible func(name string) bool
}

// TablePage is sorted by name, without regard to case.
type TablePage struct {
	Names []string
	// Next is empty on the last page.
	Next string
}

// tableRow is a table as a filter sees it.
type tableRow string

func (name tableRow) Lookup(property string) (entity.Value, bool) {
	return entity.String(string(name)), property == "TableName"
}

// ListTables returns a page of an account's tables as they are now.
func (r *Router) ListTables(ctx context.Context, account string, q TableQuery) (page TablePage, err error) {
	size, err := pageSize(q.PageSize)
	if err != nil {
		return page, err
	}
	match, err := filter.Parse(q.Filter)
	if err != nil {
		return page, err
	}
	from, err := decodeTokenPart(q.Token)
	if err != nil {
		return page, err
	}
	ctx, cancel := limit(ctx)
	defer cancel()
	if err := r.Sync(ctx); err != nil {
		return page, err
	}
	if room, cost := roomOf(ctx), int64(len(r.catalog.TablesFrom(account, from, size)))*listedTableCost; !room.need(cost) {
		if err := room.await(ctx, cost); err != nil {
			return page, err
		}
	}
	for {
		tables := r.catalog.TablesFrom(account, from, size+1)
		if len(tables) == 0 {
			return page, nil
		}
		for _, table := range tables {
			if table.Restoring != nil || !match.Match(tableRow(table.Name)) || q.Visible != nil && !q.Visible(table.Name) {
				continue
			}
			if len(page.Names) == size {
				page.Next = encodeTokenPart(strings.ToLower(table.Name))
				return page, nil
			}
			page.Names = append(page.Names, table.Name)
		}
		from = strings.ToLower(tables[len(tables)-1].Name) + "\x00"
	}
}
