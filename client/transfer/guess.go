package transfer

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"trestle/client"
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
	// misfit left no reading, and undecidedDate has two.
	misfit, undecidedDate sighting
}

// numberReading is a column read with one decimal mark.
type numberReading struct {
	mark                              byte
	finite, wide, inexact, fractional bool
	// grouped has points, commas or spaces between thousands. Alone, it may as well be a fraction, a list or a phone number.
	grouped sighting
}

func newGuess(given spelling) *guess {
	g := &guess{given: given, boolean: true, guid: true, orders: []DateOrder{DayFirst, MonthFirst}}
	if given.order != "" {
		g.orders = []DateOrder{given.order}
	}
	if given.decimal != ',' {
		g.numbers = append(g.numbers, &numberReading{mark: '.'})
	}
	if given.decimal == ',' || given.decimal == 0 && !given.likelyPoint {
		g.numbers = append(g.numbers, &numberReading{mark: ','})
	}
	return g
}

func (g *guess) see(line int, text string) {
	if text = strings.TrimSpace(text); text == "" {
		return
	}
	if g.values++; looksNumeric(text) {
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
		_, err := parseDateTime(text, spelling{})
		if errors.Is(err, errWhichOrder) {
			g.undecidedDate.first(line, text)
		}
	}
	g.orders = slices.DeleteFunc(g.orders, func(order DateOrder) bool {
		_, err := parseDateTime(text, spelling{order: order})
		return err != nil
	})
}

// looksNumeric reports whether at least half of text is digits.
func looksNumeric(text string) bool {
	digits := 0
	for i := range len(text) {
		if '0' <= text[i] && text[i] <= '9' {
			digits++
		}
	}
	return 2*digits >= len(text)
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
	case nil:
		return false
	case typeInt64:
		r.wide, r.inexact = true, r.inexact || !n.fitsDouble()
	case typeDouble:
		r.fractional = true
	}
	if r.finite = true; n.grouped && strings.ContainsAny(text, "., ") {
		r.grouped.first(line, text)
	}
	return !r.fractional || !r.inexact
}

// looksLikeCode reports whether a number is more likely to be a name, such as 007, +15550100, "3." or 12E4.
func (n number) looksLikeCode() bool {
	return n.sign == "+" || len(n.whole) > 1 && n.whole[0] == '0' || n.hasMark && n.fraction == "" ||
		n.exponent != "" && !n.hasMark && allDigits(n.exponent[1:])
}

// decide gives a column its type and spelling, and a note if either could surprise.
func (g *guess) decide(c *column) (note string, err error) {
	c.guessed = typeString
	undecided := func(at sighting, why error) error {
		return &RowError{at.line, c.header, fmt.Errorf("%.40q %w, or keep it as text with --type %q", at.text, why, c.header+"=String")}
	}
	switch {
	case g.values == 0:
	case g.boolean:
		c.guessed = typeBoolean
	case g.guid:
		c.guessed = typeGUID
	case len(g.orders) == 2 && g.undecidedDate.line != 0:
		return "", undecided(g.undecidedDate, errWhichOrder)
	case len(g.orders) > 0:
		c.guessed, c.spelling.order = typeDateTime, g.orders[0]
		if g.given.order == "" && len(g.orders) == 1 {
			note = fmt.Sprintf("The dates of %q are read in the order %s, which alone fits them all.", c.header, g.orders[0])
		}
	case len(g.numbers) > 0 && g.numbers[0].finite:
		for _, r := range g.numbers {
			if g.given.decimal == 0 && r.grouped.line != 0 && (len(g.numbers) > 1 || !r.fractional) {
				return "", undecided(r.grouped, errWhichDecimal)
			}
		}
		c.guessed, c.spelling.decimal = g.numbers[0].narrowest(), g.numbers[0].mark
		if g.given.decimal == 0 && c.spelling.decimal == ',' {
			note = fmt.Sprintf("The numbers of %q are read with a decimal comma.", c.header)
		}
	case g.misfit.line != 0 && 2*g.numeric >= g.values:
		note = fmt.Sprintf("%q stays text, since line %d has %.40q.", c.header, g.misfit.line, g.misfit.text)
	}
	return note, nil
}

func (r *numberReading) narrowest() *Type {
	switch {
	case r.fractional:
		return typeDouble
	case r.wide:
		return typeInt64
	default:
		return typeInt32
	}
}
