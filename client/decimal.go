package client

import (
	"cmp"
	"fmt"
	"math/big"
	"strconv"
	"strings"
)

// MaxDecimalDigits is the most digits that a [Decimal] may have, on both sides of its point together.
const MaxDecimalDigits = 38

// Decimal is an Edm.Decimal: an exact number that keeps its trailing zeros. The zero value is 0.
// So == tells 1.5 from 1.50, and [Decimal.Compare], like a filter, does not.
type Decimal struct{ text string }

// ParseDecimal reads the form "-12.50", which has no exponent.
func ParseDecimal(text string) (Decimal, error) {
	digits, negative := strings.CutPrefix(text, "-")
	if !negative {
		digits = strings.TrimPrefix(digits, "+")
	}
	whole, fraction, pointed := strings.Cut(digits, ".")
	wellFormed := whole != "" && pointed == (fraction != "") && strings.Trim(whole+fraction, "0123456789") == ""
	if whole = strings.TrimLeft(whole, "0"); !wellFormed || len(whole)+len(fraction) > MaxDecimalDigits {
		return Decimal{}, invalid("InvalidInput", "%.80q is not a decimal such as -12.50, with up to %d digits.", text, MaxDecimalDigits)
	}
	switch digits = strings.TrimSuffix(cmp.Or(whole, "0")+"."+fraction, "."); {
	case digits == "0":
		return Decimal{}, nil
	case negative && strings.Trim(digits, "0.") != "":
		return Decimal{"-" + digits}, nil
	default:
		return Decimal{digits}, nil
	}
}

// NewDecimal returns units with so many of its digits after the point: NewDecimal(1250, 2) is 12.50.
// It panics unless places is from 0 to [MaxDecimalDigits].
func NewDecimal(units int64, places int) Decimal {
	if places < 0 || places > MaxDecimalDigits {
		panic(fmt.Sprintf("trestle: a Decimal cannot have %d places", places))
	}
	exact, _ := new(big.Rat).SetString(strconv.FormatInt(units, 10) + "e-" + strconv.Itoa(places)) // It is well formed,
	d, _ := ParseDecimal(exact.FloatString(places))                                                // and short enough.
	return d
}

func (d Decimal) String() string { return cmp.Or(d.text, "0") }

// Rat returns the number, for exact arithmetic. To come back, give [big.Rat.FloatString] to [ParseDecimal].
func (d Decimal) Rat() *big.Rat {
	exact, _ := new(big.Rat).SetString(d.String()) // Every Decimal is well formed.
	return exact
}

// Compare returns -1, 0 or 1 as d is less than, equal to or greater than other.
func (d Decimal) Compare(other Decimal) int { return d.Rat().Cmp(other.Rat()) }

// MarshalText makes a Decimal a string in JSON, where a number might be rounded.
func (d Decimal) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText is [ParseDecimal].
func (d *Decimal) UnmarshalText(text []byte) (err error) {
	*d, err = ParseDecimal(string(text))
	return err
}
