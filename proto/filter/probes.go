package filter

import (
	"cmp"
	"slices"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
)

const (
	// maxCovers bounds the work of choosing between indexes.
	maxCovers = 8
	// Lists of values for several properties multiply. A cover leaves out the property that would take it past this.
	maxProbes = 256
	// Each level of a filter may copy the probes of those below. Past this many bytes of them, an "or" has only its conditions.
	unionBudget, probeOverhead = 4 << 20, 128
	// Weighing an index for an operand counts as this many of those bytes.
	fitOverhead = 64
	// MaxMerged is the most runs of an index's entries that are read side by side.
	MaxMerged = 32
)

// Probe is a span of an index's entries.
type Probe struct {
	Index *clusterpb.Index
	// Narrowed is those of the index's first properties that bound the span.
	Narrowed []string
	Values   keys.Span
	// Exact means that Values.Start has a value for each of the index's properties, so the entries are in key order.
	Exact bool
}

// Cover is probes that together find every entity that matches a filter, and perhaps more.
type Cover []Probe

// Streams reports whether the cover can be read in key order, with no sort.
func (c Cover) Streams() bool {
	return len(c) <= MaxMerged && !slices.ContainsFunc(c, func(p Probe) bool { return !p.Exact })
}

func (c Cover) leastNarrowed() int {
	return len(slices.MinFunc(c, func(a, b Probe) int { return len(a.Narrowed) - len(b.Narrowed) }).Narrowed)
}

// Planner knows what a table's indexes can do for a filter.
type Planner struct {
	rules   entity.Rules
	indexes []index
	filter  analysis
	// spent counts towards unionBudget.
	spent int
}

type index struct {
	*clusterpb.Index
	properties []string
}

// analysis is what holds for every match of a part of a filter.
type analysis struct {
	conditions conditions
	// unions are covers of an "or" that its conditions don't give, since its operands differ in what they test.
	unions []Cover
}

// Planner returns one that chooses among the given indexes.
func (f *Filter) Planner(rules entity.Rules, indexes []*clusterpb.Index) *Planner {
	p := &Planner{rules: rules, indexes: make([]index, len(indexes))}
	for i, stored := range indexes {
		p.indexes[i] = index{stored, stored.Properties()}
	}
	p.filter = p.analyze(f.root)
	return p
}

// Covers returns the ways to find the filter's matches through indexes, the most promising first.
func (p *Planner) Covers() []Cover { return p.coversOf(p.filter) }

func (p *Planner) analyze(n node) (a analysis) {
	j, isJunction := n.(*junction)
	if !isJunction {
		if c, ok := conditionOf(n); ok && slices.ContainsFunc(p.indexes, func(x index) bool { return p.find(x.properties, c.property) >= 0 }) {
			a.conditions = conditions{c}
		}
		return a
	}
	operands, each := make([]analysis, len(j.operands)), make([]conditions, len(j.operands))
	for i, operand := range j.operands {
		operands[i] = p.analyze(operand)
		each[i] = operands[i].conditions
		if len(a.unions) < maxCovers {
			a.unions = append(a.unions, operands[i].unions...)
		}
	}
	if a.conditions = combine(p.rules, each, j.decisive); j.decisive {
		a.unions = p.unionsOf(operands)
	}
	return a
}

// unionsOf joins the best cover of each operand of an "or". If that doesn't stream, it also joins any that do.
func (p *Planner) unionsOf(operands []analysis) []Cover {
	var best, streaming Cover
	allStream := true
	for _, operand := range operands {
		if p.spent > unionBudget {
			return nil
		}
		covers := p.coversOf(operand)
		if len(covers) == 0 {
			return nil
		}
		for _, probe := range slices.Concat(covers...) {
			p.spent += probeOverhead + len(probe.Values.Start) + len(probe.Values.End)
		}
		best = append(best, covers[0]...)
		i := slices.IndexFunc(covers, Cover.Streams)
		if allStream = allStream && i >= 0 && len(streaming)+len(covers[i]) <= MaxMerged; allStream {
			streaming = append(streaming, covers[i]...)
		}
	}
	unions := []Cover{best}
	if allStream && !best.Streams() {
		unions = append(unions, streaming)
	}
	// A union on one property is no more than the condition on it.
	return slices.DeleteFunc(unions, func(union Cover) bool { return p.testsOnly(union[0].Narrowed[:1], union) })
}

// fit is how far some conditions narrow an index: by equalities on its first properties, and then perhaps by a range.
type fit struct {
	index
	narrowed []string
	probes   int
	exact    bool
}

func (f fit) streams() bool { return f.exact && f.probes <= MaxMerged }

func (p *Planner) fitOf(x index, known conditions) fit {
	f := fit{index: x, probes: 1}
	for i, property := range x.properties {
		c := known.on(p.rules, property)
		if c == nil || i > 0 && f.probes*len(c.values) > maxProbes {
			break
		}
		if f.narrowed, f.probes = x.properties[:i+1], f.probes*len(c.values); !c.exact {
			break
		}
		f.exact = i == len(x.properties)-1
	}
	return f
}

func (p *Planner) coversOf(a analysis) (covers []Cover) {
	var fits, kept []fit
	for _, c := range a.conditions {
		for _, x := range p.indexes {
			if !p.rules.SameName(x.properties[0], c.property) {
				continue
			}
			p.spent += fitOverhead + len(a.conditions)
			// The table's own order serves a condition on PartitionKey alone.
			if f := p.fitOf(x, a.conditions); len(f.narrowed) > 1 || c.property != entity.PartitionKey {
				fits = append(fits, f)
			}
		}
	}
	slices.SortStableFunc(fits, func(a, b fit) int {
		return cmp.Or(len(b.narrowed)-len(a.narrowed), compareBools(b.streams(), a.streams()))
	})
	for _, f := range fits {
		noWorse := func(other fit) bool {
			return p.includes(other.narrowed, f.narrowed) && (other.streams() || !f.streams())
		}
		if len(kept) < maxCovers && !slices.ContainsFunc(kept, noWorse) {
			kept, covers = append(kept, f), append(covers, p.coverOf(f, a.conditions))
		}
	}
	covers = append(covers, a.unions...)
	slices.SortStableFunc(covers, func(a, b Cover) int {
		return cmp.Or(b.leastNarrowed()-a.leastNarrowed(), compareBools(b.Streams(), a.Streams()), len(a)-len(b))
	})
	return covers[:min(len(covers), maxCovers)]
}

func (p *Planner) coverOf(f fit, known conditions) (cover Cover) {
	if f.probes == 0 {
		return Cover{{Index: f.Index, Narrowed: f.narrowed}}
	}
	last := len(f.narrowed) - 1
	for _, prefix := range p.prefixes(f.narrowed[:last], known) {
		for _, values := range known.on(p.rules, f.narrowed[last]).values {
			cover = append(cover, Probe{f.Index, f.narrowed, values.Under(prefix), f.exact})
		}
	}
	return cover
}

// prefixes returns each combination of the values of some properties, whose conditions must be exact.
func (p *Planner) prefixes(properties []string, known conditions) [][]byte {
	prefixes := [][]byte{nil}
	for _, property := range properties {
		var longer [][]byte
		for _, prefix := range prefixes {
			for _, value := range known.on(p.rules, property).values {
				longer = append(longer, slices.Concat(prefix, value.Start))
			}
		}
		prefixes = longer
	}
	return prefixes
}

func (p *Planner) find(properties []string, property string) int {
	return slices.IndexFunc(properties, func(other string) bool { return p.rules.SameName(other, property) })
}

func (p *Planner) includes(properties, subset []string) bool {
	return !slices.ContainsFunc(subset, func(property string) bool { return p.find(properties, property) < 0 })
}

func (p *Planner) testsOnly(properties []string, cover Cover) bool {
	return !slices.ContainsFunc(cover, func(probe Probe) bool { return !p.includes(properties, probe.Narrowed) })
}
