package store

import (
	"bytes"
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
	for v.Narrow(keys.AllEntities()); v.valid && ctx.Err() == nil; {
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
	v.Narrow(keys.AllEntities())
	err = v.Each(ctx, func(key, value []byte) bool {
		correction.Error -= int64(len(key) + len(value))
		return true
	})
	return correction, errors.Join(err, v.Close())
}

// Middle returns a key between partitions that cuts the range about in half, or nil if it has only one partition.
// The key is at an end of the middle partition, so one that outgrows its range soon has a range to itself.
func (s *Store) Middle(ctx context.Context, rangeID uint64) ([]byte, error) {
	v, err := s.View(rangeID)
	if err != nil {
		return nil, err
	}
	var partition keys.Span
	var before, through int64
	followed := false
	v.Narrow(keys.AllEntities())
	err = v.Each(ctx, func(key, value []byte) bool {
		if !partition.Contains(key) {
			if followed = through > 0 && through >= v.state.Size/2; followed {
				return false
			}
			partition, before = keys.PartitionKeys(key), through
		}
		through += int64(len(key) + len(value))
		return true
	})
	switch err = errors.Join(err, v.Close()); {
	case followed && v.state.Size-through >= before:
		return partition.End, err
	case before > 0:
		return partition.Start, err
	case followed:
		return partition.End, err
	default:
		return nil, err
	}
}

// SolePartition returns the start of the range's partition, if it has exactly one.
func (s *Store) SolePartition(span keys.Span) []byte {
	iter, err := s.State.NewIter(records.Bounds(span))
	s.Must(err)
	defer func() { s.Must(iter.Close()) }()
	if !iter.First() {
		return nil
	}
	first := keys.PartitionKeys(iter.Key())
	if iter.Last() && bytes.Compare(iter.Key(), first.End) < 0 {
		return first.Start
	}
	return nil
}
