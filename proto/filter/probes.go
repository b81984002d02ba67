package filter

import (
	"slices"

	"trestle/proto/entity"
	"trestle/proto/keys"
)

// maxCovers bounds the work of choosing between indexes.
const maxCovers = 8

// Probe is the entities whose property has a sort key in a span.
type Probe struct {
	Property string
	Values   keys.Span
	// Exact means that the span is the one key Values.Start.
	Exact bool
}

// Cover is probes that together find every entity that matches a filter, and perhaps more.
type Cover []Probe

// Exact reports whether each probe is for one value.
func (c Cover) Exact() bool { return !slices.ContainsFunc(c, func(p Probe) bool { return !p.Exact }) }

// Covers returns the ways to find the filter's matches through the properties that are indexed, exact ones first.
func (f *Filter) Covers(indexed func(property string) bool) []Cover { return coversOf(f.root, indexed) }

// coversOf gives nothing for a negation, since that holds for entities that lack the property, and so are in no index.
func coversOf(n node, indexed func(string) bool) []Cover {
	switch n := n.(type) {
	case *comparison:
		if n.operator != less|greater && indexed(n.name) {
			return []Cover{{n.probe()}}
		}
	case *function:
		if n.isPrefix && indexed(n.name) {
			return []Cover{{{Property: n.name, Values: entity.SortKeysFrom(n.text)}}}
		}
	case *junction:
		if n.decisive {
			return coversOfAny(n.operands, indexed)
		}
		return coversOfAll(n.operands, indexed)
	}
	return nil
}

func (c *comparison) probe() Probe {
	same, values := keys.WithPrefix(c.literal.AppendSortKey(nil)), c.literal.SortClass()
	// Values on either side of a long literal may share its key.
	withSame := c.operator&equal != 0 || c.literal.SharesSortKey()
	switch {
	case c.operator == equal:
		values = same
	case c.operator&less != 0 && withSame:
		values.End = same.End
	case c.operator&less != 0:
		values.End = same.Start
	case withSame:
		values.Start = same.Start
	default:
		values.Start = same.End
	}
	return Probe{c.name, values, c.operator == equal}
}

func coversOfAny(operands []node, indexed func(string) bool) []Cover {
	var union Cover
	for _, operand := range operands {
		ways := coversOf(operand, indexed)
		if len(ways) == 0 {
			return nil
		}
		union = append(union, ways[0]...)
	}
	return []Cover{union}
}

// coversOfAll can use the cover of any operand. Two bounds on one property make one probe.
func coversOfAll(operands []node, indexed func(string) bool) []Cover {
	var exact, others []Cover
	isBound := func(c Cover) bool { return len(c) == 1 && !c[0].Exact }
	for _, operand := range operands {
		for _, cover := range coversOf(operand, indexed) {
			i := slices.IndexFunc(others, func(other Cover) bool {
				return isBound(cover) && isBound(other) && other[0].Property == cover[0].Property
			})
			switch {
			case i >= 0:
				others[i][0].Values = others[i][0].Values.Intersect(cover[0].Values)
			case cover.Exact() && len(exact) < maxCovers/2:
				exact = append(exact, cover)
			case !cover.Exact() && len(others) < maxCovers/2:
				others = append(others, cover)
			}
		}
	}
	return append(exact, others...)
}
