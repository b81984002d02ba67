// Package aggregate works out sums, averages, minimums and maximums. Each range makes Groups of its own rows,
// and a router adds those up. But for the last digit of a Double, the result is the same however the rows were divided.
package aggregate

import (
	"maps"
	"slices"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
)

// Function is what a column makes of a property's values.
type Function uint32

// The functions.
const (
	Sum Function = iota + 1
	Average
	Minimum
	Maximum
)

// Limits on an aggregation.
const (
	MaxColumns = 16
	MaxGroups  = 10_000
	// MaxBytes bounds the groups, so that they fit a request as its token. Each counts as its values and the sizes below.
	MaxBytes = 5 << 19

	groupBytes, cellBytes = 16, 48
)

// Check reports what is wrong with an aggregation.
func Check(a *clusterpb.Aggregation) error {
	if len(a.Columns) > MaxColumns {
		return errcode.New(errcode.InvalidInput, "The request has %d aggregates; the limit is %d.", len(a.Columns), MaxColumns)
	}
	for _, column := range a.Columns {
		if f := Function(column.Function); f < Sum || f > Maximum {
			return errcode.New(errcode.InvalidInput, "The aggregate of %.80q has no known function.", column.Property)
		}
		if err := entity.CheckName(column.Property); err != nil {
			return err
		}
	}
	if a.GroupBy == "" {
		return nil
	}
	return entity.CheckName(a.GroupBy)
}

// Groups is an aggregation of the entities so far.
type Groups struct {
	columns []column
	groupBy string
	// bySortKey has the entities that lack the property under "".
	bySortKey map[string]*group
	bytes     int
	tooMany   bool

	// last is the group of the last entity, which is often that of the next.
	last    *group
	sortKey []byte
}

type column struct {
	function Function
	property string
}

type group struct {
	key   entity.Value
	count uint64
	cells []cell
}

type cell struct {
	sum     sum
	extreme entity.Value
}

// New returns the Groups of no entities.
func New(a *clusterpb.Aggregation, rules entity.Rules) *Groups {
	g := &Groups{groupBy: rules.Canonical(a.GroupBy), bySortKey: make(map[string]*group)}
	for _, c := range a.Columns {
		g.columns = append(g.columns, column{Function(c.Function), rules.Canonical(c.Property)})
	}
	if g.groupBy == "" {
		g.groupOf(entity.Value{})
	}
	return g
}

// Add adds an entity, and keeps no hold on it. It reports false once there are too many groups.
func (g *Groups) Add(row *entity.Row) bool {
	var key entity.Value
	if g.groupBy != "" {
		key, _ = row.Lookup(g.groupBy)
	}
	into := g.groupOf(key)
	into.count++
	for i, c := range g.columns {
		switch value, found := row.Lookup(c.property); {
		case !found:
		case c.function >= Minimum:
			g.offer(&into.cells[i], c.function, value)
		case value.Type().IsNumber():
			into.cells[i].sum.add(value)
		}
	}
	return g.fits()
}

func (g *Groups) fits() bool {
	g.tooMany = g.tooMany || len(g.bySortKey) > MaxGroups || g.bytes > MaxBytes
	return !g.tooMany
}

// groupOf puts values together as an index does, so 1 and 1.0 are one group.
func (g *Groups) groupOf(key entity.Value) *group {
	if g.last != nil && g.last.key == key {
		return g.last
	}
	if g.sortKey = g.sortKey[:0]; key.Type() != 0 {
		g.sortKey = key.AppendWholeSortKey(g.sortKey)
	}
	switch g.last = g.bySortKey[string(g.sortKey)]; {
	case g.last == nil:
		g.last = &group{key: key.Clone(), cells: make([]cell, len(g.columns))}
		g.bySortKey[string(g.sortKey)] = g.last
		g.bytes += groupBytes + len(key.Text()) + cellBytes*len(g.columns)
	case compareSpellings(key, g.last.key) < 0:
		g.last.key = key.Clone()
	}
	return g.last
}

func (g *Groups) offer(c *cell, function Function, value entity.Value) {
	if c.extreme.Type() != 0 {
		order := compare(value, c.extreme)
		if function == Maximum {
			order = -order
		}
		if order > 0 || order == 0 && compareSpellings(value, c.extreme) >= 0 {
			return
		}
	}
	g.bytes += len(value.Text()) - len(c.extreme.Text())
	c.extreme = value.Clone()
}

// Group is a result. A value is the zero Value if there is none.
type Group struct {
	Key     entity.Value
	Count   uint64
	Results []entity.Value
}

// Err is not nil once there are too many groups.
func (g *Groups) Err() error {
	if g.fits() {
		return nil
	}
	return errcode.New(errcode.InvalidInput,
		"The result would have over %d groups, or take over 2.5 MiB. Narrow the filter, or ask for fewer aggregates.", MaxGroups)
}

// Results returns the groups in the order of their keys, and last the one that has none.
func (g *Groups) Results() ([]Group, error) {
	if err := g.Err(); err != nil {
		return nil, err
	}
	sortKeys := slices.Sorted(maps.Keys(g.bySortKey))
	if len(sortKeys) > 0 && sortKeys[0] == "" {
		sortKeys = append(sortKeys[1:], "")
	}
	results := make([]Group, len(sortKeys))
	for i, sortKey := range sortKeys {
		from := g.bySortKey[sortKey]
		results[i] = Group{from.key, from.count, make([]entity.Value, len(g.columns))}
		for j, c := range g.columns {
			var fits bool
			if results[i].Results[j], fits = from.cells[j].result(c.function); !fits {
				return nil, errcode.New(errcode.NumberOverflow, "The sum of %q has over %d digits.", c.property, entity.MaxDecimalDigits)
			}
		}
	}
	return results, nil
}

func (c *cell) result(function Function) (result entity.Value, fits bool) {
	switch {
	case function >= Minimum || c.sum.numbers == 0:
		return c.extreme, true
	case function == Sum:
		return c.sum.total()
	default:
		return c.sum.average()
	}
}
