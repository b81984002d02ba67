package filter

import (
	"cmp"
	"slices"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
)

// Walk is a way through an index that meets a filter's matches in the order of one property.
type Walk struct {
	Index *clusterpb.Index
	// Narrowed is the index's properties up to that one. The filter has equalities on those before it.
	Narrowed []string
	// HasMore is set if the index has properties after it, by which it sorts equal values.
	HasMore bool
	// Prefixes are the sort keys of those equalities. Under each, the entries are in the property's order.
	Prefixes [][]byte
	// Values spans the sort keys that a match can have. Required is set if none can lack the property.
	Values   keys.Span
	Required bool
}

// CanOrder reports whether an index has the property first, or after others on which the filter has equalities.
func (p *Planner) CanOrder(property string) bool {
	return slices.ContainsFunc(p.indexes, func(x index) bool {
		_, _, ok := p.equalitiesBefore(x, property)
		return ok
	})
}

// equalitiesBefore returns where an index has a property, and how many prefixes the equalities before it make, as far as that matters.
func (p *Planner) equalitiesBefore(x index, property string) (at, prefixes int, ok bool) {
	at, prefixes = p.find(x.properties, property), 1
	for _, earlier := range x.properties[:max(at, 0)] {
		c := p.filter.conditions.on(p.rules, earlier)
		if c == nil || !c.exact {
			return 0, 0, false
		}
		prefixes = min(prefixes*len(c.values), MaxMerged+1)
	}
	return at, prefixes, at >= 0
}

// Walk returns the one that passes the fewest other entities, or nil if each would have over MaxMerged prefixes, or there is none.
func (p *Planner) Walk(property string) (best *Walk) {
	for _, x := range p.indexes {
		at, prefixes, ok := p.equalitiesBefore(x, property)
		if !ok || prefixes > MaxMerged {
			continue
		}
		w := &Walk{Index: x.Index, Narrowed: x.properties[:at+1], HasMore: at+1 < len(x.properties)}
		if best == nil || cmp.Or(len(w.Narrowed)-len(best.Narrowed), compareBools(best.HasMore, w.HasMore)) > 0 {
			best = w
		}
	}
	if best == nil {
		return nil
	}
	equalities := best.Narrowed[:len(best.Narrowed)-1]
	// With no value for one property, the lists of the others may be of any length.
	if !slices.ContainsFunc(equalities, func(name string) bool { return len(p.filter.conditions.on(p.rules, name).values) == 0 }) {
		best.Prefixes = p.prefixes(equalities, p.filter.conditions)
	}
	switch c := p.filter.conditions.on(p.rules, property); {
	case c == nil:
		best.Values, best.Required = keys.Span{End: []byte{entity.NoSortKey}}, property == entity.RowKey || property == entity.Timestamp
	case len(c.values) == 0:
		best.Required = true
	default:
		best.Values, best.Required = c.values.Hull(), true
	}
	return best
}

// Lacking returns a cover of the matches that lack the property. It has none if the property is the index's first,
// since those then have no entries.
func (w *Walk) Lacking() []Cover {
	if len(w.Narrowed) == 1 {
		return nil
	}
	var cover Cover
	for _, prefix := range w.Prefixes {
		cover = append(cover, Probe{w.Index, w.Narrowed, keys.WithPrefix([]byte{entity.NoSortKey}).Under(prefix), !w.HasMore})
	}
	return []Cover{cover}
}

// Rivals returns the covers that test a property that a walk doesn't.
func (p *Planner) Rivals(w *Walk) []Cover {
	return slices.DeleteFunc(p.Covers(), func(cover Cover) bool { return p.testsOnly(w.Narrowed, cover) })
}
