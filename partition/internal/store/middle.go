package store

import (
	"bytes"
	"context"
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"trestle/partition/internal/records"
	"trestle/proto/keys"
)

// Middle returns a key between partitions that cuts the range about in half, or nil if it has only one partition.
// The key is at an end of the middle partition, so one that outgrows its range soon has a range to itself.
func (s *Store) Middle(ctx context.Context, rangeID uint64) (_ []byte, err error) {
	v, err := s.View(rangeID)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, v.Close()) }()
	held := keys.SpanOf(v.state.Range.Span)
	versions, err := v.iter.Clone(pebble.CloneOptions{IterOptions: records.Bounds(keys.Versions(held))})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, versions.Close()) }()
	v.Narrow(held)
	versions.First()

	// Each turn adds up one partition, with its versions.
	var partition keys.Span
	var before, through int64
	followed := false
	for next := firstPartition(v.iter, versions); !next.Empty() && ctx.Err() == nil; next = firstPartition(v.iter, versions) {
		if followed = through > 0 && through >= v.state.Size/2; followed {
			break
		}
		partition, before = next, through
		through += sizeBefore(ctx, v.iter, partition.End) + sizeBefore(ctx, versions, keys.ToVersions(partition.End))
	}
	switch {
	case followed && v.state.Size-through >= before:
		return partition.End, ctx.Err()
	case before > 0:
		return partition.Start, ctx.Err()
	case followed:
		return partition.End, ctx.Err()
	default:
		return nil, ctx.Err()
	}
}

// firstPartition returns the keys of the lesser partition that two iterators are on, or none if both have ended.
func firstPartition(entities, versions *pebble.Iterator) (first keys.Span) {
	if entities.Valid() {
		first = keys.PartitionKeys(entities.Key())
	}
	if versions.Valid() {
		if other := keys.PartitionKeys(keys.ToEntities(versions.Key())); first.Empty() || bytes.Compare(other.Start, first.Start) < 0 {
			return other
		}
	}
	return first
}

// sizeBefore moves an iterator on to a bound, and returns the size of what it has passed.
func sizeBefore(ctx context.Context, iter *pebble.Iterator, end []byte) (size int64) {
	for ; iter.Valid() && bytes.Compare(iter.Key(), end) < 0 && ctx.Err() == nil; iter.Next() {
		value := iter.LazyValue()
		size += int64(len(iter.Key()) + value.Len())
	}
	return size
}

// SolePartition returns the start of the range's partition, if it has exactly one, counting those that are only history.
func (s *Store) SolePartition(span keys.Span) []byte {
	entities, err := s.State.NewIter(records.Bounds(span))
	s.Must(err)
	versions, err := entities.Clone(pebble.CloneOptions{IterOptions: records.Bounds(keys.Versions(span))})
	s.Must(err)
	defer func() { s.Must(errors.Join(entities.Close(), versions.Close())) }()
	entities.First()
	versions.First()
	first := firstPartition(entities, versions)
	if first.Empty() || entities.SeekGE(first.End) || versions.SeekGE(keys.ToVersions(first.End)) {
		return nil
	}
	return first.Start
}
