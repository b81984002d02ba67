package transfer

import (
	"regexp"
	"strings"
	"unicode/utf8"
)

// pieceEnds are where a spreadsheet that expects another separator cuts a cell, since its quotes then start no field.
const pieceEnds = ";\t\r\n"

// innerFormula matches with or without apostrophes, so that adding or removing one can always be undone.
var innerFormula = regexp.MustCompile(`[` + pieceEnds + `]['" ]*[-=+@＝＋－＠]`)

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

// guard keeps a cell from being a formula, and also each piece that a spreadsheet could cut it into.
func guard(text string) string {
	if needsGuard(text) {
		text = "'" + text
	}
	return editPieces(text, func(piece string) string { return "'" + piece })
}

// unguard takes off the apostrophes that an export added, if it did.
func unguard(text string) (original string, wasGuarded bool) {
	original = editPieces(text, func(piece string) string { return strings.TrimPrefix(piece, "'") })
	if rest, ok := strings.CutPrefix(original, "'"); ok && needsGuard(rest) {
		original = rest
	}
	return original, len(original) < len(text)
}

// editPieces changes the start of each formula within text.
func editPieces(text string, edit func(piece string) string) string {
	if !strings.ContainsAny(text, pieceEnds) {
		return text
	}
	return innerFormula.ReplaceAllStringFunc(text, func(match string) string { return match[:1] + edit(match[1:]) })
}
