package client

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"math"
	"slices"
	"time"
)

// Selection is a query that is being built, whose results have type T. Nothing is read until it is run.
// Each step returns a new Selection and leaves the old one as it was. A mistake shows when it is run.
type Selection[T any] struct {
	table  *Table
	decode func(Entity) (T, error)
	// fit is nil if any property may be named, with any value.
	fit fitValue
	// kindName is the property that decode needs in order to choose a kind, if any.
	kindName string

	filter   Filter
	selected []string
	// partial says that results lack properties that a T could hold.
	partial bool
	// limit is nil if there is none.
	limit *int
	// order is nil for that of the keys.
	order   *order
	explain *Stats
	asOf    time.Time
}

type order struct{ name, direction string }

// Where starts a query for the entities that match all the filters, which is every entity if there are none.
func (t *Table) Where(filters ...Filter) Selection[Entity] {
	return Selection[Entity]{table: t, decode: func(e Entity) (Entity, error) { return e, nil }, filter: And(filters...)}
}

// Where keeps only the entities that also match these filters.
func (s Selection[T]) Where(filters ...Filter) Selection[T] {
	s.filter = And(slices.Concat(s.filter.operands, filters)...)
	return s
}

// Select fetches only the named properties, the keys and the Timestamp.
// The results have no ETag, so that writing one back cannot wipe out the rest.
func (s Selection[T]) Select(names ...string) Selection[T] {
	// To the server no names would mean all.
	s.selected, s.partial = append([]string{rowKeyName}, names...), true
	return s
}

// OrderBy sorts the results by a property with an index, or by RowKey if the filters keep to one partition.
// Entities that lack the property come last. It replaces any earlier order.
func (s Selection[T]) OrderBy(name string) Selection[T] {
	s.order = &order{name, "asc"}
	return s
}

// OrderByDescending is [Selection.OrderBy] from the greatest value down.
func (s Selection[T]) OrderByDescending(name string) Selection[T] {
	s.order = &order{name, "desc"}
	return s
}

// AsOf reads the table as it was at a time. See [Query.AsOf].
func (s Selection[T]) AsOf(at time.Time) Selection[T] {
	s.asOf = at
	return s
}

// Take keeps only the first n results.
func (s Selection[T]) Take(n int) Selection[T] {
	if s.limit == nil || n < *s.limit {
		s.limit = &n
	}
	return s
}

func (s Selection[T]) query() (q Query, err error) {
	if s.limit != nil && *s.limit < 0 {
		return q, invalid("InvalidInput", "A query cannot take %d entities.", *s.limit)
	}
	for _, name := range s.selected {
		if err := s.checkName(name); err != nil {
			return q, invalid("InvalidInput", "The query cannot select %.80q: %v.", name, err)
		}
	}
	if q.Explain, q.AsOf = s.explain, s.asOf; s.order != nil {
		if err := s.checkName(s.order.name); err != nil {
			return q, invalid("InvalidInput", "The query cannot be ordered by %.80q: %v.", s.order.name, err)
		}
		q.OrderBy = s.order.name + " " + s.order.direction
	}
	if q.Select = s.selected; s.selected != nil && s.kindName != "" {
		q.Select = append(slices.Clone(s.selected), s.kindName)
	}
	q.Filter, err = s.filter.text(s.fit)
	return q, err
}

func (s Selection[T]) checkName(name string) error {
	err := checkName(name)
	if err == nil && s.fit != nil && !isSystemName(name) {
		_, err = s.fit(name, nil)
	}
	return err
}

func (s Selection[T]) result(e Entity) (T, error) {
	if s.partial {
		e.ETag = ""
	}
	return s.decode(e)
}

// Page returns up to size results from the token on, and the next token. The first and the last token are "".
// Unlike a [Table.QueryPage], it is short or empty only at the end, and so may be several snapshots.
func (s Selection[T]) Page(ctx context.Context, size int, token string) (results []T, next string, err error) {
	if size < 1 || s.limit != nil {
		return nil, "", invalid("InvalidInput", "A page needs a size of at least 1, and a query without Take.")
	}
	err = s.Take(size).run(ctx, &token, func(result T) bool {
		results = append(results, result)
		return true
	})
	if err != nil {
		return nil, "", err
	}
	return results, token, nil
}

// All yields the results, sorted by PartitionKey and then RowKey unless another order was chosen.
// An error is the last thing that it yields.
func (s Selection[T]) All(ctx context.Context) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		if err := s.run(ctx, new(string), func(result T) bool { return yield(result, nil) }); err != nil {
			var none T
			yield(none, err)
		}
	}
}

// run never asks for more than it will use, so the token that it leaves is that of the first result not given.
func (s Selection[T]) run(ctx context.Context, token *string, yield func(T) bool) error {
	q, err := s.query()
	if err != nil {
		return err
	}
	for left := *cmp.Or(s.limit, new(math.MaxInt)); left > 0; {
		q.Token, q.PageSize = *token, min(left, MaxPageSize)
		page, err := s.table.QueryPage(ctx, q)
		if err != nil {
			return err
		}
		for _, e := range page.Entities {
			if result, err := s.result(e); err != nil || !yield(result) {
				return err
			}
		}
		if left, *token = left-len(page.Entities), page.Next; page.Next == "" {
			break
		}
	}
	return nil
}

// Collect returns all the results.
func (s Selection[T]) Collect(ctx context.Context) (results []T, err error) {
	for result, err := range s.All(ctx) {
		if err != nil {
			return nil, err
		}
		results = append(results, result)
	}
	return results, nil
}

// First returns the first result, or fails with [ErrEntityNotFound].
func (s Selection[T]) First(ctx context.Context) (none T, err error) {
	for result, err := range s.Take(1).All(ctx) {
		return result, err
	}
	return none, fmt.Errorf("%w: none in the table %q matches the query", ErrEntityNotFound, s.table.name)
}

// Count returns how many results there are. The servers count them, unless [Selection.Take] lets it stop early.
func (s Selection[T]) Count(ctx context.Context) (int, error) {
	if s.limit != nil {
		return s.Select().discard(ctx)
	}
	q, err := s.query()
	if err != nil {
		return 0, err
	}
	return s.table.Count(ctx, q)
}

// Explain runs the query, and returns what that took in place of the results.
func (s Selection[T]) Explain(ctx context.Context) (Stats, error) {
	s.explain = new(Stats)
	_, err := s.discard(ctx)
	return *s.explain, err
}

// discard fetches the results, and only counts them.
func (s Selection[T]) discard(ctx context.Context) (count int, err error) {
	s.decode = func(Entity) (none T, err error) { return none, nil }
	err = s.run(ctx, new(string), func(T) bool {
		count++
		return true
	})
	return count, err
}

// Scan is [Table.Scan] for the results.
func (s Selection[T]) Scan(ctx context.Context, parallel int, visit func(T) error) error {
	if s.limit != nil {
		return invalid("InvalidInput", "A scan has no order, so it cannot Take the first results.")
	}
	q, err := s.query()
	if err != nil {
		return err
	}
	return s.table.Scan(ctx, q, parallel, func(e Entity) error {
		result, err := s.result(e)
		if err != nil {
			return err
		}
		return visit(result)
	})
}
