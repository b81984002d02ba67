package entity

import (
	"math"
	"math/big"
	"testing"

	"trestle/proto/errcode"
)

func TestWholeNumbersAddExactlyOrOverflow(t *testing.T) {
	var numbers []Value
	for _, edge := range []int64{math.MinInt64 + 1, math.MinInt32, 0, math.MaxInt32, math.MaxUint32, math.MaxInt64 - 1} {
		for n := range int64(3) {
			if numbers = append(numbers, Int64(edge+n-1)); edge+n-1 == int64(int32(edge+n-1)) {
				numbers = append(numbers, Int32(int32(edge+n-1)))
			}
		}
	}
	for _, stored := range numbers {
		for _, term := range numbers {
			want := new(big.Int).Add(big.NewInt(stored.Int()), big.NewInt(term.Int()))
			fits := want.IsInt64() && (stored.Type() == TypeInt64 || math.MinInt32 <= want.Int64() && want.Int64() <= math.MaxInt32)
			got, err := Property{"N", stored}.plus(term)
			if fits && (err != nil || got != Value{typ: stored.typ, number: want.Int64()}) || !fits && !errcode.Is(err, errcode.NumberOverflow) {
				t.Errorf("%v plus %v gives %v, %v", stored, term, got, err)
			}
		}
	}
}

func TestASumKeepsThePropertysType(t *testing.T) {
	decimal := func(text string) Value {
		value, ok := ParseDecimal(text)
		if !ok {
			t.Fatalf("%s is no Decimal", text)
		}
		return value
	}
	const nines = "9999999999999999999999999999999999999"
	for _, c := range []struct {
		stored, term, sum Value
		failure           errcode.Code
	}{
		{stored: Double(0.5), term: Int32(-2), sum: Double(-1.5)},
		{stored: Double(0.5), term: Double(-0.5), sum: Double(0)},
		{stored: decimal("0.1"), term: decimal("0.20"), sum: decimal("0.30")},
		{stored: decimal("-1.500"), term: decimal("1.5"), sum: decimal("0.000")},
		{stored: decimal("0.25"), term: Int64(math.MinInt64), sum: decimal("-9223372036854775807.75")},
		{stored: decimal(nines + "8"), term: Int32(1), sum: decimal(nines + "9")},
		{stored: decimal(nines + "9"), term: Int32(1), failure: errcode.NumberOverflow},
		{stored: decimal(nines), term: decimal("0.01"), failure: errcode.NumberOverflow},
		{stored: Double(-math.MaxFloat64), term: Double(-math.MaxFloat64), failure: errcode.NumberOverflow},
		{stored: Double(math.NaN()), term: Int32(1), failure: errcode.NumberOverflow},
		{stored: Int64(1), term: Double(1), failure: errcode.TypeMismatch},
		{stored: Int32(1), term: decimal("1"), failure: errcode.TypeMismatch},
		{stored: decimal("1"), term: Double(1), failure: errcode.TypeMismatch},
		{stored: Double(1), term: decimal("1"), failure: errcode.TypeMismatch},
		{stored: Single(1), term: Int32(1), failure: errcode.TypeMismatch},
		{stored: DateTime(1), term: Int32(1), failure: errcode.TypeMismatch},
	} {
		got, err := Property{"N", c.stored}.plus(c.term)
		if c.failure == "" && (err != nil || got != c.sum) || c.failure != "" && !errcode.Is(err, c.failure) {
			t.Errorf("%v plus %v gives %v, %v; want %v, %v", c.stored, c.term, got, err, c.sum, c.failure)
		}
	}
}
