package filter

import (
	"bytes"
	"slices"

	"trestle/proto/entity"
	"trestle/proto/keys"
	"trestle/proto/keytext"
)

// Bounds returns the positions that can match: a superset, as tight as the key conditions allow.
func (f *Filter) Bounds() keys.Spans { return f.root.region(true).positions() }

// A region is a set of (PartitionKey, RowKey) pairs. It cuts the PartitionKey axis into strips,
// in order, and each strip has one set of RowKeys. Both axes hold encoded text.
//
// Only the filter's own constants cut strips, so no mix of "and" and "or" makes their number
// more than linear. Strips times RowKey spans could be quadratic, which spanBudget prevents.
type region []strip

// A strip starts where the one before it ends. The last ends with the axis.
type strip struct {
	end  []byte
	rows keys.Spans
}

// spanBudget is about how many RowKey spans a region keeps before it trades precision for size.
const spanBudget = 8192

var (
	axis    = keys.AllPositions()
	allRows = keys.Spans{axis}
)

func uniform(holds bool) region {
	if holds {
		return region{{axis.End, allRows}}
	}
	return region{{end: axis.End}}
}

func (c constant) region(outcome bool) region { return uniform(bool(c) == outcome) }

func (n negation) region(outcome bool) region { return n.operand.region(!outcome) }

func (j *junction) region(outcome bool) region {
	if outcome == j.decisive {
		return fold(j.operands, outcome, unite)
	}
	return fold(j.operands, outcome, intersect)
}

// fold works by halves, so that a long list doesn't copy its result once for each operand.
func fold(operands []node, outcome bool, merge func(a, b keys.Spans) keys.Spans) region {
	if len(operands) == 1 {
		return operands[0].region(outcome)
	}
	half := len(operands) / 2
	return overlay(fold(operands[:half], outcome, merge), fold(operands[half:], outcome, merge), merge)
}

func (c *comparison) region(outcome bool) region {
	if !isKey(c.name) {
		return uniform(true)
	}
	if c.literal.Type() != entity.TypeString {
		return uniform(!outcome)
	}
	key := keytext.Partition(c.literal.Text())
	return keyRegion(c.name, keys.Span{Start: key, End: keys.After(key)}, c.operator, outcome)
}

func isKey(name string) bool { return name == entity.PartitionKey || name == entity.RowKey }

// keyRegion is where an operator has an outcome, given the values of one key that count as equal.
func keyRegion(name string, same keys.Span, op operator, outcome bool) region {
	cuts := [...][]byte{axis.Start, same.Start, same.End, axis.End}
	var strips region
	var rows []keys.Span
	for i, order := range [...]int{-1, 0, 1} {
		if bytes.Equal(cuts[i], cuts[i+1]) {
			continue
		}
		next := strip{end: cuts[i+1]}
		if op.holds(order) == outcome {
			next.rows = allRows
			rows = append(rows, keys.Span{Start: cuts[i], End: cuts[i+1]})
		}
		strips = strips.extended(next)
	}
	if name == entity.RowKey {
		return region{{axis.End, keys.Union(rows...)}}
	}
	return strips
}

// extended appends a strip, or widens the last if it has the same rows.
func (r region) extended(next strip) region {
	if last := len(r) - 1; last >= 0 && slices.EqualFunc(r[last].rows, next.rows, sameSpan) {
		r[last].end = next.end
		return r
	}
	return append(r, next)
}

func sameSpan(a, b keys.Span) bool { return bytes.Equal(a.Start, b.Start) && bytes.Equal(a.End, b.End) }

// overlay cuts the axis wherever either region does, and merges their rows in each strip.
func overlay(a, b region, merge func(a, b keys.Spans) keys.Spans) region {
	limit := max(1, spanBudget/(len(a)+len(b)))
	merged := make(region, 0, len(a)+len(b))
	for len(a) > 0 {
		next := strip{rows: merge(coarsened(a[0].rows, limit), coarsened(b[0].rows, limit))}
		order := bytes.Compare(a[0].end, b[0].end)
		if order <= 0 {
			next.end, a = a[0].end, a[1:]
		}
		if order >= 0 {
			next.end, b = b[0].end, b[1:]
		}
		merged = merged.extended(next)
	}
	return merged
}

func coarsened(rows keys.Spans, limit int) keys.Spans {
	if len(rows) > limit {
		return keys.Spans{rows.Hull()}
	}
	return rows
}

func unite(a, b keys.Spans) keys.Spans {
	switch {
	case len(b) == 0 || a.All():
		return a
	case len(a) == 0 || b.All():
		return b
	}
	return keys.Union(slices.Concat(a, b)...)
}

func intersect(a, b keys.Spans) keys.Spans {
	switch {
	case a.All():
		return b
	case b.All():
		return a
	}
	var both keys.Spans
	for len(a) > 0 && len(b) > 0 {
		if shared := a[0].Intersect(b[0]); !shared.Empty() {
			both = append(both, shared)
		}
		if bytes.Compare(a[0].End, b[0].End) < 0 {
			a = a[1:]
		} else {
			b = b[1:]
		}
	}
	return both
}

// copyBudget is about how many bytes of keys positions makes. Each span is a copy of a PartitionKey and of a RowKey,
// so a long literal on one axis and many on the other would take the square of the filter's length.
const copyBudget = 1 << 20

// positions flattens the region. RowKeys can narrow only a strip that is a single partition.
func (r region) positions() keys.Spans {
	var spans []keys.Span
	start, budget := axis.Start, copyBudget
	for i, s := range r {
		switch {
		case len(s.rows) == 0:
		case s.rows.All() || !keytext.IsPartition(start) || !bytes.Equal(s.end, keys.After(start)):
			spans = append(spans, keys.Span{Start: start, End: s.end})
		default:
			// A gap comes between any two partitions, so at most half of the strips are single partitions.
			for _, rows := range within(s.rows, len(start), budget/((len(r)-i+1)/2)) {
				span := keys.Span{Start: slices.Concat(start, rows.Start), End: s.end}
				if !bytes.Equal(rows.End, axis.End) {
					span.End = slices.Concat(start, rows.End)
				}
				spans, budget = append(spans, span), budget-len(span.Start)-len(span.End)
			}
		}
		start = s.end
	}
	return keys.Union(spans...)
}

// within joins neighbouring spans until they fit a budget of bytes, counting a prefix before each end.
func within(rows keys.Spans, prefix, budget int) keys.Spans {
	total, longest := 0, 0
	for _, span := range rows {
		size := 2*prefix + len(span.Start) + len(span.End)
		total, longest = total+size, max(longest, size)
	}
	if total <= budget {
		return rows
	}
	// A joined span may have the long end of each of two.
	count := budget / (2 * longest)
	if count <= 0 {
		return allRows
	}
	var joined keys.Spans
	for run := range slices.Chunk(rows, (len(rows)+count-1)/count) {
		joined = append(joined, run.Hull())
	}
	return joined
}
