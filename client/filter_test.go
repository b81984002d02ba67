package client_test

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"trestle/client"
	"trestle/test/must"
)

// generator makes entities and filters from so few values that comparisons often land on an edge.
type generator struct{ *rand.Rand }

func oneOf[T any](g generator, choices ...T) T { return choices[g.IntN(len(choices))] }

var awkwardNames = []string{"A", "_b", "Größe", "名前", "X", "datetime", "guid", "And", "eq1", "e\u0301"}

func (g generator) text() (text string) {
	for range g.IntN(3) {
		text += oneOf(g, "a", "'", "''", "' or true or A eq '", ")", " ", "%27", `"`, "&", "é", "\uD7FF", "\uE000", "\uFFFF", "\U00010000", "\U000103FF", "\U0010FFFF")
	}
	return text
}

func (g generator) value() any {
	switch g.IntN(9) {
	case 0:
		return oneOf(g, true, false)
	case 1:
		return oneOf[int32](g, math.MinInt32, -1, 0, 4, math.MaxInt32)
	case 2:
		return oneOf[int64](g, math.MinInt64, math.MinInt32-1, 4, math.MaxInt32+1, math.MaxInt64-1, math.MaxInt64)
	case 3:
		return oneOf(g, -math.MaxFloat64, -1e-7, math.SmallestNonzeroFloat64, 0.1, math.Nextafter(0.1, 1), 4, 1e21)
	case 4:
		day := time.Date(oneOf(g, 1601, 2024, 9999), 6, 1, 0, 0, 0, oneOf(g, 0, 100, 999_999_900), time.UTC)
		return day.In(time.FixedZone("", oneOf(g, 0, 3600, -12345)))
	case 5:
		return client.GUID{byte(g.IntN(2)), 15: oneOf[byte](g, 0, 0xff)}
	case 6:
		return append([]byte{}, oneOf(g, "", "\x00", "'", "\xff\x0a")...)
	default:
		return g.text() + oneOf(g, "", "", "\x00", "\n", `\`)
	}
}

// order is what the documentation promises of a comparison between a property and a value.
func order(property, value any) (result int, ordered bool) {
	if n, ok := value.(int64); ok && n == int64(int32(n)) {
		value = int32(n)
	}
	if n, ok := value.(int32); ok {
		switch property.(type) {
		case int64:
			value = int64(n)
		case float64:
			value = float64(n)
		}
	}
	if fmt.Sprintf("%T", property) != fmt.Sprintf("%T", value) {
		return 0, false
	}
	switch p := property.(type) {
	case string:
		return slices.Compare(utf16.Encode([]rune(p)), utf16.Encode([]rune(value.(string)))), true
	case int32:
		return cmp.Compare(p, value.(int32)), true
	case int64:
		return cmp.Compare(p, value.(int64)), true
	case float64:
		return cmp.Compare(p, value.(float64)), true
	case time.Time:
		return p.Compare(value.(time.Time)), true
	case []byte:
		return bytes.Compare(p, value.([]byte)), true
	default: // Booleans and GUIDs sort as they print.
		return cmp.Compare(fmt.Sprint(p), fmt.Sprint(value)), true
	}
}

type predicate func(client.Entity) bool

func lookUp(e client.Entity, name string) any {
	if key, ok := map[string]string{"PartitionKey": e.PartitionKey, "RowKey": e.RowKey}[name]; ok {
		return key
	}
	return e.Get(name)
}

func (g generator) comparison() (client.Filter, predicate) {
	name, value := oneOf(g, awkwardNames...), g.value()
	if g.IntN(4) == 0 {
		name, value = oneOf(g, "PartitionKey", "RowKey"), g.text()
	}
	if prefix, ok := value.(string); ok && g.IntN(2) == 0 {
		return client.HasPrefix(name, prefix), func(e client.Entity) bool {
			text, ok := lookUp(e, name).(string)
			return ok && strings.HasPrefix(text, prefix)
		}
	}
	type operator struct {
		build  func(string, any) client.Filter
		orders []int
	}
	op := oneOf(g, operator{client.Eq, []int{0}}, operator{client.Ne, []int{-1, 1}}, operator{client.Lt, []int{-1}},
		operator{client.Le, []int{-1, 0}}, operator{client.Gt, []int{1}}, operator{client.Ge, []int{0, 1}},
		operator{func(name string, value any) client.Filter { return client.In(name, value, value) }, []int{0}})
	return op.build(name, value), func(e client.Entity) bool {
		result, ordered := order(lookUp(e, name), value)
		return ordered && slices.Contains(op.orders, result)
	}
}

func (g generator) filter(depth int) (client.Filter, predicate) {
	if depth == 0 {
		return g.comparison()
	}
	filters, predicates := make([]client.Filter, oneOf(g, 0, 1, 2, 2, 2, 3)), []predicate{}
	for i := range filters {
		var p predicate
		filters[i], p = g.filter(g.IntN(depth))
		predicates = append(predicates, p)
	}
	anyIs := func(e client.Entity, outcome bool) bool {
		return slices.ContainsFunc(predicates, func(p predicate) bool { return p(e) == outcome })
	}
	switch g.IntN(3) {
	case 0:
		return client.And(filters...), func(e client.Entity) bool { return !anyIs(e, false) }
	case 1:
		return client.Or(filters...), func(e client.Entity) bool { return anyIs(e, true) }
	default:
		return client.Not(client.And(filters...)), func(e client.Entity) bool { return anyIs(e, false) }
	}
}

func (g generator) entity() client.Entity {
	e := entityWith(g.text(), g.text())
	for _, name := range awkwardNames {
		if g.IntN(8) > 0 {
			e.Set(name, g.value())
		}
	}
	return e
}

func TestAServerReadsEveryFilterAsItWasMeant(t *testing.T) {
	g, table := generator{rand.New(rand.NewPCG(1, 2))}, emptyTable(t)
	unique := map[string]client.Entity{}
	for range 200 {
		e := g.entity()
		unique[keyOf(e)] = e
	}
	for _, e := range unique {
		must.OK(t, must.ErrorOf(table.Insert(t.Context(), e)))
	}
	entities, telling := queryAll(t, table, client.Query{}), 0
	const filters = 1000
	for i := range filters {
		filter, matches := g.filter(i % 4)
		text, err := filter.Text()
		must.OK(t, err)
		var got, want []string
		for _, e := range queryAll(t, table, client.Query{Filter: text, Select: []string{"RowKey"}}) {
			got = append(got, keyOf(e))
		}
		for _, e := range entities {
			if matches(e) {
				want = append(want, keyOf(e))
			}
		}
		if !slices.Equal(got, want) {
			t.Fatalf("%+q matched\n%+q, want\n%+q", text, got, want)
		}
		if len(want) > 0 && len(want) < len(entities) {
			telling++
		}
	}
	if telling < filters/2 {
		t.Errorf("only %d of %d filters told entities apart", telling, filters)
	}
}

func TestTheBuilderTakesTheNamesThatAServerDoes(t *testing.T) {
	table := emptyTable(t)
	names := []string{"", strings.Repeat("a", 255), strings.Repeat("a", 256), strings.Repeat("𠀀", 128), "A eq 1 or B", "\xff"}
	for _, r := range "aé名Ⅷ_9٣‿\u0301\u0903\u200d -.'()*$²😀\x00" {
		names = append(names, string(r), "a"+string(r))
	}
	for _, name := range names {
		_, stored := table.InsertOrReplace(t.Context(), entityWith("p", "r", name, 1))
		_, built := client.Eq(name, 1).Text()
		_, found := table.Where(client.Eq(name, 1)).Select(name).First(t.Context())
		if (stored == nil) != (built == nil) || (stored == nil) != (found == nil) {
			t.Errorf("%+q: storing gave %v, building %v, and querying %v", name, stored, built, found)
		}
	}
}

func TestAFilterThatCannotBeWrittenIsRefused(t *testing.T) {
	for mention, filter := range map[string]client.Filter{
		"OData's own words":  client.Eq("true", true),
		"is nil":             client.Eq("A", (*int)(nil)),
		"no way to write +I": client.Lt("A", math.Inf(1)),
		"no way to write Na": client.Or(client.Eq("A", 1), client.Not(client.Eq("A", math.NaN()))),
		"not valid UTF-8":    client.HasPrefix("A", "\xff"),
		"the year 10000":     client.Lt("A", time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC)),
		"cannot be stored":   client.Eq("A", []int{1}),
		"cannot hold":        client.Eq("A", uint64(math.MaxUint64)),
		"never has type int": client.Eq("RowKey", 7),
		"never has type str": client.Gt("Timestamp", "2024-05-17"),
	} {
		expectFailure(t, must.ErrorOf(filter.Text()), client.ErrInvalid, mention)
	}
}

func TestAFilterBuiltInALoopStaysFlat(t *testing.T) {
	table, filter := emptyTable(t), client.Or()
	fill(t, table, entityWith("p", "r", "A", 1999))
	for i := range 2000 {
		filter = client.Or(filter, client.Eq("A", i))
	}
	must.OK(t, must.ErrorOf(table.Where(filter).First(t.Context())))
}
