package filter

import (
	"slices"
	"strings"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
)

// maxAdvised is the most indexes that one "or" is worth.
const maxAdvised = 4

// Advice is how indexes serve a query. It gives them by name.
type Advice struct {
	// Has is those of the table's that the planner would choose now.
	Has []string
	// Wants is new ones that it would choose, and that narrow the query further.
	Wants []string
	// IfFew is set if a range reads through the new ones only where they have few entries for the query.
	IfFew bool
}

// Advise proposes indexes for the filter and an order, which may be empty, and keeps them if the planner would use them.
func (f *Filter) Advise(rules entity.Rules, existing []*clusterpb.Index, order string) Advice {
	now := f.choose(rules, existing, order)
	advice := Advice{Has: now.indexes}
	proposed := f.propose(rules, order)
	proposed = slices.DeleteFunc(proposed, func(name string) bool {
		return slices.ContainsFunc(existing, func(x *clusterpb.Index) bool { return rules.SameName(x.Property, name) })
	})
	if then := f.choose(rules, slices.Concat(existing, indexesNamed(proposed)), order); then.narrowed > now.narrowed {
		advice.Wants = slices.DeleteFunc(then.indexes, func(name string) bool { return !slices.Contains(proposed, name) })
		advice.IfFew = !then.streams
	}
	return advice
}

func indexesNamed(names []string) (indexes []*clusterpb.Index) {
	for _, name := range names {
		indexes = append(indexes, &clusterpb.Index{Property: name})
	}
	return indexes
}

// choice is the planner's first.
type choice struct {
	indexes []string
	// narrowed is the fewest properties by which any of its reads is bounded.
	narrowed int
	streams  bool
}

func (f *Filter) choose(rules entity.Rules, indexes []*clusterpb.Index, order string) (c choice) {
	p := f.Planner(rules, indexes)
	if order != "" {
		if w := p.Walk(order); w != nil {
			return choice{[]string{w.Index.Property}, len(w.Narrowed), true}
		}
		return c
	}
	covers := p.Covers()
	if len(covers) == 0 {
		return c
	}
	for _, probe := range covers[0] {
		if !slices.Contains(c.indexes, probe.Index.Property) {
			c.indexes = append(c.indexes, probe.Index.Property)
		}
	}
	c.narrowed, c.streams = covers[0].leastNarrowed(), covers[0].Streams()
	return c
}

// propose returns indexes that may help. An "or" whose operands test different properties needs one for each.
func (f *Filter) propose(rules entity.Rules, order string) []string {
	// A planner notes conditions only on the properties that some index has.
	p := (&Filter{root: constant(true)}).Planner(rules, indexesNamed(f.Properties()))
	whole := p.analyze(f.root).conditions
	switch name := indexFor(rules, whole, order); {
	case order != "":
		// The order alone is for a filter with too many values to walk side by side.
		return slices.DeleteFunc([]string{name, indexFor(rules, nil, order)}, func(name string) bool { return name == "" })
	case whole.pins(rules, entity.PartitionKey) && whole.pins(rules, entity.RowKey):
		return nil
	case name != "":
		return []string{name}
	default:
		return p.proposeForOperands(f.root)
	}
}

func (p *Planner) proposeForOperands(n node) (names []string) {
	j, isJunction := n.(*junction)
	if !isJunction {
		return nil
	}
	for _, operand := range j.operands {
		if !j.decisive {
			if names = p.proposeForOperands(operand); names != nil {
				return names
			}
			continue
		}
		name := indexFor(p.rules, p.analyze(operand).conditions, "")
		if p.find(names, name) < 0 {
			names = append(names, name)
		}
		if name == "" || len(names) > maxAdvised {
			return nil
		}
	}
	return names
}

func (cs conditions) pins(rules entity.Rules, property string) bool {
	c := cs.on(rules, property)
	return c != nil && c.exact
}

// indexFor names the index that has the equalities first, and then the order or a range. It returns "" if there can be none.
func indexFor(rules entity.Rules, known conditions, order string) string {
	inPartition := known.pins(rules, entity.PartitionKey)
	var properties []string
	last := order
	for _, c := range known {
		switch {
		// Equal entries are in the order of their keys, which serves these.
		case c.property == entity.PartitionKey, c.property == entity.RowKey && inPartition, rules.SameName(c.property, order):
		case c.exact:
			properties = append(properties, c.property)
		case last == "":
			last = c.property
		}
	}
	if last != "" {
		if inPartition {
			properties = slices.Insert(properties, 0, entity.PartitionKey)
		}
		properties = append(properties[:min(len(properties), entity.MaxIndexProperties-1)], last)
	}
	name, err := entity.ParseIndexName(strings.Join(properties[:min(len(properties), entity.MaxIndexProperties)], clusterpb.IndexSeparator))
	if err != nil {
		return ""
	}
	name, _ = rules.CheckIndex(name) // It is empty for one that would be refused.
	return name
}
