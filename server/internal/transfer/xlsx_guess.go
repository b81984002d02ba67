package transfer

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"trestle/proto/entity"
)

// cellGuess finds the one type that all the numbers of a workbook's column have. Other cells have their own.
type cellGuess struct {
	number  numberReading
	rounded sighting
	// text is what would be guessed of the text cells, were they in a CSV.
	text  *guess
	first [dateCell + 1]sighting
}

func newCellGuess(given spelling) *cellGuess { return &cellGuess{text: newGuess(given)} }

func (g *cellGuess) seeCell(line int, kind cellKind, text string) {
	if text == "" || kind > dateCell {
		return
	}
	switch g.first[kind].first(line, text); kind {
	case textCell:
		if g.text.misfit.line == 0 {
			g.text.see(line, text)
		}
	case numberCell:
		n, _ := readNumber(text, '.') // A cellConverter has written it.
		switch n.narrowest() {
		case entity.TypeInt32:
		case entity.TypeInt64:
			g.number.wide, g.number.inexact = true, g.number.inexact || !n.fitsDouble()
		default:
			g.number.fractional = true
		}
		if mayBeRounded(text) {
			g.rounded.first(line, text)
		}
	default:
	}
}

// mayBeRounded reports whether a cell's number has more digits than the 15 that a spreadsheet keeps, and zeros for the rest.
func mayBeRounded(number string) bool {
	digits := strings.TrimPrefix(number, "-")
	return strings.Contains(number, "E+") || len(digits) > 15 && allDigits(digits) && strings.HasSuffix(digits, "0")
}

func (g *cellGuess) decide(c *column, note func(string, ...any)) error {
	if g.first[numberCell].line != 0 && (!g.number.fractional || !g.number.inexact) {
		c.guessed = g.number.narrowest()
	}
	if at := g.rounded; at.line != 0 {
		note(roundedNote, c.header, at.text, at.line)
	}
	var kinds []string
	for _, at := range g.first {
		if at.line != 0 {
			kinds = append(kinds, fmt.Sprintf("%.40q on line %d", at.text, at.line))
		}
	}
	asCSV := column{header: c.header}
	if len(kinds) > 1 {
		note("The cells of %q keep their different types, as in %s: --type gives them one.", c.header, strings.Join(kinds, " and "))
	} else if ambiguous := g.text.decide(&asCSV, func(string, ...any) {}); ambiguous != nil || asCSV.guessed != entity.TypeString {
		note("%q stays text, since its cells are, such as %.40q: --type gives it another type.", c.header, g.first[textCell].text)
	}
	return nil
}

// typeOf returns the type of a cell, in a column for which guessed has been decided.
func (k cellKind) typeOf(text string, guessed entity.Type) entity.Type {
	switch {
	case k == 0 || k == numberCell && guessed != 0:
		return guessed
	case k == numberCell:
		n, _ := readNumber(text, '.') // A cellConverter has written it.
		return cmp.Or(n.narrowest(), entity.TypeDouble)
	case k == booleanCell:
		return entity.TypeBoolean
	case k == dateCell:
		return entity.TypeDateTime
	default:
		return entity.TypeString
	}
}

// check refuses a cell that has no value.
func (k cellKind) check(text string) error {
	switch k {
	case errorCell:
		return fmt.Errorf("the cell has the error %.40s", text)
	case uncomputedCell:
		return errors.New("the cell's formula has no stored value: open and save the workbook in a spreadsheet")
	default:
		return nil
	}
}
