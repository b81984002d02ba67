package table

import (
	"bytes"
	"slices"
	"strings"

	"trestle/partition/internal/records"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/filter"
	"trestle/proto/keys"
)

// An index's entries with the same values are in key order, so they can be streamed, however many there are. Those for
// a span of values must all be read and sorted for each chunk, which pays only if they are few.
const (
	fewEntries     = 2048
	veryFewEntries = 32
)

// inKeyOrder chooses between a scan and the indexes. Either way the filter decides what matches.
func (r *reader) inKeyOrder() (found rows) {
	if len(r.state.indexes()) == 0 {
		return r.scanned(r.positions)
	}
	found, r.chunk.Plan = r.cheapest(r.planner().Covers())
	return found
}

// planner knows of the indexes that are whole.
func (r *reader) planner() *filter.Planner {
	if r.planned == nil {
		whole := slices.DeleteFunc(slices.Clone(r.state.indexes()), func(index *clusterpb.Index) bool { return !r.isWhole(index) })
		r.planned = r.Match.Planner(r.row.Rules, whole)
	}
	return r.planned
}

// cheapest reads one of the covers in key order, or else scans, for which the plan is empty.
func (r *reader) cheapest(covers []filter.Cover) (_ rows, plan string) {
	streaming := slices.IndexFunc(covers, filter.Cover.Streams)
	if streaming < 0 || len(covers) > 1 {
		// Counting a little of each index is all the statistics that there are.
		for _, limit := range []int{veryFewEntries, fewEntries} {
			if len(covers) > 0 && r.hasFewKeys(limit) {
				return r.scanned(r.positions), ""
			}
			for _, cover := range covers {
				if positions, few := r.collect(cover, limit); few {
					return r.fetched(positions), planOf(cover)
				}
			}
		}
	}
	if streaming >= 0 {
		return r.streamed(covers[streaming]), planOf(covers[streaming])
	}
	return r.scanned(r.positions), ""
}

// hasFewKeys reports whether the conditions on keys alone leave no more entities than the limit.
func (r *reader) hasFewKeys(limit int) bool {
	if !r.positions.OnePartition() {
		return false
	}
	for range r.merge(r.Span, r.table.Locate(r.positions)) {
		if limit--; limit < 0 {
			return false
		}
	}
	return true
}

func (r *reader) hasFewEntries(cover filter.Cover) bool {
	_, few := r.collect(cover, fewEntries)
	return few
}

func planOf(cover filter.Cover) string {
	var names []string
	for _, probe := range cover {
		names = append(names, probe.Index.Property)
	}
	slices.Sort(names)
	return "index on " + strings.Join(slices.Compact(names), " and ")
}

// collect returns the wanted positions that a cover finds, in order, unless that takes more entries than the limit,
// or more memory than a sort.
func (r *reader) collect(cover filter.Cover, limit int) (positions [][]byte, few bool) {
	// There is one walker for each of an index's prefixes.
	var walkers [2]*records.Walker
	size := 0
	for _, probe := range cover {
		for i, prefix := range r.prefixesOf(probe.Index) {
			span := probe.Values.Under(prefix)
			if probe.Exact {
				span = r.positions.Hull().Under(span.Start)
			}
			if span.Empty() {
				continue
			}
			if walkers[i] != nil {
				walkers[i].Within(span)
			} else if walkers[i] = r.walk(span); walkers[i] == nil {
				return nil, false
			}
			r.spend(seekWork)
			for entries, valid := walkers[i], walkers[i].First(); r.holds(entries, valid); valid = entries.Next() {
				if limit--; limit < 0 || size > maxSortBytes || !r.spend(stepWork+len(entries.Key())) {
					return nil, false
				}
				r.chunk.IndexEntries++
				if position := entryPosition(entries.Key(), entries.Value()); r.positions.Contains(position) {
					positions, size = append(positions, bytes.Clone(position)), size+len(position)
				}
			}
		}
	}
	slices.SortFunc(positions, bytes.Compare)
	return slices.CompactFunc(positions, bytes.Equal), true
}

func (r *reader) fetched(positions [][]byte) rows {
	return func(yield func([]byte, *entity.Row) bool) {
		for _, position := range positions {
			if row := r.fetch(position); row != nil && !yield(position, row) {
				return
			}
		}
	}
}

func (r *reader) streamed(cover filter.Cover) rows {
	var values []keys.SlotSpans
	for _, probe := range cover {
		for _, prefix := range r.prefixesOf(probe.Index) {
			values = append(values, keys.SlotSpans{Prefix: slices.Concat(prefix, probe.Values.Start), Positions: r.positions})
		}
	}
	return func(yield func([]byte, *entity.Row) bool) {
		var last []byte
		for c := range r.merge(keys.AllPositions(), values) {
			// Two probes may find the same entity.
			if r.chunk.IndexEntries++; bytes.Equal(c.position, last) {
				continue
			}
			last = append(last[:0], c.position...)
			if !yield(last, r.fetch(last)) {
				return
			}
		}
	}
}
