package transfer

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"

	"trestle/client"
)

// number is decimal text, taken apart.
type number struct {
	sign, whole, fraction, exponent string
	hasMark, grouped                bool
}

func allDigits(text string) bool {
	for i := range len(text) {
		if text[i] < '0' || text[i] > '9' {
			return false
		}
	}
	return true
}

func cutSign(text string) (sign, rest string) {
	if rest, ok := strings.CutPrefix(text, "\u2212"); ok {
		return "-", rest
	}
	if text != "" && (text[0] == '-' || text[0] == '+') {
		return text[:1], text[1:]
	}
	return "", text
}

// readNumber reads text whose decimal mark is a point or a comma. The other of the two, or a space, may group thousands.
func readNumber(text string, mark byte) (n number, ok bool) {
	n.sign, text = cutSign(text)
	if i := strings.IndexAny(text, "eE"); i >= 0 {
		sign, digits := cutSign(text[i+1:])
		if digits == "" || !allDigits(digits) {
			return n, false
		}
		text, n.exponent = text[:i], "e"+sign+digits
	}
	n.whole, n.fraction, n.hasMark = strings.Cut(text, string(mark))
	if n.grouped = !allDigits(n.whole); n.grouped {
		if n.whole, ok = ungroup(n.whole); !ok {
			return n, false
		}
	}
	return n, allDigits(n.fraction) && len(n.whole)+len(n.fraction) > 0
}

func ungroup(text string) (digits string, ok bool) {
	for _, separator := range []string{",", ".", " ", "\u00a0", "\u202f", "'"} {
		groups := strings.Split(text, separator)
		if len(groups) == 1 {
			continue
		}
		for i, group := range groups {
			if !allDigits(group) || group == "" || len(group) > 3 || i == 0 && group[0] == '0' || i > 0 && len(group) < 3 {
				return "", false
			}
		}
		return strings.Join(groups, ""), true
	}
	return "", false
}

func (n number) isInteger() bool { return !n.hasMark && n.exponent == "" }

func (n number) float(bits int) (float64, error) {
	return strconv.ParseFloat(n.sign+n.whole+"."+n.fraction+n.exponent, bits)
}

// narrowest returns the first of Int32, Int64 and Double that keeps every digit, or nil.
func (n number) narrowest() *Type {
	if !n.isInteger() {
		if n.fitsDouble() {
			return typeDouble
		}
		return nil
	}
	switch value, err := strconv.ParseInt(n.sign+n.whole, 10, 64); {
	case err != nil:
		return nil
	case value == int64(int32(value)):
		return typeInt32
	default:
		return typeInt64
	}
}

// fitsDouble reports whether the nearest Double would print with the same digits.
func (n number) fitsDouble() bool {
	const mostDigits = 17
	f, err := n.float(64)
	digits := strings.Trim(n.whole+n.fraction, "0")
	if err != nil || len(digits) > mostDigits || n.isInteger() && math.Abs(f) >= 1<<53 {
		return false
	}
	printsSame := func(precision int) bool {
		mantissa, _, _ := strings.Cut(strconv.FormatFloat(math.Abs(f), 'e', precision, 64), "e")
		return strings.Replace(mantissa, ".", "", 1) == digits
	}
	return digits == "" || printsSame(-1) || printsSame(len(digits)-1)
}

const errWhichDecimal ambiguityError = `may have a decimal mark or a thousands separator: give --decimal point or --decimal comma`

func (s spelling) number(text string) (number, error) {
	point, isPoint := readNumber(text, '.')
	if isPoint && s.decimal != ',' && (s.decimal == '.' || !point.grouped && (s.likelyPoint || !point.hasMark)) {
		return point, nil
	}
	comma, isComma := readNumber(text, ',')
	switch {
	case isComma && s.decimal != '.' && (s.decimal == ',' || !isPoint || comma == point):
		return comma, nil
	case s.decimal != 0 || !isPoint:
		return number{}, errMalformed
	case isComma:
		return number{}, errWhichDecimal
	default:
		return point, nil
	}
}

func parseInteger[T int32 | int64](text string, s spelling) (T, error) {
	n, err := s.number(text)
	if err != nil {
		return 0, err
	}
	if n.exponent != "" {
		return 0, errors.New("has an exponent, as when a spreadsheet has rounded a long integer")
	}
	if n.fraction == "000" && s.decimal == 0 {
		return 0, errWhichDecimal
	}
	value, err := strconv.ParseInt(n.sign+n.whole, 10, 64)
	if err != nil || int64(T(value)) != value || strings.Trim(n.fraction, "0") != "" {
		return 0, errMalformed
	}
	return T(value), nil
}

func appendInteger[T int32 | int64](dst []byte, n T) []byte {
	return strconv.AppendInt(dst, int64(n), 10)
}

// nonFinite has the spellings of JavaScript, OData and Python.
var nonFinite = map[string]float64{
	"NaN": math.NaN(), "nan": math.NaN(),
	"Infinity": math.Inf(1), "INF": math.Inf(1), "inf": math.Inf(1),
	"-Infinity": math.Inf(-1), "-INF": math.Inf(-1), "-inf": math.Inf(-1),
}

func parseFloat[T float32 | float64](text string, s spelling) (T, error) {
	if f, ok := nonFinite[text]; ok {
		return T(f), nil
	}
	n, err := s.number(text)
	if err != nil {
		return 0, err
	}
	f, err := n.float(reflect.TypeFor[T]().Bits())
	if err != nil || f == 0 && strings.Trim(n.whole+n.fraction, "0") != "" {
		return 0, fmt.Errorf("is out of the range of a %s", map[int]string{32: "Single", 64: "Double"}[reflect.TypeFor[T]().Bits()])
	}
	return T(f), nil
}

func appendFloat[T float32 | float64](dst []byte, value T) []byte {
	f, bits := float64(value), reflect.TypeFor[T]().Bits()
	switch size := math.Abs(f); {
	case math.IsInf(f, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(f, -1):
		return append(dst, "-Infinity"...)
	case size >= 1e15 || size < 1e-5 && size != 0:
		return strconv.AppendFloat(dst, f, 'e', -1, bits)
	default:
		return strconv.AppendFloat(dst, f, 'f', -1, bits)
	}
}

func parseDecimal(text string, s spelling) (client.Decimal, error) {
	n, err := s.number(text)
	if err != nil {
		return client.Decimal{}, err
	}
	if n.exponent != "" {
		return client.Decimal{}, errors.New("has an exponent, as when a spreadsheet has rounded a long number")
	}
	d, err := client.ParseDecimal(strings.TrimSuffix(n.sign+"0"+n.whole+"."+n.fraction, "."))
	if err != nil {
		return d, fmt.Errorf("has more than the %d digits of a Decimal", client.MaxDecimalDigits)
	}
	return d, nil
}

// isPlainNumber reports whether text is a number as JSON or this package writes one.
func isPlainNumber(text string) bool {
	n, ok := readNumber(text, '.')
	return ok && !n.grouped && n.sign != "+"
}
