package entity

import "strconv"

// DoubleAltersDigits reports whether text is a whole number that an Int64 would keep,
// but that would read back from a Double with other digits.
func DoubleAltersDigits(text string) bool {
	// A Double keeps any 15 digits.
	if len(text) <= 15 {
		return false
	}
	n, err := strconv.ParseInt(text, 10, 64)
	return err == nil && strconv.FormatFloat(float64(n), 'f', -1, 64) != strconv.FormatInt(n, 10)
}
