package transfer

import (
	"strings"
	"unicode/utf8"
)

// needsGuard reports whether a spreadsheet could run text as a formula, unless an apostrophe went first.
// Such text needs one more even if it has apostrophes already, so that taking one off always gives the original.
func needsGuard(text string) bool {
	text = strings.TrimLeft(strings.TrimLeft(text, "'"), " ")
	first, _ := utf8.DecodeRuneInString(text)
	switch first {
	case '=', '+', '@', '\t', '\r', '\n', '＝', '＋', '－', '＠':
		return true
	case '-':
		return !isPlainNumber(text)
	}
	return false
}

// unguard takes off the apostrophe that an export added, if it did.
func unguard(text string) (original string, wasGuarded bool) {
	if rest, ok := strings.CutPrefix(text, "'"); ok && needsGuard(rest) {
		return rest, true
	}
	return text, false
}
