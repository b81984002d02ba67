package tablecopy

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	stored "trestle/proto/entity"
	"trestle/server/internal/odata"
)

// appendCanonical rewrites the ways in which services spell a value as one, which they all accept.
// So two values are equal if their JSON is.
func appendCanonical(d odata.Document, name string, typ stored.Type, text string) (_ odata.Document, ok bool) {
	if typ.Is(stored.Annotated) {
		d = d.Annotation(name, typ)
	}
	if typ == stored.TypeDateTime {
		// Azurite keeps digits below 100 ns, which a stored value would drop without a word.
		instant, err := parseTime(text)
		return d.Text(name, instant.Format(time.RFC3339Nano)), err == nil
	}
	switch value, ok := typ.Parse(text); {
	case !ok || !utf8.ValidString(text):
		return d, false
	case value.IsFiniteFloat():
		digits := strconv.FormatFloat(value.Float(), 'g', -1, typ.Bits())
		if !strings.ContainsAny(digits, ".e") {
			digits += ".0"
		}
		return append(append(d.Name(name), digits...), ','), true
	default:
		return d.Value(name, value), true
	}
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

// asciiCopy returns JSON with every character beyond ASCII escaped. Azurite decodes the body of a single write
// a piece at a time, and would store U+FFFD for a character whose bytes arrive in two pieces.
func asciiCopy(json []byte) []byte {
	wide := slices.IndexFunc(json, func(b byte) bool { return b >= utf8.RuneSelf })
	if wide < 0 {
		return bytes.Clone(json)
	}
	escaped := append(make([]byte, 0, len(json)), json[:wide]...)
	for _, unit := range utf16.Encode(bytes.Runes(json[wide:])) {
		if unit < utf8.RuneSelf {
			escaped = append(escaped, byte(unit))
		} else {
			escaped = hex.AppendEncode(append(escaped, `\u`...), []byte{byte(unit >> 8), byte(unit)})
		}
	}
	return escaped
}
