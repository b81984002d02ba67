package odata

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	fastbase64 "github.com/segmentio/asm/base64"

	"trestle/proto/entity"
	"trestle/proto/errcode"
)

func (m member) value() (entity.Value, error) {
	if m.kind == '{' || m.kind == '[' {
		return entity.Value{}, errcode.New(errcode.InvalidInput, "The property %.80q is an array or an object; entities are flat.", m.name)
	}
	typ := m.typ
	if typ == 0 {
		if typ = m.impliedType(); typ == entity.TypeDouble && entity.DoubleAltersDigits(m.text) {
			return entity.Value{}, errcode.New(errcode.InvalidInput,
				"The property %.80q has %.40s and no type, so it would be rounded to an Edm.Double. Send it as an Edm.Int64 to keep its digits.", m.name, m.text)
		}
	}
	value, ok := ParseValue(typ, m.text)
	// Any type may be written as a string, but some only so.
	needsString := typ == entity.TypeString || typ == entity.TypeGUID || typ == entity.TypeBinary
	if !ok || needsString && m.kind != '"' {
		return value, errcode.New(errcode.InvalidInput, "The property %.80q has %.40q, which is not a valid %v.", m.name, m.text, typ)
	}
	return value, nil
}

func (m member) impliedType() entity.Type {
	switch m.kind {
	case '"':
		return entity.TypeString
	case 't', 'f':
		return entity.TypeBoolean
	}
	if !strings.ContainsAny(m.text, ".eE") {
		if _, err := strconv.ParseInt(m.text, 10, 32); err == nil {
			return entity.TypeInt32
		}
	}
	return entity.TypeDouble
}

// ParseValue reads a value of a type from its text, without any quotes.
func ParseValue(typ entity.Type, text string) (entity.Value, bool) {
	switch typ {
	case entity.TypeBoolean:
		isTrue := strings.EqualFold(text, "true")
		return entity.Boolean(isTrue), isTrue || strings.EqualFold(text, "false")
	case entity.TypeInt32:
		n, err := strconv.ParseInt(text, 10, 32)
		return entity.Int32(int32(n)), err == nil
	case entity.TypeInt64:
		n, err := strconv.ParseInt(text, 10, 64)
		return entity.Int64(n), err == nil
	case entity.TypeDouble:
		f, ok := parseFloat(text, 64)
		return entity.Double(f), ok
	case entity.TypeDateTime:
		ticks, ok := entity.ParseTicks(text)
		return entity.DateTime(ticks), ok
	case entity.TypeGUID:
		return entity.ParseGUID(text)
	case entity.TypeBinary:
		data, err := base64.StdEncoding.DecodeString(text)
		return entity.Binary(data), err == nil
	case entity.TypeSingle:
		f, ok := parseFloat(text, 32)
		return entity.Single(float32(f)), ok
	case entity.TypeDecimal:
		return entity.ParseDecimal(text)
	case entity.TypeDateTimeOffset:
		return entity.ParseDateTimeOffset(text)
	default:
		return entity.String(text), typ == entity.TypeString
	}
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
	// ParseFloat alone would also take hexadecimal, underscores and other spellings of the above.
	f, err := strconv.ParseFloat(text, bits)
	return f, err == nil && strings.Trim(text, "0123456789+-.eE") == ""
}

// needsAnnotation reports whether the JSON form of v leaves its type in doubt.
func needsAnnotation(v entity.Value) bool {
	switch v.Type() {
	case entity.TypeString, entity.TypeBoolean, entity.TypeInt32:
		return false
	case entity.TypeDouble:
		return math.IsNaN(v.Float()) || math.IsInf(v.Float(), 0)
	default:
		return true
	}
}

func appendValue(dst []byte, v entity.Value) []byte {
	switch v.Type() {
	case entity.TypeString:
		return appendString(dst, v.Text())
	case entity.TypeBoolean:
		return strconv.AppendBool(dst, v.Bool())
	case entity.TypeInt32:
		return strconv.AppendInt(dst, v.Int(), 10)
	case entity.TypeInt64:
		dst = strconv.AppendInt(append(dst, '"'), v.Int(), 10)
	case entity.TypeDouble:
		return appendFloat(dst, v.Float(), 64)
	case entity.TypeDateTime:
		dst = v.Ticks().Append(append(dst, '"'))
	case entity.TypeGUID:
		dst = appendGUID(append(dst, '"'), v.Bytes())
	case entity.TypeBinary:
		dst = appendBase64(append(dst, '"'), v.Bytes())
	case entity.TypeSingle:
		return appendFloat(dst, v.Float(), 32)
	case entity.TypeDecimal:
		dst = append(append(dst, '"'), v.Text()...)
	case entity.TypeDateTimeOffset:
		dst = v.OffsetTime().AppendFormat(append(dst, '"'), time.RFC3339Nano)
	}
	return append(dst, '"')
}

func appendString(dst []byte, text string) []byte {
	// It fails only for invalid UTF-8, which it replaces. Stored text has none.
	dst, _ = jsontext.AppendQuote(dst, text)
	return dst
}

// appendBase64 uses vector instructions where there are any. Without them it is a fifth of the work on a page of binaries.
func appendBase64(dst, data []byte) []byte {
	start, size := len(dst), fastbase64.StdEncoding.EncodedLen(len(data))
	dst = slices.Grow(dst, size)[:start+size]
	fastbase64.StdEncoding.Encode(dst[start:], data)
	return dst
}

func appendGUID(dst, id []byte) []byte {
	for _, size := range [...]int{4, 2, 2, 2} {
		dst, id = append(hex.AppendEncode(dst, id[:size]), '-'), id[size:]
	}
	return hex.AppendEncode(dst, id)
}

// appendFloat always writes a decimal point, which is all that tells a client that a number is a Double.
func appendFloat(dst []byte, f float64, bits int) []byte {
	switch {
	case math.IsNaN(f):
		return append(dst, `"NaN"`...)
	case math.IsInf(f, 1):
		return append(dst, `"Infinity"`...)
	case math.IsInf(f, -1):
		return append(dst, `"-Infinity"`...)
	}
	format := byte('f')
	if size := math.Abs(f); size >= 1e15 || size < 1e-5 && size != 0 {
		format = 'E'
	}
	start := len(dst)
	dst = strconv.AppendFloat(dst, f, format, -1, bits)
	if bytes.IndexByte(dst[start:], '.') >= 0 {
		return dst
	}
	if exponent := bytes.IndexByte(dst[start:], 'E'); exponent >= 0 {
		return slices.Insert(dst, start+exponent, '.', '0')
	}
	return append(dst, ".0"...)
}
