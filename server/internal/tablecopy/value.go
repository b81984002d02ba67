package tablecopy

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"trestle/client"
)

// A valueType rewrites the ways in which services spell a value as one, which they all accept.
// So two values are equal if their JSON is.
type valueType struct {
	// plain says that the JSON shows the type, with no annotation.
	plain      bool
	appendJSON func(dst []byte, text string) ([]byte, error)
}

var valueTypes = map[string]valueType{
	"Edm.String":   {true, appendString},
	"Edm.Boolean":  {true, appendBoolean},
	"Edm.Int32":    {true, appendInt32},
	"Edm.Int64":    {false, appendInt64},
	"Edm.Double":   {false, appendFloat(64)},
	"Edm.DateTime": {false, appendDateTime},
	"Edm.Guid":     {false, appendGUID},
	"Edm.Binary":   {false, appendBinary},
	// Only a Trestle table with extended types has these, and any other refuses them.
	"Edm.Single":         {false, appendFloat(32)},
	"Edm.Decimal":        {false, appendDecimal},
	"Edm.DateTimeOffset": {false, appendDateTimeOffset},
}

// impliedType is the type of a value that has no annotation.
func impliedType(kind jsontext.Kind, text string) string {
	switch kind {
	case '"':
		return "Edm.String"
	case 't', 'f':
		return "Edm.Boolean"
	}
	if _, err := strconv.ParseInt(text, 10, 32); err == nil {
		return "Edm.Int32"
	}
	return "Edm.Double"
}

// appendString writes only ASCII. Azurite decodes the body of a single write a piece at a time, and
// would store U+FFFD for a character whose bytes arrive in two pieces.
func appendString(dst []byte, text string) ([]byte, error) {
	start := len(dst)
	dst, err := jsontext.AppendQuote(dst, text)
	wide := slices.IndexFunc(dst[start:], func(b byte) bool { return b >= utf8.RuneSelf })
	if wide < 0 {
		return dst, err
	}
	dst, rest := dst[:start+wide], string(dst[start+wide:])
	for _, unit := range utf16.Encode([]rune(rest)) {
		if unit < utf8.RuneSelf {
			dst = append(dst, byte(unit))
		} else {
			dst = hex.AppendEncode(append(dst, `\u`...), []byte{byte(unit >> 8), byte(unit)})
		}
	}
	return dst, err
}

func appendBoolean(dst []byte, text string) ([]byte, error) {
	value, err := strconv.ParseBool(text)
	return strconv.AppendBool(dst, value), err
}

func appendInt32(dst []byte, text string) ([]byte, error) {
	value, err := strconv.ParseInt(text, 10, 32)
	return strconv.AppendInt(dst, value, 10), err
}

func appendInt64(dst []byte, text string) ([]byte, error) {
	value, err := strconv.ParseInt(text, 10, 64)
	return append(strconv.AppendInt(append(dst, '"'), value, 10), '"'), err
}

func appendFloat(bits int) func([]byte, string) ([]byte, error) {
	return func(dst []byte, text string) ([]byte, error) {
		value, err := strconv.ParseFloat(text, bits)
		switch {
		case math.IsNaN(value):
			return append(dst, `"NaN"`...), err
		case math.IsInf(value, 1):
			return append(dst, `"Infinity"`...), err
		case math.IsInf(value, -1):
			return append(dst, `"-Infinity"`...), err
		case value == 0:
			return append(dst, "0.0"...), err // The protocol has no negative zero.
		}
		digits := strconv.FormatFloat(value, 'g', -1, bits)
		if !strings.ContainsAny(digits, ".e") {
			digits += ".0"
		}
		return append(dst, digits...), err
	}
}

func appendDecimal(dst []byte, text string) ([]byte, error) {
	value, err := client.ParseDecimal(text)
	return append(append(append(dst, '"'), value.String()...), '"'), err
}

func appendDateTimeOffset(dst []byte, text string) ([]byte, error) {
	value, err := time.Parse(time.RFC3339, text)
	return append(value.AppendFormat(append(dst, '"'), time.RFC3339Nano), '"'), err
}

func appendDateTime(dst []byte, text string) ([]byte, error) {
	value, err := parseTime(text)
	return append(value.AppendFormat(append(dst, '"'), time.RFC3339Nano), '"'), err
}

// parseTime takes the shorter forms too, since Azurite answers with whichever it was given.
func parseTime(text string) (time.Time, error) {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04Z07:00", "2006-01-02Z07:00", time.DateOnly} {
		if value, err := time.Parse(layout, text); err == nil {
			return value.UTC(), nil
		}
	}
	return time.Time{}, fmt.Errorf("%.40q is not a time", text)
}

func appendGUID(dst []byte, text string) ([]byte, error) {
	_, err := client.ParseGUID(text)
	return append(append(append(dst, '"'), strings.ToLower(text)...), '"'), err
}

func appendBinary(dst []byte, text string) ([]byte, error) {
	value, err := base64.StdEncoding.DecodeString(text)
	return append(base64.StdEncoding.AppendEncode(append(dst, '"'), value), '"'), err
}
