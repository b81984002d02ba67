package garbage

import (
	"bytes"
	"cmp"
	"iter"
	"slices"
	"sort"

	"github.com/cockroachdb/pebble/v2"

	"trestle/proto/keys"
)

// file is one table file of the store.
type file struct {
	pebble.SSTableInfo
	level int
	span  keys.Span
}

// tree is the store's files at one moment. The starts of those in its largest level cut all keys into cells.
type tree struct {
	levels [][]*file
	edges  [][]byte
}

func treeOf(db *pebble.DB) (*tree, error) {
	levels, err := db.SSTables()
	if err != nil {
		return nil, err
	}
	t := &tree{levels: make([][]*file, len(levels))}
	for level, infos := range levels {
		for _, info := range infos {
			span := keys.Span{Start: info.Smallest.UserKey, End: info.Largest.UserKey}
			if !info.Largest.IsExclusiveSentinel() {
				span.End = keys.Successor(span.End)
			}
			t.levels[level] = append(t.levels[level], &file{info, level, span})
		}
	}
	for _, f := range slices.MaxFunc(t.levels, func(a, b []*file) int { return cmp.Compare(sizeOf(a), sizeOf(b)) }) {
		t.edges = append(t.edges, f.span.Start)
	}
	slices.SortFunc(t.edges, bytes.Compare)
	return t, nil
}

func sizeOf(files []*file) (size uint64) {
	for _, f := range files {
		size += f.Size
	}
	return size
}

func spanOf(files []*file) (span keys.Span) {
	for _, f := range files {
		span = hull(span, f.span)
	}
	return span
}

// cellOf numbers a key's cell by how many edges are at or below it.
func (t *tree) cellOf(key []byte) int {
	return sort.Search(len(t.edges), func(i int) bool { return bytes.Compare(t.edges[i], key) > 0 })
}

// cut yields the part of a span in each cell.
func (t *tree) cut(span keys.Span) iter.Seq2[int, keys.Span] {
	return func(yield func(int, keys.Span) bool) {
		for !span.Empty() {
			cell, part := t.cellOf(span.Start), span
			if cell < len(t.edges) {
				part = span.Intersect(keys.Span{End: t.edges[cell]})
			}
			if span.Start = part.End; !yield(cell, part) {
				return
			}
		}
	}
}

// inLevel returns the files of one level that overlap a span. Only those of level 0 are not sorted and apart.
func (t *tree) inLevel(level int, span keys.Span) []*file {
	files := t.levels[level]
	switch {
	case span.Empty():
		return nil
	case level == 0:
		return slices.DeleteFunc(slices.Clone(files), func(f *file) bool { return !f.span.Overlaps(span) })
	}
	files = files[sort.Search(len(files), func(i int) bool { return bytes.Compare(files[i].span.End, span.Start) > 0 }):]
	return files[:sort.Search(len(files), func(i int) bool { return bytes.Compare(files[i].span.Start, span.End) >= 0 })]
}

func (t *tree) overlapping(span keys.Span) (files []*file) {
	for level := range t.levels {
		files = append(files, t.inLevel(level, span)...)
	}
	return files
}

// olderThan returns the files whose keys in a span the tombstones of a newer one may delete.
func (t *tree) olderThan(newer *file, span keys.Span) []*file {
	return slices.DeleteFunc(t.overlapping(span), func(f *file) bool {
		return f == newer || f.level < newer.level || f.SmallestSeqNum > newer.LargestSeqNum
	})
}

// compactedWith returns the files that compacting a span reads. Each that overlaps the span goes down a level whole,
// and so is merged with all that it overlaps there. One in level 0 also takes along any in that level that it overlaps.
func (t *tree) compactedWith(span keys.Span) []*file {
	above := t.inLevel(0, span)
	for count := 0; count < len(above); {
		count, above = len(above), t.inLevel(0, spanOf(above))
	}
	all := slices.Clone(above)
	for level := 1; level < len(t.levels); level++ {
		if len(t.levels[level]) > 0 {
			merged := t.inLevel(level, spanOf(above))
			above = t.inLevel(level, span)
			all = append(append(all, merged...), above...)
		}
	}
	return all
}
