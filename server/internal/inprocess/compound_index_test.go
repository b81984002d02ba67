package inprocess

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/big"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"trestle/partition"
	"trestle/proto/aggregate"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/filter"
	"trestle/proto/keys"
	"trestle/router"
	"trestle/test/must"
)

// compoundTrial is an indexTrial with few values, so that equalities on several properties find something.
type compoundTrial struct {
	*indexTrial
	indexes []string
	// found is how many queries have had any result.
	found int
}

func fewSamples(random *rand.Rand) []sample {
	all, long := samples(), strings.Repeat("x", entity.MaxSortedBytes)
	decimal, _ := entity.ParseDecimal("-0.10")
	few := []sample{
		{entity.Int32(2), "2"}, {entity.Int64(math.MaxInt64), fmt.Sprint(math.MaxInt64, "L")}, {decimal, "-0.1m"},
		{entity.String(long + "a"), "'" + long + "a'"}, {entity.String(long + "b"), "'" + long + "b'"},
	}
	for _, i := range random.Perm(len(all))[:2] {
		few = append(few, all[i])
	}
	return append(few, oneOf(random, sample{entity.Double(2), "2.0"}, sample{entity.Int64(2), "2L"}))
}

func (x *compoundTrial) literal(property string) string {
	switch property {
	case entity.PartitionKey:
		return "'" + x.partitionKey() + "'"
	case entity.RowKey:
		return fmt.Sprintf("'%d'", x.random.IntN(25))
	default:
		return cmp.Or(oneOf(x.random, x.samples...).literal, "2")
	}
}

func (x *compoundTrial) term(property string, operators ...string) string {
	spelling := property
	if x.rules.IgnoreCase {
		spelling = oneOf(x.random, property, strings.ToLower(property))
	}
	return spelling + " " + oneOf(x.random, operators...) + " " + x.literal(property)
}

// branch has equalities on the first properties of an index, and perhaps bounds on the next and conditions of any kind.
func (x *compoundTrial) branch(fixed []string, next string) string {
	terms := []string{"true"}
	for _, property := range fixed {
		values := make([]string, oneOf(x.random, 1, 1, 1, 2, 6))
		for i := range values {
			values[i] = x.term(property, "eq")
		}
		terms = append(terms, "("+strings.Join(values, " or ")+")")
	}
	for range oneOf(x.random, 0, 0, 0, 1, 1, 2) {
		terms = append(terms, x.term(next, "eq", "ne", "lt", "le", "gt", "ge"))
	}
	if x.random.IntN(4) == 0 {
		terms = append(terms, x.filter(1))
	}
	x.random.Shuffle(len(terms), func(i, j int) { terms[i], terms[j] = terms[j], terms[i] })
	return strings.Join(terms, " and ")
}

func (x *compoundTrial) query() router.Query {
	shape := func() (fixed []string, next string) {
		properties := strings.Split(oneOf(x.random, x.indexes...), ",")
		at := x.random.IntN(len(properties))
		return properties[:at], properties[at]
	}
	fixed, next := shape()
	q := router.Query{Filter: x.branch(fixed, next), PageSize: oneOf(x.random, 0, 20, 7)}
	switch x.random.IntN(6) {
	case 0:
		q.Filter += " or " + x.branch(fixed, next)
	case 1:
		q.Filter += " or " + x.branch(shape())
		return q
	}
	if next != entity.PartitionKey {
		q.OrderBy = oneOf(x.random, "", next, next+" desc")
	}
	return q
}

// expire replaces an entity with one that is already past its time.
func (x *compoundTrial) expire() {
	e := x.model[oneOf(x.random, slices.Sorted(maps.Keys(x.model))...)]
	delete(x.model, string(keys.Position(e.PartitionKey, e.RowKey)))
	e.Properties = append(slices.Clone(e.Properties), entity.Property{Name: "Until", Value: entity.DateTime(1)})
	must.Get(x.router.Write(x.t.Context(), account, trialTable, []entity.Op{{Kind: entity.InsertOrReplace, Entity: e}}))
}

// numberText is exact, but for a Double, whose last digits depend on the order in which it was added up.
func numberText(values []entity.Value, divisor int) string {
	exact, rough, isRough := new(big.Rat), 0.0, false
	for _, v := range values {
		switch {
		case v.Type().IsFloat():
			rough, isRough = rough+v.Float(), true
		case v.Type().IsWhole():
			exact.Add(exact, big.NewRat(v.Int(), 1))
		default:
			decimal, _ := new(big.Rat).SetString(v.Text())
			exact.Add(exact, decimal)
		}
	}
	if whole, _ := exact.Float64(); isRough {
		return fmt.Sprintf("about %.6g", (rough+whole)/float64(divisor))
	}
	return exact.Quo(exact, big.NewRat(int64(divisor), 1)).FloatString(4)
}

// valueText is the same for values that are equal, such as 2 and 2.0.
func valueText(v entity.Value) string {
	if v.Type() == 0 {
		return "none"
	}
	return fmt.Sprintf("%x", v.AppendWholeSortKey(nil))
}

// expectedGroups gives each group as its key, its count, and the sum, average, minimum and maximum of a property.
func (x *compoundTrial) expectedGroups(text, groupBy, property string) (groups [][]string) {
	match := must.Get(filter.ParseFor(text, x.rules))
	members := make(map[string][]entity.Entity)
	if groupBy == "" {
		members["none"] = nil
	}
	for _, e := range x.model {
		if key, _ := e.Lookup(groupBy); match.Match(&e) {
			members[valueText(key)] = append(members[valueText(key)], e)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(members)) {
		var values, numbers []entity.Value
		for _, e := range members[key] {
			if v, has := e.Lookup(property); has {
				if values = append(values, v); v.Type().IsNumber() {
					numbers = append(numbers, v)
				}
			}
		}
		group := []string{key, fmt.Sprint(len(members[key])), "none", "none", "none", "none"}
		if len(numbers) > 0 {
			group[2], group[3] = numberText(numbers, 1), numberText(numbers, len(numbers))
		}
		if len(values) > 0 {
			group[4], group[5] = valueText(slices.MinFunc(values, compareValues)), valueText(slices.MaxFunc(values, compareValues))
		}
		groups = append(groups, group)
	}
	return groups
}

func (x *compoundTrial) aggregate(text string) {
	groupBy, property := oneOf(x.random, "", "A", "B", entity.PartitionKey), x.name()
	a := &clusterpb.Aggregation{GroupBy: groupBy}
	for function := aggregate.Sum; function <= aggregate.Maximum; function++ {
		a.Columns = append(a.Columns, &clusterpb.Aggregation_Column{Function: uint32(function), Property: property})
	}
	var tally router.Tally
	for more := true; more; more = tally.Next != "" {
		tally = must.Get(x.router.Aggregate(x.t.Context(), account, trialTable, router.Query{Filter: text}, a, tally.Next))
	}
	var got [][]string
	for _, g := range tally.Groups {
		group := []string{valueText(g.Key), fmt.Sprint(g.Count)}
		for i, result := range g.Results {
			if i < 2 && result.Type() != 0 {
				group = append(group, numberText([]entity.Value{result}, 1))
			} else {
				group = append(group, valueText(result))
			}
		}
		got = append(got, group)
	}
	if want := x.expectedGroups(text, groupBy, property); !slices.EqualFunc(got, want, slices.Equal) {
		x.t.Fatalf("%.600q: %s by %q, with the plans %q, is\n%.40q, want\n%.40q", text, property, groupBy, tally.Plans, got, want)
	}
}

func TestCompoundIndexesAndAggregatesGiveTheResultsOfAScan(t *testing.T) {
	t.Parallel()
	for seed, nodes := range []int{1, 3} {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(uint64(seed), 1))
			x := &compoundTrial{indexes: []string{"A,B", "PartitionKey,B,C"}, indexTrial: &indexTrial{
				cluster: newCluster(t, nodes, 6, partition.Config{}), random: random, samples: fewSamples(random),
				rules: entity.Rules{ExtendedTypes: true, IgnoreCase: seed%2 == 1}, model: map[string]entity.Entity{}, plans: map[string]bool{},
			}}
			add := func(indexes ...string) {
				x.createIndexes(trialTable, indexes...)
				x.indexes = append(x.indexes, indexes...)
			}
			must.OK(t, x.router.CreateTableWith(t.Context(), account, trialTable, x.rules, keys.DefaultSlots))
			must.OK(t, x.router.SetExpiry(t.Context(), account, trialTable, 0, "Until"))
			x.createIndexes(trialTable, x.indexes...)
			for range 60 {
				x.change()
			}
			add("B,C,A", "C,A,B,RowKey")
			const steps = 280
			var parent, child uint64
			for step := range steps {
				switch step {
				case steps / 4:
					parent, child = x.splitFullest()
				case steps * 3 / 4:
					add("A", "C")
				case steps / 2:
					x.merge(parent, child)
				}
				q := x.query()
				if x.check(q) > 0 {
					x.found++
				}
				if x.aggregate(q.Filter); step%4 == 0 {
					x.change()
					x.expire()
				}
			}
			for _, plan := range []string{
				"index on A,B", "index on A,B, in its order", "index on B,C,A", "index on B,C,A, in its order", "index on A,B, then sort",
				"index on C,A,B,RowKey, in its order", "index on PartitionKey,B,C, in its order",
			} {
				if !x.plans[plan] {
					t.Errorf("no query used the plan %q, only %v", plan, x.plans)
				}
			}
			if !slices.ContainsFunc(slices.Collect(maps.Keys(x.plans)), regexp.MustCompile(`\w,\w+ and `).MatchString) {
				t.Errorf("no query used a compound index with another, only %v", x.plans)
			}
			if x.found < steps/2 {
				t.Errorf("only %d of %d queries found anything", x.found, steps)
			}
			x.verify()
		})
	}
}

func TestTheLatestFewWithOneStatusReadFewRows(t *testing.T) {
	t.Parallel()
	const entities = 6000
	c := newCluster(t, 1, 1, partition.Config{})
	c.fillNumbered(entities, 2)
	must.OK(t, c.write(t.Context(), entity.Op{Kind: entity.Insert, Entity: entity.Entity{Properties: []entity.Property{{Name: "Even", Value: entity.String("perhaps")}}}}))
	want := func(filter, order, plan, first string, rows, entries int) {
		t.Helper()
		c.awaitIndexes(tableName)
		page := must.Get(c.router.Query(t.Context(), account, tableName, router.Query{Filter: filter, OrderBy: order, PageSize: 20}))
		if page.Entities[0].RowKey != first || page.Scanned > rows || page.IndexEntries > entries || !slices.Equal(page.Plans, []string{plan}) {
			t.Errorf("%q by %q began with %q, and took %+v", filter, order, page.Entities[0].RowKey, page.Stats)
		}
	}
	c.createIndexes(tableName, "Even,N", "PartitionKey,Text,N")
	// Equal values are sorted by their entries alone.
	want("", "Even", "index on Even,N, in its order", "000001", 20, entities/2+1)
	_, err := c.router.Query(t.Context(), account, tableName, router.Query{Filter: "Even ge false", OrderBy: "N"})
	must.Contain(t, fmt.Sprint(err), `a filter with "eq" on Even`)
	// Indexes on the parts must not distract the planner.
	for _, more := range [][]string{nil, {"Even", "N"}} {
		c.createIndexes(tableName, more...)
		want("Even", "N desc", "index on Even,N, in its order", "005998", 20, 21)
		want("Even eq false and N gt 3000", "N", "index on Even,N, in its order", "003001", 20, 21)
		want("Even eq false or Even eq true", "N desc", "index on Even,N, in its order", "005999", 20, 21)
		want("Even eq 'perhaps'", "N desc", "index on Even,N, in its order", "", 1, 1)
		want("N ge 5980 and Even", "", "index on Even,N", "005980", 10, 10)
		want("Even and (N eq 8 or N eq 9)", "", "index on Even,N", "000008", 1, 1)
		want("Even and N lt 10 or Even eq false and N gt 5990", "", "index on Even,N", "000000", 10, 10)
		want("PartitionKey eq 'p01'", "Text desc", "index on PartitionKey,Text,N, in its order", "000999", 20, 22)
		want("PartitionKey eq 'p01'", "", "scan within one partition", "000100", 20, 0)
	}
	c.createIndexes(tableName, "Text")
	want("Even and Text eq 't8'", "N desc", "index on Text, then sort", "000008", 2, entities)
	want("Even and Text ge 't'", "N desc", "index on Even,N, in its order", "005998", 20, entities)
	want("Even and N ge 0", "", "index on Even", "000000", 20, entities)
	want("Even and N ge 0 or Even eq 'perhaps' and N lt 5 or N eq 1", "", "index on Even and N", "000000", 21, 2*entities)
}

func TestAnIndexOfNoUseIsRefusedWithTheReason(t *testing.T) {
	t.Parallel()
	c, ctx := newCluster(t, 1, 1, partition.Config{}), t.Context()
	must.OK(t, c.router.CreateTableWith(ctx, account, trialTable, entity.Rules{IgnoreCase: true}, keys.DefaultSlots))
	c.createIndexes(trialTable, " A , rowkey,B,\ttimestamp", "B,A", "A,B")
	for properties, want := range map[string]string{
		"A,B,C,D,E": "5 properties; the limit is 4", "A,B,a": `"a" twice`, "A,,B": "Property 2 of", "A, ": "Property 2 of", ",A": "Property 1 of",
		"A,B desc": "cannot have ' '", "partitionkey": "needs no index", "PartitionKey,RowKey,A": "need no index", "A,partitionKey": "need not end with",
		"b, a": "already has an index",
	} {
		must.Contain(t, fmt.Sprint(c.router.CreateIndex(ctx, account, trialTable, properties)), want)
	}
	if err := c.router.DropIndex(ctx, account, trialTable, "A"); !errcode.Is(err, errcode.IndexNotFound) {
		t.Errorf("dropping a part of an index gave %v", err)
	}
	must.OK(t, c.router.DropIndex(ctx, account, trialTable, "b , a"))
	var names []string
	for _, index := range must.Get(c.router.Table(ctx, account, trialTable)).Settings.Indexes {
		names = append(names, index.Property)
	}
	must.Equal(t, names, []string{"A,RowKey,B,Timestamp", "A,B"})
}

func TestAClusterOfVersion3HasNoCompoundIndex(t *testing.T) {
	t.Parallel()
	c, ctx := newClusterOfVersion(t, clusterpb.ThirdVersion, 1, 1, partition.Config{}), t.Context()
	c.createIndexes(tableName, "A")
	must.Contain(t, fmt.Sprint(c.router.CreateIndex(ctx, account, tableName, "A,B")), "trestle cluster upgrade")
	_, err := c.router.StartRestore(ctx, &clusterpb.Table{
		Account: account, Name: "restored", Layout: &clusterpb.TableLayout{Slots: 1}, Origin: new(clusterpb.Origin),
		Settings: &clusterpb.TableSettings{Version: 1, Indexes: []*clusterpb.Index{{Id: 1, Property: "A,B"}}},
	})
	must.Contain(t, fmt.Sprint(err), "trestle cluster upgrade")
}

func TestATokenForLongValuesIsCompletedThroughACompoundIndex(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 2, partition.Config{})
	c.createIndexes(tableName, "Kind,S,RowKey")
	write := func(kind entity.OpKind, n int) {
		must.OK(t, c.write(t.Context(), entity.Op{Kind: kind, Entity: entity.Entity{PartitionKey: fmt.Sprint(9 - n), Properties: []entity.Property{
			{Name: "Kind", Value: entity.Int32(1)}, {Name: "S", Value: entity.String(fmt.Sprint(strings.Repeat("x", 5000), n))},
		}}}))
	}
	for n := range 5 {
		write(entity.Insert, n)
	}
	q := router.Query{Filter: "Kind eq 1", OrderBy: "S", PageSize: 2}
	q.Token = must.Get(c.router.Query(t.Context(), account, tableName, q)).Next
	write(entity.Delete, 2)
	c.setIntercept(func(req *clusterpb.CallRequest, call caller) (*clusterpb.CallResponse, error) {
		resp, err := call()
		if chunk := resp.GetScan(); chunk.GetPlan() == "scan, then sort" && keys.SpansOf(req.GetScan().Positions).All() {
			t.Error("the whole table was sorted")
		}
		return resp, err
	})
	got, _ := c.list(tableName, q)
	must.Equal(t, got, []string{"6/", "5/"})
}
