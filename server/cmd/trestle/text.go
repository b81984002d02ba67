package main

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// isPrintable reports whether a terminal would show text rather than obey it.
func isPrintable(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) })
}
