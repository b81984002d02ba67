// Package garbage gives back the space of deleted keys in a Pebble store.
//
// Pebble compacts a level when it has grown, so on an idle store tombstones stay above what they delete for ever.
// A Collector reads the tombstones from the store's own files, and so needs no record of deletions and loses nothing
// in a restart. It compacts their keys where that frees enough for what it rewrites.
package garbage

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"

	"trestle/proto/keys"
)

const (
	// MinBytes is the least that is worth a compaction.
	MinBytes = 128 << 10
	// A collection reads at most about this many bytes for each that it frees.
	maxCostPerByte = 20
	// One compaction takes about this much at most, since Pebble's own must wait for it.
	maxCompactionBytes = 256 << 20
)

// Collector collects the garbage of one store. It is not safe for concurrent use.
type Collector struct {
	DB *pebble.DB
	// FS, Path and Reading are for opening the store's table files.
	FS      vfs.FS
	Path    string
	Reading sstable.ReaderOptions

	// tombstones has those of each file that has been read. A file never changes.
	tombstones map[pebble.TableNum][]run
}

// candidate is a span of keys with garbage in it.
type candidate struct {
	span keys.Span
	// gain is the garbage, and size the files that overlap the span.
	gain, size uint64
}

// Collect compacts what is worth it among the flushed keys, and returns about how many bytes that freed.
func (c *Collector) Collect(ctx context.Context) (freed uint64, err error) {
	tree, err := treeOf(c.DB)
	if err != nil {
		return 0, err
	}
	candidates, err := c.candidates(ctx, tree)
	if err != nil {
		return 0, err
	}
	for _, chosen := range joined(worthwhile(tree, candidates), tree) {
		if err := c.DB.Compact(ctx, chosen.span.Start, chosen.span.End, false); err != nil {
			return freed, err
		}
		freed += chosen.gain
	}
	return freed, nil
}

// candidates returns the garbage in each of the tree's cells that has any.
func (c *Collector) candidates(ctx context.Context, tree *tree) ([]candidate, error) {
	byCell, read := make(map[int]candidate), make(map[pebble.TableNum][]run)
	// The tombstones of the last level have nothing beneath them.
	for _, file := range slices.Concat(tree.levels[:len(tree.levels)-1]...) {
		if file.TableStats.NumDeletions == 0 {
			continue
		}
		runs, known := c.tombstones[file.FileNum]
		if !known {
			var err error
			if runs, err = c.readTombstones(ctx, file, tree); errors.Is(err, fs.ErrNotExist) {
				continue // It has been compacted since.
			} else if err != nil {
				return nil, err
			}
		}
		read[file.FileNum] = runs
		for _, r := range runs {
			for cell, span := range tree.cut(r.span) {
				if gain := r.gain(tree.olderThan(file, span)); gain > 0 {
					sum := byCell[cell]
					byCell[cell] = candidate{span: hull(sum.span, span), gain: sum.gain + gain}
				}
				if !r.whole {
					break
				}
			}
		}
	}
	c.tombstones = read

	var candidates []candidate
	for _, found := range byCell {
		stored, err := c.DB.EstimateDiskUsage(found.span.Start, found.span.End)
		if err != nil {
			return nil, err
		}
		found.gain, found.size = min(found.gain, stored), sizeOf(tree.overlapping(found.span))
		if found.gain > 0 && found.gain*maxCostPerByte >= found.size {
			candidates = append(candidates, found)
		}
	}
	return candidates, nil
}

// worthwhile returns as many of the best candidates as pay for all that compacting them would read.
// They are judged together because they often share most of that.
func worthwhile(tree *tree, candidates []candidate) []candidate {
	slices.SortFunc(candidates, func(a, b candidate) int {
		return cmp.Compare(float64(b.gain)/float64(b.size), float64(a.gain)/float64(a.size))
	})
	var gain, cost uint64
	count, counted := 0, make(map[pebble.TableNum]bool)
	for i, next := range candidates {
		for _, file := range tree.compactedWith(next.span) {
			if !counted[file.FileNum] {
				counted[file.FileNum], cost = true, cost+file.Size
			}
		}
		if gain += next.gain; gain >= MinBytes && gain*maxCostPerByte >= cost {
			count = i + 1
		}
	}
	return candidates[:count]
}

// joined makes one candidate of those in neighbouring cells.
func joined(candidates []candidate, tree *tree) (all []candidate) {
	slices.SortFunc(candidates, func(a, b candidate) int { return bytes.Compare(a.span.Start, b.span.Start) })
	for _, next := range candidates {
		if len(all) > 0 {
			if last := &all[len(all)-1]; last.size < maxCompactionBytes && tree.cellOf(next.span.Start) <= tree.cellOf(last.span.End)+1 {
				*last = candidate{hull(last.span, next.span), last.gain + next.gain, last.size + next.size}
				continue
			}
		}
		all = append(all, next)
	}
	return all
}

// hull returns the least span that covers two, of which the first may be empty.
func hull(a, b keys.Span) keys.Span {
	if a.Empty() {
		return b
	}
	return keys.Union(a, b).Hull()
}
