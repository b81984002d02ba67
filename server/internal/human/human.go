// Package human puts numbers, keys and untrusted text into forms for people to read.
package human

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"trestle/proto/keys"
)

// IsPrintable reports whether a terminal would show text rather than obey it.
func IsPrintable(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) })
}

// Safe quotes text unless it is printable.
func Safe(text string) string {
	if IsPrintable(text) {
		return text
	}
	return strconv.Quote(text)
}

// ShellQuote returns text as one word that a POSIX shell leaves as it is.
func ShellQuote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

var plainWord = regexp.MustCompile(`^[A-Za-z0-9_]+$`)

// ShellWord is ShellQuote, unless the text needs no quotes in any shell.
func ShellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return ShellQuote(text)
}

type integer interface{ int | int64 | uint32 | uint64 }

// Count returns, for example, "1 range" or "2 ranges".
func Count[N integer](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// Entities is Count for a noun whose plural is irregular.
func Entities[N integer](n N) string {
	if n == 1 {
		return "1 entity"
	}
	return fmt.Sprint(n, " entities")
}

// ShortKey cuts a key, given in hexadecimal, after its slot, its table and the start of its PartitionKey.
func ShortKey(hexadecimal string) string {
	if digits := 2 * (keys.PrefixSize + 6); len(hexadecimal) > digits {
		return hexadecimal[:digits] + "..."
	}
	return hexadecimal
}
