package entity

import (
	"bytes"
	"encoding/binary"
	"math"
	"strconv"
	"strings"

	"trestle/proto/keys"
	"trestle/proto/keytext"
)

// A sort key is a value as bytes that sort as the values do, for indexes. The format is permanent.
//
// Its first byte is the value's class. All numbers share one order, whatever their types, since clients often
// store 1 as an Int32 and 1.5 as a Double; so do both kinds of time. No key is a prefix of another.
const (
	classBoolean = 0x10
	classNumber  = 0x20
	classTime    = 0x30
	classString  = 0x40
	classGUID    = 0x50
	classBinary  = 0x60
	classSize    = 0x10
)

// NoSortKey stands in a compound index for a property that an entity lacks. It is above every sort key.
const NoSortKey = classBinary + classSize

// Within classNumber, in order.
const (
	negativeInfinity = classNumber + iota
	negative
	zero
	positive
	positiveInfinity
	notANumber
)

// MaxSortedBytes is how much of a String or Binary its sort key holds. Longer values that begin alike share a key.
const MaxSortedBytes = 1024

// AppendSortKey appends the value's sort key.
func (v Value) AppendSortKey(dst []byte) []byte { return v.appendSortKey(dst, MaxSortedBytes) }

// AppendWholeSortKey appends a key that is never cut, and is never stored. Values whose sort keys differ keep their order.
func (v Value) AppendWholeSortKey(dst []byte) []byte { return v.appendSortKey(dst, math.MaxInt) }

// SortKeyLength returns the length of the sort key that b starts with, or len(b) if b ends within it.
func SortKeyLength(b []byte) int {
	through := func(from int, end ...byte) int {
		if i := bytes.Index(b[min(from, len(b)):], end); i >= 0 {
			return from + i + len(end)
		}
		return len(b)
	}
	if len(b) == 0 {
		return 0
	}
	switch b[0] {
	case classBoolean:
		return min(1+1, len(b))
	case classTime:
		return min(1+8, len(b))
	case classGUID:
		return min(1+16, len(b))
	case positive:
		return through(1+2, digitsEnd)
	case negative:
		return through(1+2, ^digitsEnd)
	case classString, classBinary:
		return through(1, keytext.AppendEnd(nil)...)
	default:
		return 1
	}
}

// LongKeyLength returns the length of the sort key that b starts with, or len(b) if b ends within it.
// It returns 0 unless that is of a value so long that an index can't order it.
func LongKeyLength(b []byte) int {
	if len(b) <= MaxSortedBytes || b[0] != classString && b[0] != classBinary {
		return 0
	}
	end := keytext.AppendEnd(nil)
	switch i := bytes.Index(b, end); {
	case i < 0:
		return len(b)
	case i <= MaxSortedBytes:
		return 0
	default:
		return i + len(end)
	}
}

func (v Value) appendSortKey(dst []byte, limit int) []byte {
	switch types[v.typ].class {
	case classBoolean:
		return append(dst, classBoolean, byte(v.number))
	case classNumber:
		switch {
		case v.typ.IsFloat():
			return appendFloatKey(dst, v.Float())
		case types[v.typ].isBytes:
			return appendNumberKey(dst, v.bytes)
		}
		return appendNumberKey(dst, strconv.FormatInt(v.number, 10))
	case classTime:
		return binary.BigEndian.AppendUint64(append(dst, classTime), uint64(v.Ticks())^1<<63)
	case classGUID:
		return append(append(dst, classGUID), v.bytes...)
	case classBinary:
		return keytext.AppendEnd(keytext.AppendBytesStart(append(dst, classBinary), v.bytes, limit))
	default:
		return keytext.AppendEnd(keytext.AppendTextStart(append(dst, classString), v.bytes, limit))
	}
}

// SharesSortKey reports whether a value that differs from v may have the same key.
func (v Value) SharesSortKey() bool {
	// Escaping at most doubles a value.
	return (v.typ == TypeString || v.typ == TypeBinary) && 2*len(v.bytes) >= MaxSortedBytes
}

// SortClass returns the sort keys of all values that v could be compared with.
func (v Value) SortClass() keys.Span {
	class := v.AppendSortKey(nil)[0] / classSize * classSize
	return keys.Span{Start: []byte{class}, End: []byte{class + classSize}}
}

// SortKeysFrom returns the sort keys of the strings that start with a prefix.
func SortKeysFrom(prefix string) keys.Span {
	return keys.WithPrefix(keytext.AppendTextStart([]byte{classString}, prefix, MaxSortedBytes))
}

// appendFloatKey uses the fewest digits that read back as f, which keeps the order of floats.
func appendFloatKey(dst []byte, f float64) []byte {
	switch {
	case math.IsNaN(f):
		return append(dst, notANumber)
	case math.IsInf(f, 1):
		return append(dst, positiveInfinity)
	case math.IsInf(f, -1):
		return append(dst, negativeInfinity)
	default:
		return appendNumberKey(dst, strconv.FormatFloat(f, 'f', -1, 64))
	}
}

const digitsEnd byte = 1

// appendNumberKey writes a number such as -12.5 as its sign, its power of ten and its digits. A negative number's bytes are inverted.
func appendNumberKey(dst []byte, text string) []byte {
	text, isNegative := strings.CutPrefix(text, "-")
	whole, fraction, _ := strings.Cut(text, ".")
	digits := strings.TrimLeft(whole+fraction, "0")
	if digits == "" {
		return append(dst, zero)
	}
	start, power := len(dst), len(digits)-len(fraction)
	dst = binary.BigEndian.AppendUint16(append(dst, positive), uint16(power+1<<15))
	dst = append(append(dst, strings.TrimRight(digits, "0")...), digitsEnd)
	if isNegative {
		keys.Invert(dst[start:])
		dst[start] = negative
	}
	return dst
}
