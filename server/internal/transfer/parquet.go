package transfer

import (
	"math/big"
	"strings"
	"time"

	"trestle/proto/entity"
)

// A Parquet column has one type, so a property with several has a column for each, named as in "X@Int32".
// What Parquet's own types cannot hold goes in an Int32 column beside, which is left out where it would say nothing.
// All this is in the names, and not in metadata, so that it outlasts a copy through another tool.
type detail int

const (
	// nanosDetail is what a time has beyond its microseconds. Parquet's nanoseconds reach only from 1677 to 2262.
	nanosDetail detail = iota
	// offsetDetail is a DateTimeOffset's offset, in minutes.
	offsetDetail
	// scaleDetail is a Decimal's number of decimal places, where it has fewer than its column.
	scaleDetail
)

var detailSuffixes = [...]string{nanosDetail: "@nanos", offsetDetail: "@offset", scaleDetail: "@scale"}

const (
	parquetCreator = "trestle"
	ticksPerMicro  = entity.Ticks(time.Microsecond / entity.Tick)
	decimalBytes   = 16
)

// cutType splits a column's name such as "X@Int32". The type is 0 for any other name.
func cutType(column string) (name string, typ entity.Type) {
	if at := strings.LastIndexByte(column, '@'); at > 0 {
		if typ, ok := entity.ParseType("Edm." + column[at+1:]); ok {
			return column[:at], typ
		}
	}
	return column, 0
}

// unscaledDecimal returns text times ten to the power of scale, in big-endian two's complement.
func unscaledDecimal(text string, scale int) []byte {
	whole, fraction, _ := strings.Cut(text, ".")
	n, _ := new(big.Int).SetString(whole+fraction+strings.Repeat("0", scale-len(fraction)), 10) // It is a Decimal's text.
	if n.Sign() < 0 {
		n.Add(n, modulus(decimalBytes))
	}
	return n.FillBytes(make([]byte, decimalBytes))
}

// signedDigits reads big-endian two's complement.
func signedDigits(data []byte) string {
	n := new(big.Int).SetBytes(data)
	if len(data) > 0 && data[0] >= 0x80 {
		n.Sub(n, modulus(len(data)))
	}
	return n.String()
}

func modulus(bytes int) *big.Int { return new(big.Int).Lsh(big.NewInt(1), uint(8*bytes)) }

// placePoint divides an integer by ten to the power of scale, and drops last zeros while it has more places than wanted.
func placePoint(integer string, scale, wanted int) string {
	sign, digits := cutSign(integer)
	digits = strings.Repeat("0", max(0, scale+1-len(digits))) + digits
	whole, fraction := digits[:len(digits)-scale], digits[len(digits)-scale:]
	for len(fraction) > wanted && strings.HasSuffix(fraction, "0") {
		fraction = fraction[:len(fraction)-1]
	}
	return strings.TrimSuffix(sign+whole+"."+fraction, ".")
}
