package transfer

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"trestle/client"
	"trestle/proto/entity"
)

// sighting is a value and its line. The zero value is none.
type sighting struct {
	line int
	text string
}

// first keeps the earliest.
func (s *sighting) first(line int, text string) {
	if s.line == 0 {
		*s = sighting{line, strings.Clone(text)}
	}
}

// guess finds the one type that every value of a column has. It starts with all the ways to read the column,
// and drops each that a value does not fit or would be altered by.
type guess struct {
	given         spelling
	boolean, guid bool
	numbers       []*numberReading
	orders        []DateOrder

	values, numeric int
	// misfit is the value that ruled out the last reading. undecidedDate is the first date that has two readings.
	misfit, undecidedDate sighting
}

// numberReading is a column read with one decimal mark.
type numberReading struct {
	mark                              byte
	finite, wide, inexact, fractional bool
	// grouped has points, commas or spaces between thousands. Alone, it may as well be a fraction, a list or a phone number.
	grouped sighting

	// places has how many decimal places the first numbers were written with, and twin is one of those with another count.
	places map[float64]int
	twin   sighting
	// padded ends in a zero, which may be more than a format if the column is uneven in its decimal places.
	padded     sighting
	lastPlaces int
	uneven     bool
	rounded    sighting
}

const (
	// numbersRemembered bounds the memory of a column's guess.
	numbersRemembered = 256
	// roundedFrom is the exponent from which Excel shows an integer with one.
	roundedFrom = 11
)

func newGuess(given spelling) *guess {
	g := &guess{given: given, boolean: true, guid: true, orders: []DateOrder{DayFirst, MonthFirst}}
	if given.order != "" {
		g.orders = []DateOrder{given.order}
	}
	if given.decimal != ',' {
		g.numbers = append(g.numbers, &numberReading{mark: '.', places: map[float64]int{}})
	}
	if given.decimal == ',' || given.decimal == 0 && !given.likelyPoint {
		g.numbers = append(g.numbers, &numberReading{mark: ',', places: map[float64]int{}})
	}
	return g
}

func (g *guess) seeCell(line int, _ cellKind, text string) { g.see(line, text) }

func (g *guess) see(line int, text string) {
	if text = strings.TrimSpace(text); text == "" {
		return
	}
	if g.values++; looksNumeric(text) || namesMonth(text) {
		g.numeric++
	}
	if g.misfit.line != 0 {
		return
	}
	g.boolean = g.boolean && (strings.EqualFold(text, "true") || strings.EqualFold(text, "false"))
	if g.guid {
		_, err := client.ParseGUID(text)
		g.guid = err == nil
	}
	g.numbers = slices.DeleteFunc(g.numbers, func(r *numberReading) bool { return !r.fits(line, text) })
	g.seeDate(line, text)
	if !g.boolean && !g.guid && len(g.numbers) == 0 && len(g.orders) == 0 {
		g.misfit.first(line, text)
	}
}

func (g *guess) seeDate(line int, text string) {
	if len(g.orders) == 2 {
		_, err := parseDateTime(text, "")
		if errors.Is(err, errWhichOrder) {
			g.undecidedDate.first(line, text)
		}
	}
	g.orders = slices.DeleteFunc(g.orders, func(order DateOrder) bool {
		_, err := parseDateTime(text, order)
		return err != nil
	})
}

// looksNumeric reports whether at least half of text is digits.
func looksNumeric(text string) bool {
	lead := 0
	for _, r := range text {
		if lead--; unicode.IsDigit(r) {
			lead += 2
		}
	}
	return lead >= 0
}

func (r *numberReading) fits(line int, text string) bool {
	if _, ok := nonFinite[text]; ok {
		r.fractional = true
		return !r.inexact
	}
	n, ok := readNumber(text, r.mark)
	if !ok || n.looksLikeCode() {
		return false
	}
	switch n.narrowest() {
	case 0:
		return false
	case entity.TypeInt64:
		r.wide, r.inexact = true, r.inexact || !n.fitsDouble()
	case entity.TypeDouble:
		r.fractional = true
	}
	if r.finite = true; n.grouped && strings.ContainsAny(text, "., ") {
		r.grouped.first(line, text)
	}
	r.seeDigits(line, text, n)
	return !r.fractional || !r.inexact
}

// seeDigits looks for signs that a Double is not all that was meant, as with the versions 1.1 and 1.10.
func (r *numberReading) seeDigits(line int, text string, n number) {
	places := len(n.fraction)
	if n.looksRounded() {
		r.rounded.first(line, text)
	}
	if places == 0 || n.exponent != "" {
		return
	}
	r.uneven, r.lastPlaces = r.uneven || r.lastPlaces != 0 && r.lastPlaces != places, places
	if places > 1 && strings.HasSuffix(n.fraction, "0") {
		r.padded.first(line, text)
	}
	value, _ := n.float(64) // It fits a Double.
	if before, seen := r.places[value]; seen && before != places {
		r.twin.first(line, text)
	} else if len(r.places) < numbersRemembered {
		r.places[value] = places
	}
}

func (r *numberReading) noteLosses(header string, note func(string, ...any)) {
	if at := r.padded; at.line != 0 && r.uneven {
		note("The numbers of %q lose their last zeros, as %.40q on line %d does: --type %q keeps them.", header, at.text, at.line, header+"=String")
	}
	if at := r.rounded; at.line != 0 {
		note(roundedNote, header, at.text, at.line)
	}
}

const roundedNote = "%q has %.40q on line %d, which may be a long number that a spreadsheet has rounded."

// looksRounded reports whether a number is as a spreadsheet shortens a long integer, such as 6.38E+17.
func (n number) looksRounded() bool {
	power, ok := strings.CutPrefix(n.exponent, "e+")
	return ok && amount(power) >= roundedFrom && amount(power) > len(n.fraction)
}

// looksLikeCode reports whether a number is more likely to be a name, such as 007, +15550100, "3." or 12E4.
func (n number) looksLikeCode() bool {
	return n.sign == "+" || len(n.whole) > 1 && n.whole[0] == '0' || n.hasMark && n.fraction == "" ||
		n.exponent != "" && !n.hasMark && allDigits(n.exponent[1:])
}

// decide gives a column its type and spelling, and notes whatever could surprise.
func (g *guess) decide(c *column, note func(string, ...any)) error {
	c.guessed = entity.TypeString
	undecided := func(at sighting, why error) error {
		return &RowError{at.line, c.header, fmt.Errorf("%.40q %w, or keep it as text with --type %q", at.text, why, c.header+"=String")}
	}
	switch {
	case g.values == 0:
	case g.boolean:
		c.guessed = entity.TypeBoolean
	case g.guid:
		c.guessed = entity.TypeGUID
	case len(g.orders) == 2 && g.undecidedDate.line != 0:
		return undecided(g.undecidedDate, errWhichOrder)
	case len(g.orders) > 0:
		if c.guessed = entity.TypeDateTime; g.given.order == "" && len(g.orders) == 1 {
			c.spelling.order = g.orders[0]
			note("The dates of %q are read in the order %s, which alone fits them all.", c.header, g.orders[0])
		}
	case len(g.numbers) > 0 && g.numbers[0].twin.line != 0:
		at := g.numbers[0].twin
		note("%q stays text, since %.40q on line %d and another of its values would be one number: give --type %q if they are.", c.header, at.text, at.line, c.header+"=Double")
	case len(g.numbers) > 0 && g.numbers[0].finite:
		for _, r := range g.numbers {
			if g.given.decimal == 0 && r.grouped.line != 0 && (len(g.numbers) > 1 || !r.fractional) {
				return undecided(r.grouped, errWhichDecimal)
			}
		}
		c.guessed, c.spelling.decimal = g.numbers[0].narrowest(), g.numbers[0].mark
		g.numbers[0].noteLosses(c.header, note)
		if g.given.decimal == 0 && c.spelling.decimal == ',' {
			note("The numbers of %q are read with a decimal comma.", c.header)
		}
	case g.misfit.line != 0 && 2*g.numeric >= g.values:
		note("%q stays text, since line %d has %.40q.", c.header, g.misfit.line, g.misfit.text)
	}
	return nil
}

func (r *numberReading) narrowest() entity.Type {
	switch {
	case r.fractional:
		return entity.TypeDouble
	case r.wide:
		return entity.TypeInt64
	default:
		return entity.TypeInt32
	}
}
