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
	switch {
	case r.Order.Property == entity.RowKey && r.Order.Descending && r.positions.OnePartition():
		r.chunk.Plan = "backward scan"
		return r.backwards()
	case r.entriesOf(r.Order.Property) == nil:
		sorted, _ := r.sorted(math.MaxInt)
		return sorted
	}
	// If keys or another index leave few entities, sorting them beats walking past all the rest.
	narrowed := !r.positions.All() || slices.ContainsFunc(r.covers(), func(c filter.Cover) bool { return !r.isOnOrder(c) })
	if narrowed {
		if sorted, few := r.sorted(fewEntries); few {
			return sorted
		}
	}
	r.chunk.Plan = "index on " + r.Order.Property + ", in its order"
	return r.walked()
}

func (r *reader) isOnOrder(c filter.Cover) bool {
	return !slices.ContainsFunc(c, func(p filter.Probe) bool { return !r.row.Rules.SameName(p.Property, r.Order.Property) })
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

// walked follows the index, and then scans for the entities that aren't in it, unless the filter rules those out.
func (r *reader) walked() rows {
	values, bounded := keys.AllPositions(), r.Order.Property == entity.RowKey || r.Order.Property == entity.Timestamp
	for _, cover := range r.Match.Covers(func(property string) bool { return r.row.Rules.SameName(property, r.Order.Property) }) {
		var spans []keys.Span
		for _, probe := range cover {
			spans = append(spans, probe.Values)
		}
		union := keys.Union(spans...)
		if len(union) == 0 {
			return r.fetched(nil)
		}
		values, bounded = values.Intersect(union.Hull()), true
	}
	return func(yield func([]byte, *entity.Row) bool) {
		from := r.From
		if bytes.Compare(from, []byte{withoutValue}) < 0 {
			if !r.walkIndex(values, yield) {
				return
			}
			from = []byte{withoutValue}
		}
		if bounded {
			return
		}
		var orderKey []byte
		for _, row := range r.scanned(r.positions.Within(keys.Span{Start: from[1:], End: keys.AllPositions().End})) {
			if _, has := row.Lookup(r.Order.Property); has {
				// The chunk may end here, but this entity has had its turn.
				row = nil
			}
			if orderKey = append(append(orderKey[:0], withoutValue), r.row.Position...); !yield(orderKey, row) {
				return
			}
		}
	}
}

// walkIndex reports whether it reached the end.
func (r *reader) walkIndex(values keys.Span, yield func([]byte, *entity.Row) bool) bool {
	from := r.fromKey()
	if entity.LongKeyLength(from) > 0 && r.Order.WholeValues {
		from = from[:1+entity.MaxSortedBytes]
	}
	// ties has the entities so far with the long sort key tied.
	ties := &sorter{r: r}
	var orderKey, tied []byte
	reached := func(key []byte, row *entity.Row) bool {
		orderKey = r.turned(append(append(orderKey[:0], withValue), key...))
		return bytes.Compare(orderKey, r.From) < 0 || yield(orderKey, row)
	}
	for entry, position := range r.walkEntries(r.entriesOf(r.Order.Property), r.remaining(values, from), r.Order.Descending) {
		if !r.spend(stepWork) {
			break
		}
		r.chunk.IndexEntries++
		// An order key goes to the client in a token, so none is given out for a position that the caller may not see.
		if !r.positions.Contains(position) {
			continue
		}
		sortKey := entry[:len(entry)-len(position)]
		isLong := r.Order.WholeValues && entity.LongKeyLength(sortKey) > 0
		if !bytes.Equal(sortKey, tied) {
			if len(tied) > 0 && !ties.drain(yield) {
				return false
			}
			// The chunk can end before a run of ties, at what all their order keys start with, but not while they are read.
			if tied = tied[:0]; isLong {
				if tied = append(tied, sortKey...); !reached(bytes.TrimSuffix(sortKey, keytext.AppendEnd(nil)), nil) {
					return false
				}
			}
		}
		switch row := r.indexed(sortKey, position); {
		case !isLong && !reached(entry, row):
			return false
		case isLong && row != nil:
			ties.offer(row)
		}
	}
	return r.err == nil && !r.abandoned && ties.drain(yield)
}

// indexed returns the entity of an entry in the order's index, or nil if the entry is stale.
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
