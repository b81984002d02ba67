// Package filter parses and evaluates $filter expressions, and finds the keys that they can match.
//
//	filter     = and { "or" and }
//	and        = unary { "and" unary }
//	unary      = "not" unary | operand { operator operand }
//	operand    = "(" filter ")" | function | NAME | literal
//	operator   = "eq" | "ne" | "gt" | "ge" | "lt" | "le"
//	function   = ( "startswith" | "endswith" | "contains" ) "(" NAME "," string ")" | "substringof" "(" string "," NAME ")"
//
// An operator compares a NAME with a literal, or by "eq" or "ne" a condition with "true" or "false", in either order.
// A NAME that is not compared is tested for being true.
//
// Logic has two values. A comparison with a missing property, or with one of another type,
// is false whatever its operator, and so its negation is true.
package filter

import (
	"bytes"
	"cmp"
	"math"
	"strings"

	"trestle/proto/entity"
	"trestle/proto/keytext"
)

// Source is what a filter is matched against.
type Source interface {
	Lookup(name string) (entity.Value, bool)
}

// Filter is a parsed expression. It is safe for concurrent use.
type Filter struct {
	root node
	Needs
}

// Needs is what a filter uses that Azure lacks.
type Needs struct{ Functions, ExtendedTypes bool }

// Match reports whether s satisfies the filter.
func (f *Filter) Match(s Source) bool { return f.root.match(s) }

// Properties returns the names that the filter tests, each as often as it does.
func (f *Filter) Properties() []string { return appendProperties(nil, f.root) }

func appendProperties(names []string, of node) []string {
	switch n := of.(type) {
	case *comparison:
		return append(names, n.name)
	case *function:
		return append(names, n.name)
	case negation:
		return appendProperties(names, n.operand)
	case *junction:
		for _, operand := range n.operands {
			names = appendProperties(names, operand)
		}
	}
	return names
}

type node interface {
	match(Source) bool
	// region covers every pair of keys for which match may return outcome.
	region(outcome bool) region
}

type constant bool

func (c constant) match(Source) bool { return bool(c) }

type negation struct{ operand node }

func (n negation) match(s Source) bool { return !n.operand.match(s) }

// junction is an "and" or an "or".
type junction struct {
	// decisive is the outcome that one operand forces on the whole: false for "and", true for "or".
	decisive bool
	operands []node
}

func (j *junction) match(s Source) bool {
	for _, operand := range j.operands {
		if operand.match(s) == j.decisive {
			return j.decisive
		}
	}
	return !j.decisive
}

// operator is the set of orderings for which a comparison holds.
type operator uint8

const (
	less operator = 1 << iota
	equal
	greater
)

var operators = map[string]operator{
	"eq": equal, "ne": less | greater, "lt": less, "le": less | equal, "gt": greater, "ge": greater | equal,
}

// mirrored returns the operator that means the same with its operands swapped.
func (o operator) mirrored() operator { return o&equal | o&less<<2 | o&greater>>2 }

func (o operator) holds(order int) bool { return o&(less<<(order+1)) != 0 }

type comparison struct {
	name     string
	operator operator
	literal  entity.Value
}

func (c *comparison) match(s Source) bool {
	value, ok := s.Lookup(c.name)
	if !ok {
		return false
	}
	literal := c.literal
	if value.Type().Extended() || literal.Type().Extended() {
		return c.matchExtended(value)
	}
	// As on Azure, an Int32 literal is the only one that matches properties of other types.
	if literal.Type() == entity.TypeInt32 {
		if value.Type() == entity.TypeInt64 {
			literal = entity.Int64(literal.Int())
		} else if value.Type() == entity.TypeDouble {
			literal = entity.Double(float64(literal.Int()))
		}
	}
	if value.Type() != literal.Type() {
		return false
	}
	switch value.Type() {
	case entity.TypeString:
		return c.operator.holds(keytext.CompareText(value.Text(), literal.Text()))
	case entity.TypeGUID, entity.TypeBinary:
		return c.operator.holds(strings.Compare(value.Text(), literal.Text()))
	case entity.TypeDouble:
		if math.IsNaN(value.Float()) {
			return c.operator == less|greater
		}
		return c.operator.holds(cmp.Compare(value.Float(), literal.Float()))
	case entity.TypeDateTime:
		return c.operator.holds(cmp.Compare(value.Ticks(), literal.Ticks()))
	case entity.TypeBoolean:
		return c.operator.holds(compareBools(value.Bool(), literal.Bool()))
	default:
		return c.operator.holds(cmp.Compare(value.Int(), literal.Int()))
	}
}

// matchExtended compares numbers of any two types, or times of any two, when one of the types is extended.
func (c *comparison) matchExtended(value entity.Value) bool {
	switch own, other := value.Type(), c.literal.Type(); {
	case own.IsTime() && other.IsTime():
		return c.operator.holds(cmp.Compare(value.Ticks(), c.literal.Ticks()))
	case !own.IsNumber() || !other.IsNumber():
		return false
	case own.IsFloat() && math.IsNaN(value.Float()):
		return c.operator == less|greater
	default:
		return c.operator.holds(bytes.Compare(value.AppendSortKey(nil), c.literal.AppendSortKey(nil)))
	}
}

func compareBools(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	default:
		return 1
	}
}
