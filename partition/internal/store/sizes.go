package store

import (
	"context"
	"errors"
	"math"

	"trestle/partition/internal/records"
	"trestle/proto/clusterpb"
	"trestle/proto/keys"
)

// A table's rows in one slot are counted unless they pass both of these: as keys and values, and on disk.
const (
	countedBytes     = 64 << 10
	countedDiskBytes = 256 << 10
)

// TableSizes counts small tables, and divides the rest of the range's size among the others by their room on disk.
// The store's estimates alone would not do: they are of compressed files, and leave out what is still in memory.
func (s *Store) TableSizes(ctx context.Context, rangeID uint64) (sizes map[uint64]int64, err error) {
	v, err := s.View(rangeID)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, v.Close()) }()
	sizes, weights := make(map[uint64]int64), make(map[uint64]float64)
	uncounted, allWeights := v.state.Size, 0.0
	for v.narrowToData(); (v.valid || len(v.spans) > 1) && ctx.Err() == nil; {
		if !v.valid {
			v.nextSpan()
			continue
		}
		table, slot := keys.TableInSlot(v.iter.Key())
		// count reports whether it reached the end of the slot.
		count := func(limit int64) bool {
			for ; v.valid && slot.Contains(v.iter.Key()); v.valid = v.iter.Next() {
				if limit <= 0 {
					return false
				}
				value := v.iter.LazyValue()
				size := int64(len(v.iter.Key()) + value.Len())
				sizes[table], uncounted, limit = sizes[table]+size, uncounted-size, limit-size
			}
			return true
		}
		if count(countedBytes) {
			continue
		}
		held := slot.Intersect(v.spans[0])
		switch onDisk, err := s.State.EstimateDiskUsage(held.Start, held.End); {
		case err != nil:
			return nil, err
		case onDisk < countedDiskBytes:
			count(math.MaxInt64)
		default:
			weights[table], allWeights = weights[table]+float64(onDisk), allWeights+float64(onDisk)
			v.valid = v.iter.SeekGE(slot.End)
		}
	}
	for table, weight := range weights {
		sizes[table] += int64(float64(max(uncounted, 0)) * weight / allWeights)
	}
	return sizes, ctx.Err()
}

// CountSize returns how far off the size was in one view. Later writes keep that error as it is.
func (s *Store) CountSize(ctx context.Context, rangeID uint64) (*clusterpb.CorrectSize, error) {
	v, err := s.View(rangeID)
	if err != nil {
		return nil, err
	}
	correction := &clusterpb.CorrectSize{GuessedAt: v.state.SizeGuessedAt, Error: v.state.Size}
	v.narrowToData()
	err = v.Each(ctx, func(key, value []byte) bool {
		correction.Error -= int64(len(key) + len(value))
		return true
	})
	return correction, errors.Join(err, v.Close())
}

// SizeOf counts the keys and values in some spans. Once they pass a limit, it takes their room on disk if that is more.
func (s *Store) SizeOf(spans keys.Spans, limit int64) (int64, error) {
	var counted, onDisk int64
	for _, span := range spans {
		iter, err := s.State.NewIter(records.Bounds(span))
		if err != nil {
			return 0, err
		}
		for valid := iter.First(); valid && counted <= limit; valid = iter.Next() {
			value := iter.LazyValue()
			counted += int64(len(iter.Key()) + value.Len())
		}
		room, err := s.State.EstimateDiskUsage(span.Start, span.End)
		if err = errors.Join(err, iter.Close()); err != nil {
			return 0, err
		}
		onDisk += int64(room)
	}
	if counted <= limit {
		return counted, nil
	}
	return max(counted, onDisk), nil
}
