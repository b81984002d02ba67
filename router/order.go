package router

import (
	"context"
	"slices"
	"strings"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
)

// parseOrder reads an $orderby. It returns nil for any that means the table's own order.
func parseOrder(text string, rules entity.Rules, onePartition bool) (*clusterpb.Order, error) {
	if strings.TrimSpace(text) == "" {
		return nil, nil
	}
	var terms []*clusterpb.Order
	for term := range strings.SplitSeq(text, ",") {
		words := strings.Fields(term)
		descending := len(words) == 2 && strings.EqualFold(words[1], "desc")
		if len(words) != 1 && !descending && (len(words) != 2 || !strings.EqualFold(words[1], "asc")) || entity.CheckName(words[0]) != nil {
			return nil, errcode.New(errcode.InvalidInput, `The order must be a property and then perhaps "asc" or "desc", not %.80q.`, term)
		}
		terms = append(terms, &clusterpb.Order{Property: rules.Canonical(words[0]), Descending: descending})
	}
	isAscending := func(i int, key string) bool { return terms[i].Property == key && !terms[i].Descending }
	switch {
	case len(terms) == 1 && (isAscending(0, entity.PartitionKey) || onePartition && isAscending(0, entity.RowKey)),
		len(terms) == 2 && isAscending(0, entity.PartitionKey) && isAscending(1, entity.RowKey):
		return nil, nil
	case len(terms) > 1 || terms[0].Property == entity.PartitionKey:
		return nil, errcode.New(errcode.NotImplemented,
			"A query can be ordered by one indexed property, or by RowKey within one partition, but not by %.80q.", text)
	default:
		return terms[0], nil
	}
}

// checkOrder refuses an order that would have each page read the whole table.
func (r *Router) checkOrder(ctx context.Context, account, name string, plan queryPlan) error {
	if plan.order.Property == entity.RowKey && (plan.positions.OnePartition() || len(plan.positions) == 0) {
		return nil
	}
	table, err := cached(ctx, r, func() *clusterpb.Table {
		table := r.catalog.Table(account, name)
		if !slices.ContainsFunc(table.GetSettings().GetIndexes(), func(index *clusterpb.Index) bool {
			return entity.RulesOf(table.Layout).SameName(index.Property, plan.order.Property)
		}) {
			return nil
		}
		return table
	})
	if table == nil && err == nil {
		return errcode.New(errcode.NotImplemented,
			`Ordering by %q needs an index on it, which "trestle index create" makes. Only RowKey within one partition needs none.`, plan.order.Property)
	}
	return err
}
