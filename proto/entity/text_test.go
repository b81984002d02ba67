package entity

import "testing"

func TestDoubleAltersDigits(t *testing.T) {
	for want, texts := range map[bool][]string{
		true: {
			"9007199254740993", "-9007199254740993", "+09007199254740993", "1234567890123456789",
			"9223372036854775807", "-9223372036854775808",
			"4611686018427387904", // A Double holds 2^62, but is written 4.611686018427388E+18.
		},
		false: {
			"0", "-0", "2147483648", "999999999999999", "9007199254740992", "+09007199254740994", "1000000000000000000",
			"1234567890123456800", "-4611686018427388000", // JavaScript and Go write Doubles so.
			"9223372036854775809", "1234567890123456789.0", "1234567890123456789e0", "not a number at all",
		},
	} {
		for _, text := range texts {
			if DoubleAltersDigits(text) != want {
				t.Errorf("%s: want %v", text, want)
			}
		}
	}
}
