package entity

import (
	"encoding/binary"
	"math"
	"strings"
	"time"
)

// MaxDecimalDigits is the most digits that a Decimal may have, on both sides of its point together.
const MaxDecimalDigits = 38

const maxOffset = 14 * time.Hour

// Single returns an Edm.Single, which is stored widened to a Double. Negative zero becomes zero.
func Single(f float32) Value {
	if f == 0 {
		return Value{typ: TypeSingle}
	}
	return Value{typ: TypeSingle, number: int64(math.Float64bits(float64(f)))}
}

// ParseDecimal reads an Edm.Decimal such as -12.50, which is stored as text with its trailing zeros.
func ParseDecimal(text string) (Value, bool) {
	sign := ""
	if strings.HasPrefix(text, "-") {
		sign, text = "-", text[1:]
	} else {
		text = strings.TrimPrefix(text, "+")
	}
	whole, fraction, pointed := strings.Cut(text, ".")
	if whole == "" || pointed && fraction == "" || strings.Trim(whole+fraction, "0123456789") != "" {
		return Value{}, false
	}
	if whole = strings.TrimLeft(whole, "0"); len(whole)+len(fraction) > MaxDecimalDigits {
		return Value{}, false
	}
	if whole == "" {
		if whole = "0"; strings.Trim(fraction, "0") == "" {
			sign = ""
		}
	}
	if pointed {
		fraction = "." + fraction
	}
	return Value{typ: TypeDecimal, bytes: sign + whole + fraction}, true
}

// DateTimeOffset returns an Edm.DateTimeOffset, unless t's offset is not whole minutes within 14 hours,
// or its year, there or in UTC, is outside a DateTime's.
// It is stored as its instant (8 bytes) and its offset in minutes (2), big-endian.
func DateTimeOffset(t time.Time) (Value, bool) {
	_, seconds := t.Zone()
	inRange := func(year int) bool { return 1601 <= year && year <= 9999 }
	if seconds%60 != 0 || (time.Duration(seconds)*time.Second).Abs() > maxOffset || !inRange(t.Year()) || !inRange(t.UTC().Year()) {
		return Value{}, false
	}
	encoded := binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint64(nil, uint64(TicksOf(t))), uint16(seconds/60))
	return Value{typ: TypeDateTimeOffset, bytes: string(encoded)}, true
}

// ParseDateTimeOffset reads a time as ParseTicks does, but needs its offset, and keeps it.
func ParseDateTimeOffset(text string) (Value, bool) {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00"} {
		if t, err := time.Parse(layout, text); err == nil && !laxTime(text) {
			return DateTimeOffset(t)
		}
	}
	return Value{}, false
}

// OffsetTime returns a DateTimeOffset, in its own zone.
func (v Value) OffsetTime() time.Time {
	minutes := int16(binary.BigEndian.Uint16(v.Bytes()[8:]))
	return v.Ticks().Time().In(time.FixedZone("", int(minutes)*60))
}

// wellFormed is true of every value that this package makes. One that was decoded from a backup could be anything.
func (v Value) wellFormed() bool {
	switch v.typ {
	case TypeGUID:
		return len(v.bytes) == guidSize
	case TypeDecimal:
		again, _ := ParseDecimal(v.bytes)
		return again == v
	case TypeDateTimeOffset:
		if len(v.bytes) != 8+2 {
			return false
		}
		again, _ := DateTimeOffset(v.OffsetTime())
		return again == v
	default:
		return true
	}
}
