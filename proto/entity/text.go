package entity

import (
	"encoding/base64"
	"encoding/hex"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
)

func parseString(text string) (Value, bool) { return String(text), true }

func appendStored(dst []byte, v Value) []byte { return append(dst, v.bytes...) }

func parseBoolean(text string) (Value, bool) {
	isTrue := strings.EqualFold(text, "true")
	return Boolean(isTrue), isTrue || strings.EqualFold(text, "false")
}

func appendBoolean(dst []byte, v Value) []byte { return strconv.AppendBool(dst, v.Bool()) }

func parseInt32(text string) (Value, bool) {
	n, err := strconv.ParseInt(text, 10, 32)
	return Int32(int32(n)), err == nil
}

func parseInt64(text string) (Value, bool) {
	n, err := strconv.ParseInt(text, 10, 64)
	return Int64(n), err == nil
}

func appendInt(dst []byte, v Value) []byte { return strconv.AppendInt(dst, v.number, 10) }

func parseDouble(text string) (Value, bool) {
	f, ok := parseFloat(text, 64)
	return Double(f), ok
}

func parseSingle(text string) (Value, bool) {
	f, ok := parseFloat(text, 32)
	return Single(float32(f)), ok
}

func parseFloat(text string, bits int) (float64, bool) {
	switch text {
	case "NaN":
		return math.NaN(), true
	case "Infinity", "INF":
		return math.Inf(1), true
	case "-Infinity", "-INF":
		return math.Inf(-1), true
	}
	// ParseFloat alone would also take hex digits, underscores and other spellings of the above.
	f, err := strconv.ParseFloat(text, bits)
	return f, err == nil && strings.Trim(text, "0123456789+-.eE") == ""
}

func appendFloat(dst []byte, v Value) []byte {
	switch f := v.Float(); {
	case math.IsInf(f, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(f, -1):
		return append(dst, "-Infinity"...)
	case math.Abs(f) >= 1e15 || math.Abs(f) < 1e-5 && f != 0:
		return strconv.AppendFloat(dst, f, 'e', -1, v.typ.Bits())
	default:
		return strconv.AppendFloat(dst, f, 'f', -1, v.typ.Bits())
	}
}

// DoubleAltersDigits reports whether text is a whole number that an Int64 would keep,
// but that would read back from a Double with other digits.
func DoubleAltersDigits(text string) bool {
	// A Double keeps any 15 digits.
	if len(text) <= 15 {
		return false
	}
	n, err := strconv.ParseInt(text, 10, 64)
	return err == nil && strconv.FormatFloat(float64(n), 'f', -1, 64) != strconv.FormatInt(n, 10)
}

func parseDateTime(text string) (Value, bool) {
	ticks, ok := ParseTicks(text)
	return DateTime(ticks), ok
}

func appendDateTime(dst []byte, v Value) []byte { return v.Ticks().Append(dst) }

func appendDateTimeOffset(dst []byte, v Value) []byte {
	return v.OffsetTime().AppendFormat(dst, time.RFC3339Nano)
}

// ParseGUID reads an Edm.Guid from its hex digits in either case, with or without hyphens and braces.
func ParseGUID(text string) (Value, bool) {
	// uuid.Parse alone takes any two characters for braces, and both functions take a URN.
	if uuid.Validate(text) != nil || strings.Contains(text, ":") {
		return Value{}, false
	}
	id, err := uuid.Parse(text)
	return GUID(id), err == nil
}

func appendGUID(dst []byte, v Value) []byte {
	id := v.Bytes()
	for _, size := range [...]int{4, 2, 2, 2} {
		dst, id = append(hex.AppendEncode(dst, id[:size]), '-'), id[size:]
	}
	return hex.AppendEncode(dst, id)
}

func parseBinary(text string) (Value, bool) {
	data, err := base64.StdEncoding.DecodeString(text)
	return Binary(data), err == nil
}

func appendBinary(dst []byte, v Value) []byte { return base64.StdEncoding.AppendEncode(dst, v.Bytes()) }
