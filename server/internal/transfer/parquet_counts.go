package transfer

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// A few bytes of Parquet can count billions of things, and the library allocates for a count before it doubts it.
// This file checks the counts within a footer and a page.

const (
	maxThriftDepth, maxThriftList = 32, 1 << 18
	// runPadding is more than any writer adds to fill a page's last run.
	runPadding = 1024
)

var errOvercounted = errors.New("a page has more values than it says")

// skipThrift moves past a value, and so finds that all it counts is there.
func skipThrift(r thrift.Reader, typ thrift.Type, depth int) (err error) {
	if depth > maxThriftDepth {
		return errors.New("its metadata is nested too deeply")
	}
	switch typ {
	case thrift.TRUE, thrift.FALSE, thrift.I8:
		_, err = r.ReadInt8()
	case thrift.I16, thrift.I32, thrift.I64:
		_, err = r.ReadInt64()
	case thrift.DOUBLE:
		_, err = r.ReadFloat64()
	case thrift.BINARY:
		var length int
		if length, err = r.ReadLength(); err == nil {
			_, err = io.CopyN(io.Discard, r.Reader(), int64(length))
		}
	case thrift.LIST:
		var list thrift.List
		if list, err = r.ReadList(); list.Size > maxThriftList {
			return fmt.Errorf("its metadata has a list of %d items", list.Size)
		}
		for ; list.Size > 0 && err == nil; list.Size-- {
			err = skipThrift(r, list.Type, depth+1)
		}
	case thrift.STRUCT:
		for err == nil {
			var field thrift.Field
			if field, err = r.ReadField(); err != nil || field.Type == thrift.STOP {
				break
			}
			if field.Type != thrift.TRUE && field.Type != thrift.FALSE { // Such a field's type is its value.
				err = skipThrift(r, field.Type, depth+1)
			}
		}
	default:
		err = fmt.Errorf("its metadata has a value of the type %d", typ)
	}
	return err
}

func checkThrift(from io.Reader) error {
	return skipThrift(new(thrift.CompactProtocol).NewReader(from), thrift.STRUCT, 0)
}

const plainDictionary = format.PlainDictionary //nolint:staticcheck // Many writers still use it.

// checkEncoded finds that data has no more than so many values. It returns their length, if data only lists that.
func checkEncoded(encoding format.Encoding, data []byte, values int64) (length int64, err error) {
	switch {
	case len(data) == 0:
	case encoding == format.RLE:
		runs, _ := cutPrefixed(data)
		err = checkRuns(runs, 1, values)
	case encoding == format.RLEDictionary, encoding == plainDictionary:
		err = checkRuns(data[1:], uint64(data[0]), values)
	case encoding == format.DeltaBinaryPacked:
		_, err = skipDeltas(data, values)
	case encoding == format.DeltaLengthByteArray:
		length, _, err = sumLengths(data, values)
	case encoding == format.DeltaByteArray:
		var prefixes int64
		if prefixes, data, err = sumLengths(data, values); err == nil {
			length, _, err = sumLengths(data, values)
		}
		length += prefixes
	}
	return length, err
}

// cutPrefixed splits data after the part whose length it starts with.
func cutPrefixed(data []byte) (part, rest []byte) {
	if len(data) < 4 {
		return nil, nil
	}
	end := min(4+uint64(binary.LittleEndian.Uint32(data)), uint64(len(data)))
	return data[4:end], data[end:]
}

// uvarints reads a page's numbers. Past its end they are 0.
type uvarints []byte

func (u *uvarints) next() uint64 {
	value, n := binary.Uvarint(*u)
	if n <= 0 {
		n = len(*u)
	}
	*u = (*u)[n:]
	return value
}

func (u *uvarints) skip(bytes uint64) { *u = (*u)[min(bytes, uint64(len(*u))):] }

// checkRuns reads Parquet's hybrid of runs and packed bits.
func checkRuns(data uvarints, bitWidth uint64, values int64) error {
	for room := uint64(values + runPadding); len(data) > 0; {
		head := data.next()
		count, bytes := head>>1, (bitWidth+7)/8
		if head&1 != 0 {
			count, bytes = 8*min(count, room+1), count*bitWidth
		}
		if count > room {
			return errOvercounted
		}
		if room -= count; count > 0 {
			data.skip(bytes)
		}
	}
	return nil
}

// skipDeltas returns what follows integers in DELTA_BINARY_PACKED.
func skipDeltas(data uvarints, values int64) ([]byte, error) {
	blockSize, miniBlocks, count := data.next(), data.next(), data.next()
	if count > uint64(values) {
		return nil, errOvercounted
	}
	data.next() // The first value.
	for seen := uint64(1); seen < count && len(data) > 0 && miniBlocks > 0; {
		data.next() // The block's least delta.
		widths := data[:min(miniBlocks, uint64(len(data)))]
		data.skip(miniBlocks)
		for i := 0; i < len(widths) && seen < count; i, seen = i+1, seen+blockSize/miniBlocks {
			data.skip(blockSize / miniBlocks * uint64(widths[i]) / 8)
		}
	}
	return data, nil
}

func sumLengths(data []byte, values int64) (sum int64, rest []byte, err error) {
	if rest, err = skipDeltas(data, values); err != nil {
		return 0, nil, err
	}
	lengths, err := parquet.DeltaBinaryPacked.DecodeInt32(nil, data)
	for _, length := range lengths {
		sum += int64(uint32(length))
	}
	return sum, rest, err
}
