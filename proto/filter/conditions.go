package filter

import (
	"slices"

	"trestle/proto/entity"
	"trestle/proto/keys"
)

// A condition says that every match has a property, with a sort key among some values.
type condition struct {
	property string
	values   keys.Spans
	// exact means that each span is the one sort key that it starts with.
	exact bool
}

// conditions has at most one for each property, in the order of the filter.
type conditions []condition

func (cs conditions) on(rules entity.Rules, property string) *condition {
	if i := slices.IndexFunc(cs, func(c condition) bool { return rules.SameName(c.property, property) }); i >= 0 {
		return &cs[i]
	}
	return nil
}

// conditionOf gives none for a negation, since that holds for entities that lack the property.
func conditionOf(n node) (_ condition, ok bool) {
	switch n := n.(type) {
	case *comparison:
		if n.operator != less|greater {
			return condition{n.name, keys.Union(n.sortKeys()), n.operator == equal}, true
		}
	case *function:
		if n.isPrefix {
			return condition{n.name, keys.Spans{entity.SortKeysFrom(n.text)}, false}, true
		}
	}
	return condition{}, false
}

func (c *comparison) sortKeys() keys.Span {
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
	return values
}

// combine returns the conditions of an "or" or an "and", from those of its operands. It works by halves, as fold does.
func combine(rules entity.Rules, operands []conditions, isOr bool) (combined conditions) {
	if len(operands) == 1 {
		return operands[0]
	}
	half := len(operands) / 2
	left, right := combine(rules, operands[:half], isOr), combine(rules, operands[half:], isOr)
	for _, c := range left {
		switch other := right.on(rules, c.property); {
		case other != nil && isOr:
			combined = append(combined, condition{c.property, unite(c.values, other.values), c.exact && other.exact})
		case other != nil:
			// No span ends within a sort key's, so what is left of exact ones is exact.
			combined = append(combined, condition{c.property, intersect(c.values, other.values), c.exact || other.exact})
		case !isOr:
			combined = append(combined, c)
		}
	}
	for _, c := range right {
		if !isOr && left.on(rules, c.property) == nil {
			combined = append(combined, c)
		}
	}
	return combined
}
