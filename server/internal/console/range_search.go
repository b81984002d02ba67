package console

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"trestle/proto/clusterpb"
	"trestle/proto/errcode"
)

const (
	rangesPerPage = 50
	tablesPerRow  = 2
)

type rangeSearch struct {
	// Text is a range's id, or some of a table's ACCOUNT/NAME.
	Text string `json:"text"`
	// PartitionKey, unless it is nil, keeps only the range that holds it in each of those tables.
	PartitionKey *string `json:"partitionKey"`
	// Node keeps only the ranges that have a replica there.
	Node       string `json:"node"`
	Sort       string `json:"sort"`
	Descending bool   `json:"descending"`
	// Page counts from 0. One beyond the last stands for the last.
	Page uint32 `json:"page"`
}

type rangePage struct {
	Ranges  []placedRange `json:"ranges"`
	Holders []holderView  `json:"holders"`
	Found   int           `json:"found"`
	Page    int           `json:"page"`
	Pages   int           `json:"pages"`
}

var rangeOrders = map[string]func(a, b *clusterpb.RangeStatus) int{
	"":        func(_, _ *clusterpb.RangeStatus) int { return 0 }, // They come in the order of their keys.
	"id":      func(a, b *clusterpb.RangeStatus) int { return cmp.Compare(a.Range.Id, b.Range.Id) },
	"size":    func(a, b *clusterpb.RangeStatus) int { return cmp.Compare(a.Size, b.Size) },
	"load":    func(a, b *clusterpb.RangeStatus) int { return cmp.Compare(a.Load, b.Load) },
	"trouble": func(a, b *clusterpb.RangeStatus) int { return cmp.Compare(troubleOf(a), troubleOf(b)) },
}

func (c *console) findRanges(ctx context.Context, search rangeSearch) (any, error) {
	return c.survey(ctx).find(search)
}

func (s *survey) find(search rangeSearch) (*rangePage, error) {
	order := rangeOrders[search.Sort]
	if order == nil {
		return nil, errcode.New(errcode.InvalidInput, "Ranges can be sorted by id, size, load or trouble, but not by %.40q.", search.Sort)
	}
	matches, err := s.match(strings.TrimSpace(search.Text), search.PartitionKey)
	if err != nil {
		return nil, err
	}
	found := slices.DeleteFunc(slices.Clone(s.Ranges), func(r *clusterpb.RangeStatus) bool {
		return !matches(r) || search.Node != "" && r.Range.MemberOn(search.Node) == nil
	})
	switch {
	case !search.Descending:
		slices.SortStableFunc(found, order)
	case search.Sort == "":
		slices.Reverse(found)
	default:
		slices.SortStableFunc(found, func(a, b *clusterpb.RangeStatus) int { return order(b, a) })
	}
	page := &rangePage{Holders: s.holders(), Found: len(found), Pages: max(1, (len(found)+rangesPerPage-1)/rangesPerPage)}
	page.Page = int(min(search.Page, uint32(page.Pages-1)))
	found = found[page.Page*rangesPerPage:]
	for _, r := range found[:min(len(found), rangesPerPage)] {
		page.Ranges = append(page.Ranges, s.placeRange(r, tablesPerRow))
	}
	return page, nil
}

func (s *survey) match(text string, partitionKey *string) (func(*clusterpb.RangeStatus) bool, error) {
	id, notAnID := strconv.ParseUint(text, 10, 64)
	switch {
	case partitionKey != nil && text == "":
		return nil, errcode.New(errcode.InvalidInput, "Name the table that the PartitionKey is in.")
	case text == "":
		return func(*clusterpb.RangeStatus) bool { return true }, nil
	case notAnID == nil && partitionKey == nil:
		return func(r *clusterpb.RangeStatus) bool { return r.Range.Id == id }, nil
	}
	tables := s.tablesLike(text)
	if len(tables) == 0 {
		return nil, errcode.New(errcode.TableNotFound, "This node knows of no table with %.130q in its name.", text)
	}
	if partitionKey == nil {
		return func(r *clusterpb.RangeStatus) bool {
			return slices.ContainsFunc(s.layout().byRange[r.Range.Id], func(table *clusterpb.Table) bool { return tables[table] })
		}, nil
	}
	holders := make(map[*clusterpb.RangeStatus]bool)
	for table := range tables {
		holders[s.rangeOf(table, *partitionKey)] = true
	}
	return func(r *clusterpb.RangeStatus) bool { return holders[r] }, nil
}

// tablesLike prefers those that have just that name, or "Orders" could not be told from "OrdersOld".
func (s *survey) tablesLike(text string) map[*clusterpb.Table]bool {
	text = strings.ToLower(text)
	named, like := make(map[*clusterpb.Table]bool), make(map[*clusterpb.Table]bool)
	for _, table := range s.layout().tables {
		if name := strings.ToLower(nameOfTable(table)); name == text || strings.EqualFold(table.Name, text) {
			named[table] = true
		} else if strings.Contains(name, text) {
			like[table] = true
		}
	}
	if len(named) > 0 {
		return named
	}
	return like
}
