package human

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// Bytes is a size that is written exactly, as in 32MiB. As a flag, it must be positive.
type Bytes int64

var sizeUnits = []struct {
	suffix string
	bytes  int64
}{{"TiB", 1 << 40}, {"GiB", 1 << 30}, {"MiB", 1 << 20}, {"KiB", 1 << 10}, {"B", 1}, {"", 1}}

func (s Bytes) Type() string { return "size" }

func (s Bytes) String() string {
	if s == 0 {
		return "0" // Help then shows no default.
	}
	unit := 0
	for int64(s)%sizeUnits[unit].bytes != 0 {
		unit++
	}
	return fmt.Sprint(int64(s)/sizeUnits[unit].bytes, sizeUnits[unit].suffix)
}

func (s *Bytes) Set(text string) error {
	for _, unit := range sizeUnits {
		digits, ok := strings.CutSuffix(text, unit.suffix)
		if count, err := strconv.ParseInt(digits, 10, 64); ok && err == nil && count > 0 && count <= math.MaxInt64/unit.bytes {
			*s = Bytes(count * unit.bytes)
			return nil
		}
	}
	return errors.New("want a positive whole number of B, KiB, MiB, GiB or TiB, such as 32MiB")
}

// Size rounds a number of bytes, as in 1.5GiB.
func Size[N integer](bytes N) string {
	for _, unit := range sizeUnits {
		if int64(bytes) >= unit.bytes && unit.bytes > 1 {
			return fmt.Sprintf("%.1f%s", float64(bytes)/float64(unit.bytes), unit.suffix)
		}
	}
	return fmt.Sprint(bytes, "B")
}
