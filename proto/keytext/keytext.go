// Package keytext encodes PartitionKeys and RowKeys as bytes that sort as Azure's keys do, and hashes partitions to slots.
// The format is permanent. The SDK shares it, to find a partition's range.
package keytext

import (
	"bytes"
	"cmp"
	"errors"
	"math"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/cespare/xxhash/v2"
)

// Text is stored as CESU-8, whose bytes sort as UTF-16 units do, which is Azure's order.
// A NUL is followed by escapedNUL, and the text ends with NUL and terminator,
// so that a string sorts before its extensions.
const (
	terminator = 0x01
	escapedNUL = 0xff

	surrogateLead = 0xed
	surrogateSize = 3
)

var textEnd = []byte{0, terminator}

var errMalformed = errors.New("malformed position")

// Append encodes a whole key.
func Append(dst []byte, text string) []byte {
	return AppendEnd(AppendTextStart(dst, text, math.MaxInt))
}

// AppendEnd finishes what AppendTextStart or AppendBytesStart began.
func AppendEnd(dst []byte) []byte { return append(dst, textEnd...) }

// AppendBytesStart is AppendTextStart for bytes that need not be text.
func AppendBytesStart(dst []byte, data string, limit int) []byte {
	for i, start := 0, len(dst); i < len(data) && len(dst)-start < limit; i++ {
		if dst = append(dst, data[i]); data[i] == 0 {
			dst = append(dst, escapedNUL)
		}
	}
	return dst
}

// AppendTextStart encodes the characters of text until they have taken limit bytes. The result sorts as text does,
// but for ties between texts that are cut.
func AppendTextStart(dst []byte, text string, limit int) []byte {
	start := len(dst)
	for _, r := range text {
		if len(dst)-start >= limit {
			break
		}
		switch {
		case r == 0:
			dst = append(dst, 0, escapedNUL)
		case r <= 0xffff:
			dst = utf8.AppendRune(dst, r)
		default:
			high, low := utf16.EncodeRune(r)
			dst = appendSurrogate(appendSurrogate(dst, high), low)
		}
	}
	return dst
}

func appendSurrogate(dst []byte, unit rune) []byte {
	return append(dst, surrogateLead, 0x80|byte(unit>>6)&0x3f, 0x80|byte(unit)&0x3f)
}

func surrogateAt(b []byte) rune {
	return 0xd000 | rune(b[1]&0x3f)<<6 | rune(b[2]&0x3f)
}

// Cut returns a part of encoded if the text is stored as it is, as most is.
func Cut(encoded []byte) (text, rest []byte, err error) {
	body, rest, found := bytes.Cut(encoded, textEnd)
	if !found {
		return nil, nil, errMalformed
	}
	if bytes.IndexByte(body, 0) < 0 && bytes.IndexByte(body, surrogateLead) < 0 {
		return body, rest, nil
	}
	decoded := make([]byte, 0, len(body))
	for len(body) > 0 {
		switch {
		case body[0] == 0 && len(body) > 1:
			decoded, body = append(decoded, 0), body[2:]
		case body[0] == surrogateLead && len(body) >= 2*surrogateSize && body[1] >= 0xa0:
			r := utf16.DecodeRune(surrogateAt(body), surrogateAt(body[surrogateSize:]))
			decoded, body = utf8.AppendRune(decoded, r), body[2*surrogateSize:]
		default:
			decoded, body = append(decoded, body[0]), body[1:]
		}
	}
	return decoded, rest, nil
}

// Partition returns the prefix that the positions of a partition share.
func Partition(partitionKey string) []byte {
	return Append(make([]byte, 0, len(partitionKey)+len(textEnd)), partitionKey)
}

// PartitionOf returns the Partition that position starts with, if it holds a whole one.
func PartitionOf(position []byte) ([]byte, bool) {
	end := bytes.Index(position, textEnd)
	if end < 0 {
		return nil, false
	}
	return position[:end+len(textEnd)], true
}

// IsPartition reports whether a bound on PartitionKeys is one of them, and not just the start of one.
func IsPartition(bound []byte) bool { return bytes.HasSuffix(bound, textEnd) }

// CompareText orders valid UTF-8 strings by UTF-16 unit, as their encodings sort.
func CompareText(a, b string) int {
	for i := range min(len(a), len(b)) {
		if a[i] != b[i] {
			return cmp.Compare(utf16Rank(a[i]), utf16Rank(b[i]))
		}
	}
	return cmp.Compare(len(a), len(b))
}

// The two orders differ only in that UTF-16 puts U+E000 to U+FFFF, led by these bytes, last.
func utf16Rank(b byte) int {
	if b == 0xee || b == 0xef {
		return int(b) + 0x100
	}
	return int(b)
}

// Slot returns which of a table's slots, counting from 0, holds a Partition.
func Slot(seed uint64, slots int, partition []byte) int {
	var hash xxhash.Digest
	hash.ResetWithSeed(seed)
	_, _ = hash.Write(partition) // It cannot fail.
	return int(hash.Sum64() % uint64(slots))
}

// SlotByte returns the byte of a table's nth slot. Keys sort by that, then by their table's id, and then by their Partition.
func SlotByte(seed uint64, slots, n int) byte { return byte(seed) + byte(n*256/slots) }
