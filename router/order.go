package router

import (
	"context"
	"slices"
	"strings"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
)

// ParseOrder reads an $orderby. It returns nil for any that means the table's own order.
func ParseOrder(text string, rules entity.Rules, onePartition bool) (*clusterpb.Order, error) {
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

// checkOrder refuses an order that no index gives, since each page would read the whole table.
// It reports whether the order rests on the filter's equalities.
func (r *Router) checkOrder(ctx context.Context, account, name string, plan queryPlan) (needsFilter bool, err error) {
	property := plan.order.Property
	if property == entity.RowKey && (plan.positions.OnePartition() || len(plan.positions) == 0) {
		return false, nil
	}
	// before is the fewest properties that any index has before that one.
	var before []string
	table, err := cached(ctx, r, func() *clusterpb.Table {
		table := r.catalog.Table(account, name)
		rules, indexes := entity.RulesOf(table.GetLayout()), table.GetSettings().GetIndexes()
		before = nil
		for _, index := range indexes {
			properties := index.Properties()
			at := slices.IndexFunc(properties, func(other string) bool { return rules.SameName(other, property) })
			if at >= 0 && (before == nil || at < len(before)) {
				before = properties[:at]
			}
		}
		if before == nil || len(before) > 0 && !plan.match.Planner(rules, indexes).CanOrder(property) {
			return nil
		}
		return table
	})
	switch {
	case table != nil || err != nil:
		return len(before) > 0, err
	case before != nil:
		return false, errcode.New(errcode.NotImplemented,
			`Ordering by %q needs a filter with "eq" on %s, which its index has first, or else an index that starts with it.`, property, strings.Join(before, " and "))
	default:
		return false, errcode.New(errcode.NotImplemented,
			`Ordering by %q needs an index on it, which "trestle index create" makes. Only RowKey within one partition needs none.`, property)
	}
}
