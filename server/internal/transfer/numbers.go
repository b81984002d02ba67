package transfer

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"trestle/proto/entity"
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

// narrowest returns the first of Int32, Int64 and Double that keeps every digit, or 0.
func (n number) narrowest() entity.Type {
	if !n.isInteger() {
		if n.fitsDouble() {
			return entity.TypeDouble
		}
		return 0
	}
	switch value, err := strconv.ParseInt(n.sign+n.whole, 10, 64); {
	case err != nil:
		return 0
	case value == int64(int32(value)):
		return entity.TypeInt32
	default:
		return entity.TypeInt64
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

func (s spelling) parseInteger(typ entity.Type, text string) (value entity.Value, err error) {
	n, err := s.number(text)
	if errors.Is(err, errWhichDecimal) && !strings.HasSuffix(text, "000") {
		// Only one of the two readings is whole.
		if n, _ = readNumber(text, '.'); n.hasMark {
			n, _ = readNumber(text, ',')
		}
		err = nil
	}
	switch {
	case err != nil:
		return value, err
	case n.exponent != "":
		return value, errors.New("has an exponent, as when a spreadsheet has rounded a long integer")
	case n.fraction == "000" && s.decimal == 0:
		return value, errWhichDecimal
	}
	value, ok := typ.Parse(n.sign + n.whole)
	if !ok || strings.Trim(n.fraction, "0") != "" {
		return value, errMalformed
	}
	return value, nil
}

// nonFinite has the spellings of JavaScript, OData and Python.
var nonFinite = map[string]float64{
	"NaN": math.NaN(), "nan": math.NaN(),
	"Infinity": math.Inf(1), "INF": math.Inf(1), "inf": math.Inf(1),
	"-Infinity": math.Inf(-1), "-INF": math.Inf(-1), "-inf": math.Inf(-1),
}

func (s spelling) parseFloat(typ entity.Type, text string) (value entity.Value, err error) {
	f, named := nonFinite[text]
	if !named {
		n, err := s.number(text)
		if err != nil {
			return value, err
		}
		if f, err = n.float(typ.Bits()); err != nil || f == 0 && strings.Trim(n.whole+n.fraction, "0") != "" {
			return value, fmt.Errorf("is out of the range of a %s", typ.Name())
		}
	}
	if typ == entity.TypeSingle {
		return entity.Single(float32(f)), nil
	}
	return entity.Double(f), nil
}

// isPlainNumber reports whether text is a number as JSON or this package writes one.
func isPlainNumber(text string) bool {
	n, ok := readNumber(text, '.')
	return ok && !n.grouped && n.sign != "+"
}
