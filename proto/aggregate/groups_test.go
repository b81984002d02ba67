package aggregate

import (
	"bytes"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/keys"
	"trestle/test/must"
)

var allOfV = &clusterpb.Aggregation{GroupBy: "G", Columns: []*clusterpb.Aggregation_Column{
	{Function: uint32(Sum), Property: "V"}, {Function: uint32(Average), Property: "V"},
	{Function: uint32(Minimum), Property: "V"}, {Function: uint32(Maximum), Property: "V"},
}}

func decimal(text string) entity.Value {
	value, ok := entity.ParseDecimal(text)
	if !ok {
		panic(text)
	}
	return value
}

// add spoils the row afterwards, as an iterator does.
func add(g *Groups, key, value entity.Value) bool {
	properties := slices.DeleteFunc([]entity.Property{{Name: "G", Value: key}, {Name: "V", Value: value}}, func(p entity.Property) bool { return p.Value.Type() == 0 })
	row := entity.Row{Position: keys.Position("p", "r"), Value: entity.AppendValue(nil, 1, entity.EncodeProperties(properties))}
	defer clear(row.Value)
	return g.Add(&row)
}

func spell(values ...entity.Value) (text string) {
	for _, v := range values {
		if v.Type() == 0 {
			text += " none"
		} else {
			text += fmt.Sprintf(" %s:%s", v.Type().Name(), v.AppendTo(nil))
		}
	}
	return text[1:]
}

func TestTheTypeOfEachResult(t *testing.T) {
	const nines = "99999999999999999999999999999999999999"
	for want, values := range map[string][]entity.Value{
		"Int64:3 Decimal:1.5 Int32:1 String:x":                                                      {entity.Int32(1), entity.Int64(2), entity.String("x"), {}},
		"Int64:1 Decimal:0.333333333333333333 Int32:0 Int32:1":                                      {entity.Int64(0), entity.Int32(0), entity.Int32(1)},
		"Decimal:3.00 Decimal:1.50 Int32:1 Decimal:2.00":                                            {decimal("2.00"), entity.Int32(1)},
		"Double:2 Double:0.5 Double:-1e+100 Double:1e+100":                                          {entity.Double(1), entity.Double(1e100), entity.Double(1), entity.Double(-1e100)},
		"Double:Infinity Double:Infinity Int32:1 Double:Infinity":                                   {entity.Double(math.Inf(1)), entity.Int32(1)},
		"Double:NaN Double:NaN Double:1 Double:NaN":                                                 {entity.Double(math.NaN()), entity.Double(1)},
		"none none Boolean:true String:\uffee":                                                      {entity.String("😀"), entity.String("\uffee"), entity.Boolean(true)},
		"none none none none":                                                                       {{}},
		"Decimal:9223372036854775808 Decimal:4611686018427387904 Int32:1 Int64:9223372036854775807": {entity.Int64(math.MaxInt64), entity.Int32(1)},
		"Decimal:" + nines + " Decimal:5" + strings.Repeat("0", 37) + " Int32:0 Decimal:" + nines:   {decimal(nines), entity.Int32(0)},
	} {
		g := New(allOfV, entity.Rules{})
		for _, value := range values {
			add(g, entity.Value{}, value)
		}
		must.Equal(t, spell(must.Get(g.Results())[0].Results...), want)
	}
	g := New(allOfV, entity.Rules{})
	add(g, entity.Value{}, decimal(nines))
	add(g, entity.Value{}, decimal("0.1"))
	if _, err := g.Results(); !errcode.Is(err, errcode.NumberOverflow) {
		t.Errorf("a sum of 39 digits gives %v", err)
	}
}

func TestResultsAreExactHoweverTheRowsAreDivided(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	groupKeys := []entity.Value{entity.Int32(1), entity.Double(1), decimal("1.0"), entity.String("1"), entity.String(""), {}}
	groupOfKey := []int{0, 0, 0, 2, 1, 3}
	for round := range 300 {
		whole, parts := New(allOfV, entity.Rules{}), []*Groups{New(allOfV, entity.Rules{}), New(allOfV, entity.Rules{})}
		var sums [4]big.Rat
		var values [4][]entity.Value
		for i := range 40 {
			n := random.Int64() >> random.IntN(3) * 31 * int64(random.IntN(3)-1)
			value := []entity.Value{
				entity.Int64(n), entity.Int32(int32(n % 3)), decimal(fmt.Sprintf("%d.%0*d", n%3, 1+random.IntN(12), random.IntN(2))), decimal(fmt.Sprint(n, "00.5")),
			}[random.IntN(1+round%4)]
			key := (i + random.IntN(1+i/6)) % len(groupKeys)
			add(whole, groupKeys[key], value)
			add(parts[random.IntN(2)], groupKeys[key], value)
			exact, _ := new(big.Rat).SetString(string(value.AppendTo(nil)))
			at := groupOfKey[key]
			sums[at].Add(&sums[at], exact)
			values[at] = append(values[at], value)
		}
		merged := New(allOfV, entity.Rules{})
		must.OK(t, parts[1].Merge(parts[0].Proto()))
		must.OK(t, merged.Merge(parts[1].Proto()))
		results := must.Get(whole.Results())
		if again := must.Get(merged.Results()); fmt.Sprint(again) != fmt.Sprint(results) {
			t.Fatalf("round %d: merged parts give\n%v, and the whole\n%v", round, again, results)
		}
		for i, got := range results {
			sum, _ := new(big.Rat).SetString(string(got.Results[0].AppendTo(nil)))
			miss, _ := new(big.Rat).SetString(string(got.Results[1].AppendTo(nil)))
			miss.Sub(miss, new(big.Rat).Quo(&sums[i], big.NewRat(int64(len(values[i])), 1)))
			byKey := func(a, b entity.Value) int { return bytes.Compare(a.AppendSortKey(nil), b.AppendSortKey(nil)) }
			if int(got.Count) != len(values[i]) || sum.Cmp(&sums[i]) != 0 || miss.Abs(miss).Cmp(big.NewRat(1, 1e16)) > 0 ||
				byKey(got.Results[2], slices.MinFunc(values[i], byKey)) != 0 || byKey(got.Results[3], slices.MaxFunc(values[i], byKey)) != 0 {
				t.Fatalf("round %d: %s give %s", round, spell(values[i]...), spell(got.Results...))
			}
		}
		must.Equal(t, spell(results[0].Key, results[3].Key), "Int32:1 none")
	}
}

func TestTheLimitsOnGroups(t *testing.T) {
	long := func(i int) entity.Value { return entity.String(fmt.Sprintf("%032000d", i)) }
	for name, c := range map[string]struct {
		fit        int
		key, value func(int) entity.Value
	}{
		"many":        {MaxGroups, func(i int) entity.Value { return entity.Int64(int64(i)) }, func(int) entity.Value { return entity.Int32(1) }},
		"long keys":   {81, long, func(int) entity.Value { return entity.Int32(1) }},
		"long values": {40, func(i int) entity.Value { return entity.Int64(int64(i)) }, long},
	} {
		g, one, merged := New(allOfV, entity.Rules{}), New(allOfV, entity.Rules{}), New(allOfV, entity.Rules{})
		for i := range c.fit {
			add(g, c.key(i), c.value(i))
		}
		add(one, c.key(c.fit), c.value(c.fit))
		if must.OK(t, merged.Merge(g.Proto())); merged.Err() != nil {
			t.Errorf("%s: %d groups don't fit", name, c.fit)
		}
		must.OK(t, merged.Merge(one.Proto()))
		fits := add(g, c.key(c.fit), c.value(c.fit))
		if must.OK(t, one.Merge(g.Proto())); fits || merged.Err() == nil || one.Err() == nil {
			t.Errorf("%s: one more group fits", name)
		}
	}
}

func TestForgedGroupsAreRefused(t *testing.T) {
	badDecimal := bytes.Replace(encodeValue(decimal("1")), []byte("1"), []byte("x"), 1)
	for name, c := range map[string]*clusterpb.Groups_Cell{
		"a value": {Extreme: []byte{0xff}}, "a Decimal": {Extreme: badDecimal}, "units": {Units: []byte{0xff}},
		"long units": {Units: append([]byte{2}, make([]byte, 100)...)}, "places": {Units: []byte{2, 1}, Places: 1 << 30},
	} {
		if New(allOfV, entity.Rules{}).Merge(&clusterpb.Groups{Groups: []*clusterpb.Groups_Group{{Cells: slices.Repeat([]*clusterpb.Groups_Cell{c}, 4)}}}) == nil {
			t.Errorf("%s is taken", name)
		}
	}
	if New(allOfV, entity.Rules{}).Merge(&clusterpb.Groups{Groups: []*clusterpb.Groups_Group{{}}}) == nil {
		t.Error("a group with no cells is taken")
	}
}
