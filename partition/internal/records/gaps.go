package records

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"sort"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"

	"trestle/proto/keys"
)

const (
	// Stepping over fewer tombstones and old versions than this costs less than a few seeks do.
	leastGapSteps = 64
	// About one in this many deleted or overwritten keys leads to a survey, so that even the first read finds a gap known.
	writesPerSurvey = 512

	maxGaps      = 256
	maxGapsBytes = 64 << 10
	maxHints     = 64
	// A survey is given up once this many bytes of keys have been written around it.
	maxWatchedBytes = 4 << 20
)

// gap says that the store has no key between start and end. Both ends may be keys.
type gap struct {
	start, end []byte
	// A write cuts a new gap in two. After that each part keeps only its outer side, where the tombstones are.
	keepsLow, keepsHigh bool
	serial              uint64
}

// Gaps remembers where a range has long runs of tombstones and old versions, which an iterator must step over one by
// one until compaction drops them. A Walker seeks past them instead. No result depends on what is remembered.
//
// A reader takes the list together with its view. A gap was seen in an earlier view, and a write cuts the list before
// it commits, so each gap is empty in the reader's view too. The zero value is ready to use.
type Gaps struct {
	// committing is held from the cut to the commit, so that a survey has each write either in its view or in its watch.
	committing sync.Mutex
	// written and sampled belong to the writer.
	written uint64
	sampled [][]byte
	wasted  atomic.Uint64

	mu sync.RWMutex
	// list is sorted, and is replaced rather than changed.
	list      []gap
	serial    uint64
	hints     [][]byte
	surveying bool
	watch     *watch
}

// watch collects the keys that are written while a survey reads.
type watch struct {
	span  keys.Span
	keys  [][]byte
	bytes int
}

// Known is the gaps of one view.
type Known struct {
	from *Gaps
	list []gap
}

// With calls open, which must take a view of the store, and returns the gaps that hold in that view.
func (g *Gaps) With(open func()) Known {
	g.mu.RLock()
	defer g.mu.RUnlock()
	open()
	return Known{g, g.list}
}

// Superseded notes that the writer's batch deletes or overwrites a key.
func (g *Gaps) Superseded(key []byte) {
	// Multiples of the golden ratio spread the samples evenly, and fall in step with no pattern of writes.
	if g.written += 0x9e3779b97f4a7c15; g.written < 1<<64/writesPerSurvey {
		g.Cleared(key)
	}
}

// Cleared notes that the writer's batch deletes many keys around this one.
func (g *Gaps) Cleared(key []byte) {
	if len(g.sampled) < maxHints {
		g.sampled = append(g.sampled, keys.Successor(key))
	}
}

// Committing must precede the commit of each batch that writes to the range, and Committed follow it.
func (g *Gaps) Committing(batch *pebble.Batch) error {
	g.committing.Lock()
	g.mu.Lock()
	defer g.mu.Unlock()
	for reader := batch.Reader(); len(g.list) > 0 || g.watch != nil; {
		kind, key, _, ok, err := reader.Next()
		if !ok {
			return err
		}
		if kind != pebble.InternalKeyKindSet {
			continue
		}
		g.cut(key)
		if w := g.watch; w != nil && w.span.Contains(key) {
			if w.bytes += len(key); w.bytes <= maxWatchedBytes {
				w.keys = append(w.keys, bytes.Clone(key))
			}
		}
	}
	return nil
}

// Committed ends what Committing began.
func (g *Gaps) Committed() {
	g.committing.Unlock()
	for _, at := range g.sampled {
		g.hint(at)
	}
	g.sampled = nil
}

// cut takes a key out of the gap that it falls in, if any.
func (g *Gaps) cut(key []byte) {
	i, j := overlapping(g.list, key, key)
	if i >= j {
		return
	}
	old, key := g.list[i], bytes.Clone(key)
	var parts []gap
	if old.keepsLow {
		parts = append(parts, gap{start: old.start, end: key, keepsLow: true, serial: old.serial})
	}
	if old.keepsHigh {
		parts = append(parts, gap{start: key, end: old.end, keepsHigh: true, serial: old.serial})
	}
	g.list = slices.Concat(g.list[:i], parts, g.list[j:])
}

// overlapping returns the indexes of the gaps that end above start and start below end.
func overlapping(list []gap, start, end []byte) (from, to int) {
	from = sort.Search(len(list), func(i int) bool { return bytes.Compare(list[i].end, start) > 0 })
	return from, from + sort.Search(len(list)-from, func(i int) bool { return bytes.Compare(list[from+i].start, end) >= 0 })
}

// hint asks for a survey between the last key below at and the next.
func (g *Gaps) hint(at []byte) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.hints) < maxHints && !slices.ContainsFunc(g.hints, func(other []byte) bool { return bytes.Equal(other, at) }) {
		g.hints = append(g.hints, at)
	}
}

// Forget is for a store that has had writes that Committing never saw. It also spoils any survey that is under way.
func (g *Gaps) Forget() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.list = nil; g.watch != nil {
		g.watch.bytes = maxWatchedBytes + 1
	}
}

// TakeWasted returns how many steps reads have spent on unknown gaps since the last call.
func (g *Gaps) TakeWasted() uint64 { return g.wasted.Swap(0) }

// StartSurvey reports whether there are hints that no survey is following. If so, the caller must call Survey.
func (g *Gaps) StartSurvey() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	start := len(g.hints) > 0 && !g.surveying
	g.surveying = g.surveying || start
	return start
}

// Survey looks for a gap at each hint. Reads and writes go on meanwhile.
func (g *Gaps) Survey(store pebble.Reader) error {
	for {
		g.mu.Lock()
		hints := g.hints
		g.hints, g.surveying = nil, len(hints) > 0
		g.mu.Unlock()
		if len(hints) == 0 {
			return nil
		}
		for _, at := range hints {
			if err := g.surveyAt(store, at); err != nil {
				return err
			}
		}
	}
}

func (g *Gaps) surveyAt(store pebble.Reader, at []byte) error {
	span := keys.Surroundings(at)
	g.committing.Lock()
	g.mu.Lock()
	iter, err := store.NewIter(Bounds(span))
	known := Known{list: g.list}
	g.watch = &watch{span: span}
	g.mu.Unlock()
	g.committing.Unlock()
	if err != nil {
		return err
	}

	found, w := gap{start: span.Start, end: span.End, keepsLow: true, keepsHigh: true}, known.Walk(iter, span)
	if w.Within(keys.Span{Start: span.Start, End: at}); w.Last() {
		found.start = bytes.Clone(w.Key())
	}
	err = w.Error()
	if w.Within(keys.Span{Start: at, End: span.End}); w.First() {
		found.end = bytes.Clone(w.Key())
	}
	from, to := overlapping(known.list, found.start, found.end)
	worthKeeping := w.Steps() >= leastGapSteps || from < to
	err = errors.Join(err, iter.Close())

	g.mu.Lock()
	defer g.mu.Unlock()
	if worthKeeping && err == nil && g.watch.bytes <= maxWatchedBytes {
		g.add(found)
		for _, key := range g.watch.keys {
			g.cut(key)
		}
	}
	g.watch = nil
	return err
}

// add puts a gap in place of those that it overlaps, and forgets the oldest if there are too many.
func (g *Gaps) add(found gap) {
	g.serial++
	found.serial = g.serial
	from, to := overlapping(g.list, found.start, found.end)
	list, size := slices.Concat(g.list[:from], []gap{found}, g.list[to:]), 0
	for _, kept := range list {
		size += len(kept.start) + len(kept.end)
	}
	for len(list) > maxGaps || size > maxGapsBytes {
		oldest := slices.MinFunc(list, func(a, b gap) int { return cmp.Compare(a.serial, b.serial) })
		i := slices.IndexFunc(list, func(other gap) bool { return other.serial == oldest.serial })
		list, size = slices.Delete(list, i, i+1), size-len(oldest.start)-len(oldest.end)
	}
	g.list = list
}
