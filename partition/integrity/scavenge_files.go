package integrity

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/batchrepr"
	"github.com/cockroachdb/pebble/v2/record"
	"github.com/cockroachdb/pebble/v2/sstable"
)

// readTable reads a table file from its start to its first bad block, and then back from its end to its last.
// The parts are what the MANIFEST says of the file, if anything.
func (s Store) readTable(name string, parts []pebble.SSTableInfo, into *changes) error {
	// The keys of an ingested file have their sequence number only in the MANIFEST.
	var least uint64
	if len(parts) > 0 {
		least = uint64(parts[0].SmallestSeqNum)
	}
	listed := func(key []byte) bool {
		return len(parts) == 0 || slices.ContainsFunc(parts, func(part pebble.SSTableInfo) bool {
			return bytes.Compare(part.Smallest.UserKey, key) <= 0 && bytes.Compare(key, part.Largest.UserKey) <= 0
		})
	}
	points := func(table *sstable.Reader, backwards bool) error {
		iter, err := table.NewIter(sstable.NoTransforms, nil, nil, sstable.AssertNoBlobHandles)
		if err != nil {
			return err
		}
		first, next := iter.First, iter.Next
		if backwards {
			first, next = iter.Last, iter.Prev
		}
		for pair := first(); pair != nil && into.err == nil; pair = next() {
			value, _, valueErr := pair.Value(nil)
			if err = errors.Join(err, valueErr); valueErr == nil && listed(pair.K.UserKey) {
				into.add(pair.Kind(), max(least, uint64(pair.SeqNum())), pair.K.UserKey, value)
			}
		}
		return errors.Join(err, iter.Error(), iter.Close())
	}
	return s.withTable(name, AtFullSpeed, func(table *sstable.Reader) error {
		err := points(table, false)
		if err != nil {
			err = errors.Join(err, points(table, true))
		}
		tombstones, tombstonesErr := table.NewRawRangeDelIter(into.ctx, sstable.NoFragmentTransforms, sstable.NoReadEnv)
		if tombstones == nil {
			return errors.Join(err, tombstonesErr)
		}
		defer tombstones.Close()
		span, spanErr := tombstones.First()
		for ; span != nil; span, spanErr = tombstones.Next() {
			into.add(pebble.InternalKeyKindRangeDelete, max(least, uint64(span.LargestSeqNum())), span.Start, span.End)
		}
		return errors.Join(err, spanErr)
	})
}

// A write-ahead log can be read from the start of any of its blocks.
const walBlockBytes = 32 << 10

// readWAL goes on after a fault, from the next block, unless it is to stop there.
func (s Store) readWAL(name string, stopAtFault bool, into *changes) (fault error) {
	file, err := s.Disk.Open(s.pathOf(name))
	if err != nil {
		return err
	}
	defer file.Close()
	for from := int64(0); ; {
		reached, err := readBatches(withNumber(record.NewReader, io.NewSectionReader(file, from, math.MaxInt64-from), fileNumber(name)), into)
		if errors.Is(err, io.EOF) || into.err != nil {
			return fault
		}
		// With nothing of this log after it, a fault is a torn tail, or what an earlier log left in the same file.
		if from = nextBlock(file, from+reached, fileNumber(name)); from == 0 {
			return fault
		}
		if fault = err; stopAtFault {
			return fault
		}
	}
}

// nextBlock returns the start of the first block after an offset that belongs to a log, or 0.
// A block begins with a checksum (4 bytes), a length (2), a kind (1) and the log's number (4).
func nextBlock(file io.ReaderAt, after int64, log uint64) int64 {
	var header [11]byte
	for start := (after/walBlockBytes + 1) * walBlockBytes; ; start += walBlockBytes {
		_, err := file.ReadAt(header[:], start)
		if err != nil && !isBadSector(err) {
			return 0
		}
		if err == nil && binary.LittleEndian.Uint32(header[7:]) == uint32(log) {
			return start
		}
	}
}

// withNumber calls a function whose type for a file's number is internal to Pebble.
func withNumber[Number ~uint64](open func(io.Reader, Number) *record.Reader, file io.Reader, number uint64) *record.Reader {
	return open(file, Number(number))
}

// readBatches returns where the last whole record ended, and why there is no next.
func readBatches(records *record.Reader, into *changes) (reached int64, err error) {
	var batch bytes.Buffer
	for into.err == nil {
		reached = records.Offset()
		next, err := records.Next()
		if batch.Reset(); err == nil {
			_, err = batch.ReadFrom(next)
		}
		if err != nil {
			return reached, err
		}
		header, _ := batchrepr.ReadHeader(batch.Bytes())
		for entries, sequence := batchrepr.Read(batch.Bytes()), uint64(header.SeqNum); len(entries) > 0; {
			kind, key, value, _, err := entries.Next()
			if err != nil {
				return reached, err
			}
			if kind != pebble.InternalKeyKindLogData {
				into.add(kind, sequence, key, value)
				sequence++
			}
		}
	}
	return reached, into.err
}
