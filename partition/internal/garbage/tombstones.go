package garbage

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"

	"trestle/proto/keys"
)

// run is a range tombstone, or a file's point tombstones in one cell.
type run struct {
	span  keys.Span
	whole bool
	// sizedBytes is the keys and values that tombstones say they delete, and unsized counts those that don't say.
	sizedBytes, unsized uint64
}

// gain estimates how much of some older files the run deletes. For a range tombstone it is an upper bound.
func (r run) gain(older []*file) uint64 {
	var entries, raw uint64
	for _, f := range older {
		entries, raw = entries+f.TableStats.NumEntries, raw+f.TableStats.RawKeySize+f.TableStats.RawValueSize
	}
	size := sizeOf(older)
	if r.whole {
		return size
	}
	if raw == 0 {
		return 0
	}
	return uint64(float64(size) * min(1, float64(r.sizedBytes)/float64(raw)+float64(r.unsized)/float64(entries)))
}

// readTombstones opens a file by itself, since Pebble's iterators hide tombstones.
func (c *Collector) readTombstones(ctx context.Context, f *file, tree *tree) (runs []run, err error) {
	opened, err := c.FS.Open(c.FS.PathJoin(c.Path, f.BackingSSTNum.String()+".sst"))
	if err != nil {
		return nil, err
	}
	readable, err := sstable.NewSimpleReadable(opened)
	if err != nil {
		return nil, errors.Join(err, opened.Close())
	}
	reader, err := sstable.NewReader(ctx, readable, c.Reading)
	if err != nil {
		return nil, errors.Join(err, readable.Close())
	}
	defer func() { err = errors.Join(err, reader.Close()) }()
	if runs, err = rangeRuns(ctx, reader); err != nil {
		return nil, err
	}
	properties, err := reader.ReadPropertiesBlock(ctx, nil)
	if err != nil || properties.NumPointDeletions() == 0 {
		return runs, err
	}
	points, err := pointRuns(reader, tree)
	return append(runs, points...), err
}

func rangeRuns(ctx context.Context, reader *sstable.Reader) (runs []run, err error) {
	iter, err := reader.NewRawRangeDelIter(ctx, sstable.NoFragmentTransforms, sstable.NoReadEnv)
	if iter == nil || err != nil {
		return nil, err
	}
	defer iter.Close()
	var spans []keys.Span
	tombstone, err := iter.First()
	for ; tombstone != nil; tombstone, err = iter.Next() {
		spans = append(spans, keys.Span{Start: bytes.Clone(tombstone.Start), End: bytes.Clone(tombstone.End)})
	}
	for _, span := range keys.Union(spans...) {
		runs = append(runs, run{span: span, whole: true})
	}
	return runs, err
}

func pointRuns(reader *sstable.Reader, tree *tree) (runs []run, err error) {
	iter, err := reader.NewIter(sstable.NoTransforms, nil, nil, sstable.AssertNoBlobHandles)
	if err != nil {
		return nil, err
	}
	lastCell := -1
	for kv := iter.First(); kv != nil; kv = iter.Next() {
		if kind := kv.Kind(); kind != pebble.InternalKeyKindDelete && kind != pebble.InternalKeyKindDeleteSized {
			continue
		}
		key := kv.K.UserKey
		if cell := tree.cellOf(key); cell != lastCell {
			runs, lastCell = append(runs, run{span: keys.Span{Start: bytes.Clone(key)}}), cell
		}
		r := &runs[len(runs)-1]
		r.span.End = append(append(r.span.End[:0], key...), 0)
		if size, _ := binary.Uvarint(kv.InPlaceValue()); size > 0 {
			r.sizedBytes += size
		} else {
			r.unsized++
		}
	}
	return runs, errors.Join(iter.Error(), iter.Close())
}
