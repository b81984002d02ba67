package router

import (
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"trestle/partition/entity"
	"trestle/partition/errcode"
	"trestle/partition/keys"
	"trestle/proto/clusterpb"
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

// In an ordered query, a token's first part is a place in that order, and its second says which order.
const orderedTokenVersion = "2."

func orderTag(order *clusterpb.Order) string {
	return fmt.Sprintf("%s%x", orderedTokenVersion, uint32(xxhash.Sum64String(fmt.Sprint(strings.ToLower(order.Property), order.Descending))))
}

func orderedTokenAt(place []byte, order *clusterpb.Order) Token {
	if place == nil {
		return Token{}
	}
	return Token{orderedTokenVersion + base64.RawURLEncoding.EncodeToString(place), orderTag(order)}
}

func (t Token) place(order *clusterpb.Order) ([]byte, error) {
	if t == (Token{}) {
		return keys.Position("", ""), nil // It is below every place.
	}
	encoded, versioned := strings.CutPrefix(t.PartitionKey, orderedTokenVersion)
	place, err := base64.RawURLEncoding.DecodeString(encoded)
	if !versioned || err != nil || len(place) == 0 || t.RowKey != orderTag(order) {
		return nil, errcode.New(errcode.InvalidInput, "The continuation token is not one that this service gave out for this order.")
	}
	return place, nil
}
