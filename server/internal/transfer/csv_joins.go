package transfer

import (
	"fmt"
	"slices"
	"strings"
)

// This file finds what has been joined to a CSV's rows: another file's header, or the lines between two stray quotes.

func isNamed(cell, name string) bool { return strings.EqualFold(strings.TrimSpace(cell), name) }

// repeatsHeader reports whether the row repeats the header, as it does where files with the same columns were joined.
func (r *csvReader) repeatsHeader() bool {
	repeats := (r.named > 1 || r.marked) && len(r.cells) >= r.named &&
		slices.EqualFunc(r.cells[:r.named], r.header.names[:r.named], isNamed) && isBlank(r.cells[r.named:])
	if repeats {
		r.note("Rows that repeat the header are not imported.")
	}
	return repeats
}

// isOtherHeader reports whether the row has the key columns' names for its keys, or all the header's names in any order.
func (r *csvReader) isOtherHeader() bool {
	if r.named == 1 && len(r.cells) == 1 {
		return false
	}
	isKeyName := func(at int) bool {
		return at < 0 || at < len(r.cells) && strings.TrimSpace(r.cells[at]) == r.header.names[at]
	}
	isMissing := func(name string) bool {
		return name != "" && !slices.ContainsFunc(r.cells, func(cell string) bool { return isNamed(cell, name) })
	}
	hasKeyNames := isKeyName(r.keys.at[0]) && isKeyName(r.keys.at[1])
	if !hasKeyNames && (r.named == 1 || slices.ContainsFunc(r.header.names, isMissing)) {
		return false
	}
	// An entity may have any keys, but no header has a time.
	_, err := parseUTC(r.cell(r.keys.timestamp))
	return err != nil
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// checkLineBreaks refuses a cell whose lines look like rows, and notes any other with several lines. It trusts an export.
func (r *csvReader) checkLineBreaks() error {
	if r.linesRead == r.line || r.exported || r.AllowMultiline {
		return nil
	}
	for i, cell := range r.cells {
		switch lines := strings.Split(lineEnds.Replace(cell), "\n"); {
		case len(lines) == 1:
		case r.areRows(i, lines):
			return badRow(r.line, r.nameOf(i), fmt.Errorf(
				"a quote joins lines %d to %d, which look like rows: correct it, or give --allow-multiline if they are one", r.line, r.linesRead))
		case !r.multiline[i]:
			r.multiline[i] = true
			r.note("%q has cells of several lines, the first in lines %d to %d.", r.nameOf(i), r.line, r.linesRead)
		}
	}
	return nil
}

// areRows reports whether a cell's lines are as wide as the header: an inner one, or both outer ones with the cells beside them.
func (r *csvReader) areRows(at int, lines []string) bool {
	isRow := func(line string, cellsBeside int) bool {
		cells := 1 + strings.Count(line, string(r.header.separator)) + cellsBeside
		return cells > 1 && (cells == r.named || cells == len(r.header.names))
	}
	last := len(lines) - 1
	return isRow(lines[0], at) && isRow(lines[last], len(r.cells)-1-at) ||
		slices.ContainsFunc(lines[1:last], func(line string) bool { return isRow(line, 0) })
}
