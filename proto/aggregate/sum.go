package aggregate

import (
	"math"
	"math/big"
	"strconv"
	"strings"

	"trestle/proto/entity"
)

// An average of exact numbers has at least this many places, if it needs them and they fit.
const averagePlaces = 18

// sum keeps whole numbers and Decimals exactly, and floats apart from them.
type sum struct {
	numbers, decimals, floats uint64
	// The exact part is small plus large, in units of the last of so many places. Most sums need no large.
	small  int64
	large  *big.Int
	places int
	// floatError is what rounding has taken from float, as in Neumaier's summation.
	float, floatError float64
}

func (s *sum) add(v entity.Value) {
	s.numbers++
	switch {
	case v.Type().IsFloat():
		s.floats++
		s.addFloat(v.Float())
	case v.Type().IsWhole():
		s.addSmall(v.Int(), 0)
	default:
		s.decimals++
		whole, fraction, _ := strings.Cut(v.Text(), ".")
		if units, err := strconv.ParseInt(whole+fraction, 10, 64); err == nil {
			s.addSmall(units, len(fraction))
		} else {
			units, _ := new(big.Int).SetString(whole+fraction, 10) // Every Decimal is well formed.
			s.addLarge(units, len(fraction))
		}
	}
}

func (s *sum) addFloat(f float64) {
	total := s.float + f
	switch {
	case math.IsInf(total, 0) || math.IsNaN(total):
	case math.Abs(s.float) >= math.Abs(f):
		s.floatError += s.float - total + f
	default:
		s.floatError += f - total + s.float
	}
	s.float = total
}

func (s *sum) addSmall(units int64, places int) {
	if total := s.small + units; places == s.places && total < s.small == (units < 0) {
		s.small = total
	} else {
		s.addLarge(big.NewInt(units), places)
	}
}

// addLarge changes units.
func (s *sum) addLarge(units *big.Int, places int) {
	total := s.units()
	if places > s.places {
		total.Mul(total, powerOfTen(places-s.places))
	} else {
		units.Mul(units, powerOfTen(s.places-places))
	}
	s.small, s.large, s.places = 0, total.Add(total, units), max(places, s.places)
}

func powerOfTen(power int) *big.Int {
	return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(power)), nil)
}

func (s *sum) units() *big.Int {
	units := big.NewInt(s.small)
	if s.large != nil {
		units.Add(units, s.large)
	}
	return units
}

func (s *sum) exact() *big.Rat { return new(big.Rat).SetFrac(s.units(), powerOfTen(s.places)) }

func (s *sum) asFloat() float64 {
	exact, _ := s.exact().Float64()
	return s.float + exact + s.floatError
}

func (s *sum) total() (total entity.Value, fits bool) {
	switch units := s.units(); {
	case s.floats > 0:
		return entity.Double(s.asFloat()), true
	case s.decimals == 0 && units.IsInt64():
		return entity.Int64(units.Int64()), true
	default:
		return entity.ParseDecimal(s.exact().FloatString(s.places))
	}
}

// average has the places of its numbers, and more only where they are not zeros.
func (s *sum) average() (average entity.Value, fits bool) {
	if s.floats > 0 {
		return entity.Double(s.asFloat() / float64(s.numbers)), true
	}
	exact := s.exact()
	exact.Quo(exact, new(big.Rat).SetUint64(s.numbers))
	places := max(s.places, averagePlaces)
	if needed, isExact := exact.FloatPrec(); isExact {
		places = min(places, max(needed, s.places))
	}
	for ; !fits && places >= 0; places-- {
		average, fits = entity.ParseDecimal(exact.FloatString(places))
	}
	return average, fits
}
