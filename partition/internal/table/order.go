package table

import (
	"bytes"
	"cmp"
	"math"
	"slices"

	"trestle/proto/entity"
	"trestle/proto/filter"
	"trestle/proto/keys"
	"trestle/proto/keytext"
)

// In an ordered query, an entity's order key is one of these and then:
//
//	withValue     its sort key · its position, both inverted if the order is descending
//	withoutValue  its position
//
// So order keys always rise, routers merge them as they do positions, and entities that lack the property come last.
// The sort key is the whole one, so entities whose long values share a key in the index are sorted as it is read.
const (
	withValue    = 1
	withoutValue = 2
)

func (r *reader) orderKeyOf(dst []byte, row *entity.Row) []byte {
	value, ok := row.Lookup(r.Order.Property)
	if !ok {
		return append(append(dst[:0], withoutValue), row.Position...)
	}
	if dst = append(dst[:0], withValue); r.Order.WholeValues {
		dst = value.AppendWholeSortKey(dst)
	} else {
		dst = value.AppendSortKey(dst)
	}
	r.spend(len(dst))
	return r.turned(append(dst, row.Position...))
}

// turned converts in place between an order key withValue and the same in an index's order.
func (r *reader) turned(orderKey []byte) []byte {
	if r.Order.Descending {
		keys.Invert(orderKey[1:])
	}
	return orderKey
}

// inOrder yields the entities from the order key r.From on.
func (r *reader) inOrder() rows {
	if r.Order.Property == entity.RowKey && r.Order.Descending && r.positions.OnePartition() {
		r.chunk.Plan = "backward scan"
		return r.backwards()
	}
	walk := r.planner().Walk(r.Order.Property)
	if walk == nil {
		sorted, _ := r.sorted(math.MaxInt)
		return sorted
	}
	// If keys or another index leave few entities, sorting them beats walking past all the rest.
	if r.keysNarrowMore(walk) || slices.ContainsFunc(r.planner().Rivals(walk), r.hasFewEntries) {
		if sorted, few := r.sorted(fewEntries); few {
			return sorted
		}
	}
	r.chunk.Plan = "index on " + walk.Index.Property + ", in its order"
	return r.walked(walk)
}

func (r *reader) keysNarrowMore(walk *filter.Walk) bool {
	if slices.Contains(walk.Narrowed, entity.PartitionKey) {
		return slices.Contains(r.Match.Properties(), entity.RowKey)
	}
	return !r.positions.All()
}

// sorted reads every candidate, unless there are more than the limit, and keeps only enough for the chunk.
func (r *reader) sorted(limit int) (_ rows, few bool) {
	s := &sorter{r: r}
	for _, row := range r.inKeyOrder() {
		if limit--; limit < 0 || !r.spend(stepWork) {
			return r.fetched(nil), false
		}
		if row != nil {
			s.offer(row)
		}
	}
	r.chunk.Plan = cmp.Or(r.chunk.Plan, "scan") + ", then sort"
	return func(yield func([]byte, *entity.Row) bool) { s.drain(yield) }, true
}

// walked follows the index, and then looks for the entities that lack the property, unless the filter rules those out.
func (r *reader) walked(walk *filter.Walk) rows {
	return func(yield func([]byte, *entity.Row) bool) {
		from := r.From
		if bytes.Compare(from, []byte{withoutValue}) < 0 {
			if !r.walkIndex(walk, yield) {
				return
			}
			from = []byte{withoutValue}
		}
		if r.positions = r.positions.Within(keys.Span{Start: from[1:], End: keys.AllPositions().End}); walk.Required || len(r.positions) == 0 {
			return
		}
		var orderKey []byte
		candidates, _ := r.cheapest(walk.Lacking())
		for position, row := range candidates {
			if row != nil {
				if _, has := row.Lookup(r.Order.Property); has {
					// The chunk may end here, but this entity has had its turn.
					row = nil
				}
			}
			if orderKey = append(append(orderKey[:0], withoutValue), position...); !yield(orderKey, row) {
				return
			}
		}
	}
}

// walkIndex reports whether it reached the end.
//
// Entries with one sort key are not in the query's order if the value is long, or the index has more properties.
// So each run of such ties is sorted: long values by their entities, and the others by their positions alone.
func (r *reader) walkIndex(walk *filter.Walk, yield func([]byte, *entity.Row) bool) bool {
	from := r.fromKey()
	if entity.LongKeyLength(from) > 0 && r.Order.WholeValues {
		from = from[:1+entity.MaxSortedBytes]
	} else if walk.HasMore {
		from = from[:entity.SortKeyLength(from)]
	}
	var prefixes [][]byte
	for _, index := range r.prefixesOf(walk.Index) {
		for _, equalities := range walk.Prefixes {
			prefixes = append(prefixes, slices.Concat(index, equalities))
		}
	}
	// ties has the entities so far with the sort key tied.
	ties := &sorter{r: r}
	var orderKey, tied []byte
	orderKeyOf := func(sortKey, position []byte) []byte {
		orderKey = r.turned(append(append(append(orderKey[:0], withValue), sortKey...), position...))
		return orderKey
	}
	reached := func(orderKey []byte, row *entity.Row) bool {
		return bytes.Compare(orderKey, r.From) < 0 || yield(orderKey, row)
	}
	for entry, position := range r.walkEntries(prefixes, r.remaining(walk.Values, from), r.Order.Descending) {
		if !r.spend(stepWork) {
			break
		}
		r.chunk.IndexEntries++
		// An order key goes to the client in a token, so none is given out for a position that the caller may not see.
		if !r.positions.Contains(position) {
			continue
		}
		sortKey := entry[:len(entry)-len(position)]
		if walk.HasMore {
			sortKey = sortKey[:entity.SortKeyLength(sortKey)]
		}
		isLong := r.Order.WholeValues && entity.LongKeyLength(sortKey) > 0
		if !bytes.Equal(sortKey, tied) {
			if len(tied) > 0 && !ties.drain(yield) {
				return false
			}
			if tied = tied[:0]; isLong || walk.HasMore {
				tied = append(tied, sortKey...)
			}
			// The chunk can end before a run of long values, at what all their order keys start with, but not while they are read.
			if isLong && !reached(orderKeyOf(bytes.TrimSuffix(sortKey, keytext.AppendEnd(nil)), nil), nil) {
				return false
			}
		}
		switch {
		case isLong:
			if row := r.indexed(sortKey, position); row != nil {
				ties.offer(row)
			}
		case walk.HasMore:
			ties.offerEntry(orderKeyOf(sortKey, position), position)
		case !reached(orderKeyOf(sortKey, position), r.indexed(sortKey, position)):
			return false
		}
	}
	return r.err == nil && !r.abandoned && ties.drain(yield)
}

// indexed returns the entity of an entry in the order's index, or nil if that has the value no longer.
// If only its other properties have changed, the filter judges those.
func (r *reader) indexed(sortKey, position []byte) *entity.Row {
	row := r.fetch(position)
	if row == nil {
		return nil
	}
	value, ok := row.Lookup(r.Order.Property)
	if r.sortKey = value.AppendSortKey(r.sortKey[:0]); !ok || !bytes.Equal(r.sortKey, sortKey) {
		return nil
	}
	return row
}

// fromKey returns r.From as it would be in an index, or nil if it is not among the order keys withValue.
func (r *reader) fromKey() []byte {
	if len(r.From) < 2 || r.From[0] != withValue {
		return nil
	}
	return r.turned(bytes.Clone(r.From))[1:]
}

// remaining narrows a span to the keys that start with from, or follow it in the query's direction.
func (r *reader) remaining(span keys.Span, from []byte) keys.Span {
	if !r.Order.Descending {
		return span.Intersect(keys.Span{Start: from, End: span.End})
	}
	if end := keys.PrefixEnd(from); end != nil {
		return span.Intersect(keys.Span{End: end})
	}
	return span
}

// backwards yields one partition from its end. Its order keys are inverted positions.
func (r *reader) backwards() rows {
	return func(yield func([]byte, *entity.Row) bool) {
		prefix, entities := r.table.Locate(r.positions)[0].Prefix, r.walk(r.Span)
		var orderKey []byte
		for _, positions := range slices.Backward(r.positions.Within(r.remaining(keys.AllPositions(), r.fromKey()))) {
			span := positions.Under(prefix).Intersect(r.Span)
			if entities == nil || span.Empty() {
				continue
			}
			entities.Within(span)
			for valid := entities.Last(); r.holds(entities, valid); valid = entities.Prev() {
				var ok bool
				r.row.Position = entities.Key()[keys.PrefixSize:]
				orderKey = r.turned(append(append(orderKey[:0], withValue), r.row.Position...))
				if r.row.Value, ok = r.value(entities); !ok || bytes.Compare(orderKey, r.From) >= 0 && !yield(orderKey, &r.row) {
					return
				}
			}
		}
	}
}
