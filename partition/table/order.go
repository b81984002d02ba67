package table

import (
	"bytes"
	"cmp"
	"math"
	"slices"

	"trestle/partition/entity"
	"trestle/partition/filter"
	"trestle/partition/keys"
)

// In an ordered query, an entity's place is one of these and then:
//
//	withValue     its sort key · its position, both inverted if the order is descending
//	withoutValue  its position
//
// So places always rise, routers merge them as they do positions, and entities that lack the property come last.
const (
	withValue    = 1
	withoutValue = 2
)

func (r *reader) placeOf(dst []byte, row *entity.Row) []byte {
	value, ok := row.Lookup(r.Order.Property)
	if !ok {
		return append(append(dst[:0], withoutValue), row.Position...)
	}
	return r.turned(append(value.AppendSortKey(append(dst[:0], withValue)), row.Position...))
}

// turned converts in place between a place withValue and the same in an index's order.
func (r *reader) turned(place []byte) []byte {
	if r.Order.Descending {
		keys.Invert(place[1:])
	}
	return place
}

// inOrder yields the entities from the place r.From on.
func (r *reader) inOrder() rows {
	switch {
	case r.Order.Property == entity.RowKey && r.Order.Descending && r.positions.OnePartition():
		r.chunk.Plan = "backward scan"
		return r.backwards()
	case r.state.readyIndex(r.Order.Property) == nil:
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
	type found struct{ place, position []byte }
	// One more than the chunk takes tells it where the next starts.
	var least []found
	var place, worst []byte
	keep := int(r.MaxRows) + 1
	trim := func() {
		slices.SortFunc(least, func(a, b found) int { return bytes.Compare(a.place, b.place) })
		if len(least) >= keep {
			least, worst = least[:keep], least[keep-1].place
		}
	}
	for _, row := range r.inKeyOrder() {
		if limit--; limit < 0 || !r.goesOn() {
			return r.fetched(nil), false
		}
		if row == nil {
			continue
		}
		if r.chunk.Looked++; !r.matches(row) {
			continue
		}
		if place = r.placeOf(place, row); bytes.Compare(place, r.From) < 0 || worst != nil && bytes.Compare(place, worst) > 0 {
			continue
		}
		if least = append(least, found{bytes.Clone(place), bytes.Clone(row.Position)}); len(least) == 2*keep {
			trim()
		}
	}
	trim()
	r.chunk.Plan = cmp.Or(r.chunk.Plan, "scan") + ", then sort"
	return func(yield func([]byte, *entity.Row) bool) {
		for _, f := range least {
			if row := r.fetch(f.position); row != nil && !yield(f.place, row) {
				return
			}
		}
	}, true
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
		var place []byte
		for _, row := range r.scanned(r.positions.Within(keys.Span{Start: from[1:], End: keys.AllPositions().End})) {
			if _, has := row.Lookup(r.Order.Property); has {
				// The chunk may end here, but this entity has had its turn.
				row = nil
			}
			if place = append(append(place[:0], withoutValue), r.row.Position...); !yield(place, row) {
				return
			}
		}
	}
}

// walkIndex reports whether it reached the end.
func (r *reader) walkIndex(values keys.Span, yield func([]byte, *entity.Row) bool) bool {
	prefix := r.entriesOf(r.Order.Property)
	entries := r.open(r.remaining(values).Under(prefix))
	if entries == nil {
		return true
	}
	first, next := entries.First, entries.Next
	if r.Order.Descending {
		first, next = entries.Last, entries.Prev
	}
	var place, current []byte
	for valid := first(); r.holds(entries, valid) && r.goesOn(); valid = next() {
		r.chunk.IndexEntries++
		// A place goes to the client in a token, so none is given out for a position that the caller may not see.
		if position := entryPosition(entries.Key(), entries.Value()); r.positions.Contains(position) {
			place = r.turned(append(append(place[:0], withValue), entries.Key()[len(prefix):]...))
			row := r.fetch(position)
			if row != nil {
				if current = r.placeOf(current, row); !bytes.Equal(current, place) {
					row = nil // The entry is stale, and the entity has another.
				}
			}
			if bytes.Compare(place, r.From) >= 0 && !yield(place, row) {
				return false
			}
		}
	}
	return r.err == nil && r.ctx.Err() == nil
}

// remaining narrows a span of sort keys, each with its position, to about those from r.From on.
func (r *reader) remaining(values keys.Span) keys.Span {
	if len(r.From) < 2 || r.From[0] != withValue {
		return values
	}
	from := r.turned(bytes.Clone(r.From))[1:]
	if r.Order.Descending {
		return values.Intersect(keys.Span{End: append(from, 0xff)})
	}
	return values.Intersect(keys.Span{Start: from, End: values.End})
}

// backwards yields one partition from its end. Its places are inverted positions.
func (r *reader) backwards() rows {
	return func(yield func([]byte, *entity.Row) bool) {
		prefix, entities := r.table.Locate(r.positions)[0].Prefix, r.open(r.Span)
		var place []byte
		for _, positions := range slices.Backward(r.positions.Within(r.remaining(keys.AllPositions()))) {
			span := positions.Under(prefix).Intersect(r.Span)
			if entities == nil || span.Empty() {
				continue
			}
			entities.SetBounds(span.Start, span.End)
			for valid := entities.Last(); r.holds(entities, valid); valid = entities.Prev() {
				var ok bool
				r.row.Position = entities.Key()[keys.PrefixSize:]
				place = r.turned(append(append(place[:0], withValue), r.row.Position...))
				if r.row.Value, ok = r.value(entities); !ok || bytes.Compare(place, r.From) >= 0 && !yield(place, &r.row) {
					return
				}
			}
		}
	}
}
