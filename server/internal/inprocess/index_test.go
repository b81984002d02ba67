package inprocess

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"

	"trestle/partition"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/filter"
	"trestle/proto/keys"
	"trestle/proto/keytext"
	"trestle/router"
	"trestle/test/must"
)

func (c *cluster) createIndexes(table string, properties ...string) {
	c.t.Helper()
	for _, property := range properties {
		must.OK(c.t, c.router.CreateIndex(c.t.Context(), account, table, property))
	}
}

func (c *cluster) awaitIndexes(name string) {
	c.t.Helper()
	must.Await(c.t, "the indexes are ready", func() bool {
		table, err := c.router.Table(c.t.Context(), account, name)
		must.OK(c.t, err)
		indexes, err := c.router.Indexes(c.t.Context(), table)
		must.OK(c.t, err)
		return !slices.ContainsFunc(indexes, func(index router.IndexStatus) bool { return index.RangesReady < index.Ranges })
	})
}

// list reads every page of a query, and returns each entity as PartitionKey/RowKey.
func (c *cluster) list(table string, q router.Query) (names []string, all router.Stats) {
	c.t.Helper()
	for {
		page, err := c.router.Query(c.t.Context(), account, table, q)
		if err != nil {
			c.t.Fatalf("%.200s, by %q: %v", q.Filter, q.OrderBy, err)
		}
		for _, e := range page.Entities {
			names = append(names, e.PartitionKey+"/"+e.RowKey)
		}
		all.Scanned, all.Plans = all.Scanned+page.Scanned, append(all.Plans, page.Plans...)
		if q.Token = page.Next; q.Token == (router.Token{}) {
			slices.Sort(all.Plans)
			all.Plans = slices.Compact(all.Plans)
			return names, all
		}
	}
}

func (c *cluster) count(table, filter string) (total int) {
	c.t.Helper()
	for token := ""; ; {
		part, err := c.router.Count(c.t.Context(), account, table, router.Query{Filter: filter}, token)
		must.OK(c.t, err)
		if total, token = total+int(part.Count), part.Next; token == "" {
			return total
		}
	}
}

// sample is a value, and a literal for it if a filter has one.
type sample struct {
	value   entity.Value
	literal string
}

func samples() []sample {
	decimal, _ := entity.ParseDecimal("1.50")
	offset, _ := entity.ParseDateTimeOffset("1970-01-01T01:00:00+01:00")
	guid, _ := entity.ParseGUID("0f8fad5b-d9cb-469f-a165-70867728950e")
	all := []sample{
		{entity.Boolean(true), "true"}, {entity.Boolean(false), "false"}, {guid, "guid'0f8fad5b-d9cb-469f-a165-70867728950e'"},
		{entity.Int32(-1), "-1"}, {entity.Int32(0), "0"}, {entity.Int32(2), "2"}, {entity.Int64(2), "2L"}, {entity.Int64(1<<53 + 1), "9007199254740993L"},
		{entity.Double(2), "2.0"}, {entity.Double(1.5), "1.5"}, {entity.Double(1 << 53), "9007199254740992.0"},
		{entity.Double(math.NaN()), ""}, {entity.Double(math.Inf(-1)), ""}, {entity.Single(1.5), "1.5f"}, {decimal, "1.5m"},
		{entity.DateTime(0), "datetime'1970-01-01'"}, {entity.DateTime(-1), ""}, {offset, "datetimeoffset'1970-01-01T00:00:00Z'"},
		{entity.Binary(nil), "X''"}, {entity.Binary([]byte{0}), "X'00'"}, {entity.Binary([]byte{0, 0xff}), "X'00ff'"},
	}
	long := strings.Repeat("é", entity.MaxSortedBytes/2)
	for _, text := range []string{"", "a", "a\x00", "ab", "b", "😀", "\uffff", long[2:], long, long + "a", long + "ab", long + "b"} {
		all = append(all, sample{entity.String(text), "'" + text + "'"})
	}
	return all
}

// indexTrial changes a table at random, and holds each answer to a model that knows nothing of indexes.
type indexTrial struct {
	*cluster
	random  *rand.Rand
	samples []sample
	rules   entity.Rules
	model   map[string]entity.Entity
	plans   map[string]bool
}

const trialTable = "trial"

func oneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (x *indexTrial) name() string { return oneOf(x.random, "A", "A", "a", "B", "C") }

func (x *indexTrial) partitionKey() string { return fmt.Sprint("p", x.random.IntN(12)) }

func (x *indexTrial) change() {
	partitionKey := x.partitionKey()
	if x.random.IntN(15) == 0 {
		must.OK(x.t, x.router.DeletePartition(x.t.Context(), account, trialTable, partitionKey))
		for position, e := range x.model {
			if e.PartitionKey == partitionKey {
				delete(x.model, position)
			}
		}
		return
	}
	var ops []entity.Op
	for _, row := range x.random.Perm(25)[:8] {
		e := entity.Entity{PartitionKey: partitionKey, RowKey: fmt.Sprint(row), Rules: x.rules}
		for _, name := range []string{oneOf(x.random, "A", "a"), "B", "C"} {
			if x.random.IntN(4) > 0 {
				e.Properties = append(e.Properties, entity.Property{Name: name, Value: oneOf(x.random, x.samples...).value})
			}
		}
		position := string(keys.Position(e.PartitionKey, e.RowKey))
		stored, exists := x.model[position]
		kind := oneOf(x.random, entity.InsertOrReplace, entity.InsertOrMerge, entity.Delete)
		if !exists {
			kind = entity.Insert
		}
		ops = append(ops, entity.Op{Kind: kind, Entity: e})
		if kind == entity.InsertOrMerge {
			e.Properties = x.rules.Merged(stored.Properties, e.Properties)
		}
		if x.model[position] = e; kind == entity.Delete {
			delete(x.model, position)
		}
	}
	_, err := x.router.Write(x.t.Context(), account, trialTable, ops)
	must.OK(x.t, err)
}

func (x *indexTrial) filter(depth int) string {
	switch choice := x.random.IntN(12); {
	case depth > 0 && choice < 6:
		return "(" + x.filter(depth-1) + oneOf(x.random, " and ", " and ", " or ") + x.filter(depth-1) + ")"
	case depth > 0 && choice == 6:
		return "not " + x.filter(depth-1)
	case choice == 7:
		return "PartitionKey " + oneOf(x.random, "eq", "eq", "gt", "le") + " '" + x.partitionKey() + "'"
	}
	switch s := oneOf(x.random, x.samples...); {
	case s.literal == "":
		return "RowKey ge '2'"
	case s.value.Type() == entity.TypeString && x.random.IntN(3) == 0:
		return oneOf(x.random, "startswith", "startswith", "contains") + "(" + x.name() + "," + s.literal + ")"
	default:
		return x.name() + oneOf(x.random, " eq ", " eq ", " eq ", " ne ", " lt ", " le ", " gt ", " ge ") + s.literal
	}
}

// compareValues orders Strings and Binaries without their sort keys, which are cut.
func compareValues(one, other entity.Value) int {
	switch both := one.Type(); {
	case both == other.Type() && both == entity.TypeString:
		return slices.Compare(utf16.Encode([]rune(one.Text())), utf16.Encode([]rune(other.Text())))
	case both == other.Type() && both == entity.TypeBinary:
		return strings.Compare(one.Text(), other.Text())
	default:
		return bytes.Compare(one.AppendSortKey(nil), other.AppendSortKey(nil))
	}
}

func (x *indexTrial) expected(q router.Query) (names []string) {
	match, err := filter.ParseFor(q.Filter, x.rules)
	must.OK(x.t, err)
	var found []string
	for position, e := range x.model {
		if match.Match(&e) {
			found = append(found, position)
		}
	}
	property, descending := strings.CutSuffix(q.OrderBy, " desc")
	slices.SortFunc(found, func(a, b string) int {
		first, second := x.model[a], x.model[b]
		one, hasOne := first.Lookup(property)
		other, hasOther := second.Lookup(property)
		switch {
		case !hasOne && !hasOther:
			return strings.Compare(a, b)
		case !hasOne:
			return 1
		case !hasOther:
			return -1
		case descending:
			one, other, a, b = other, one, b, a
		}
		return compareValues(one, other)*2 + strings.Compare(a, b)
	})
	for _, position := range found {
		names = append(names, x.model[position].PartitionKey+"/"+x.model[position].RowKey)
	}
	return names
}

func (x *indexTrial) ask() {
	q := router.Query{Filter: x.filter(2), PageSize: oneOf(x.random, 0, 0, 40, 7), OrderBy: oneOf(x.random, "", "", "", "A", "A desc", "B desc", "RowKey desc")}
	if q.OrderBy == "RowKey desc" {
		q.Filter = "PartitionKey eq '" + x.partitionKey() + "' and " + q.Filter
	} else if x.random.IntN(10) == 0 {
		q.Filter = ""
	}
	x.check(q)
}

// check returns how many entities the query found.
func (x *indexTrial) check(q router.Query) int {
	want := x.expected(q)
	got, stats := x.list(trialTable, q)
	if diff := cmp.Diff(want, got); diff != "" {
		x.t.Fatalf("%.600q, by %q in pages of %d, with the plans %q (-want +got):\n%s", q.Filter, q.OrderBy, q.PageSize, stats.Plans, diff)
	}
	if count := x.count(trialTable, q.Filter); count != len(want) {
		x.t.Fatalf("%.600q counts %d, want %d", q.Filter, count, len(want))
	}
	for _, plan := range stats.Plans {
		x.plans[plan] = true
	}
	return len(want)
}

// splitFullest splits the range with the most partitions. The table's seed is random, so any other may have too few.
func (x *indexTrial) splitFullest() (parent, child uint64) {
	table := keys.TableOf(x.router.Catalog().Table(account, trialTable).Layout)
	partitionsIn := func(r *clusterpb.RangeDescriptor) int {
		span, partitions := keys.SpanOf(x.state(r.Id).Range.Span), make(map[string]bool)
		for position, e := range x.model {
			if span.Contains(table.Key([]byte(position))) {
				partitions[e.PartitionKey] = true
			}
		}
		return len(partitions)
	}
	parent = slices.MaxFunc(x.router.Catalog().Ranges(), func(a, b *clusterpb.RangeDescriptor) int { return partitionsIn(a) - partitionsIn(b) }).Id
	return parent, x.split(parent)
}

func TestIndexesGiveTheResultsOfAScan(t *testing.T) {
	t.Parallel()
	for seed, nodes := range []int{1, 3} {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			x := &indexTrial{
				cluster: newCluster(t, nodes, 2, partition.Config{}), random: rand.New(rand.NewPCG(uint64(seed), 0)), samples: samples(),
				rules: entity.Rules{ExtendedTypes: true, IgnoreCase: seed%2 == 1}, model: map[string]entity.Entity{}, plans: map[string]bool{},
			}
			must.OK(t, x.router.CreateTableWith(t.Context(), account, trialTable, x.rules, []int{keys.DefaultSlots, 256}[seed]))
			x.createIndexes(trialTable, "A")
			for range 60 {
				x.change()
			}
			x.createIndexes(trialTable, "B")
			for step := range 600 {
				switch step {
				case 200, 400:
					x.splitFullest()
				case 250, 450:
					x.awaitIndexes(trialTable)
				case 300:
					must.OK(t, x.router.DropIndex(t.Context(), account, trialTable, "B"))
					x.change()
					x.createIndexes(trialTable, "C", "B")
				}
				if x.ask(); step%4 == 0 {
					x.change()
				}
			}
			for _, plan := range []string{"scan", "index on A", "index on A and B", "index on A, in its order", "scan, then sort", "index on B, then sort", "backward scan"} {
				if !x.plans[plan] {
					t.Errorf("no query used the plan %q, only %v", plan, x.plans)
				}
			}
			x.verify()
		})
	}
}

// fillNumbered writes entities whose N counts up, dealt to some partitions in batches.
func (c *cluster) fillNumbered(entities, partitions int) {
	c.t.Helper()
	for first := 0; first < entities; first += 100 {
		var ops []entity.Op
		for n := first; n < first+100; n++ {
			ops = append(ops, entity.Op{Kind: entity.Insert, Entity: entity.Entity{
				PartitionKey: fmt.Sprintf("p%02d", first/100%partitions), RowKey: fmt.Sprintf("%06d", n), Properties: []entity.Property{
					{Name: "N", Value: entity.Int32(int32(n))}, {Name: "Even", Value: entity.Boolean(n%2 == 0)}, {Name: "Text", Value: entity.String(fmt.Sprint("t", n))},
				},
			}})
		}
		must.OK(c.t, c.write(c.t.Context(), ops...))
	}
}

func TestAnIndexReadsLittleMoreThanItReturns(t *testing.T) {
	t.Parallel()
	const entities = 12_000
	c := newCluster(t, 3, 1, partition.Config{})
	c.fillNumbered(entities, 40)
	c.createIndexes(tableName, "N", "Even", "Text")
	// The builds have several steps, and go on under another leader.
	c.restorePower(c.cutPower(c.leader(1)))
	wantCosts := func() {
		t.Helper()
		c.awaitIndexes(tableName)
		for _, want := range []struct {
			filter, order, plan string
			found, mostRead     int
		}{
			{"N eq 77", "", "index on N", 1, 1},
			{"Even and N eq 78", "", "index on N", 1, 1},
			{"N gt 100 and N le 110 and Even", "", "index on N", 5, 10},
			{"N eq 1 or Text eq 't1' or Text eq 't2'", "", "index on N and Text", 2, 2},
			{"startswith(Text,'t1199')", "", "index on Text", 11, 11},
			{"Even", "", "index on Even", entities / 2, entities},
			{"N ge 0", "", "scan", entities, 2 * entities},
			{"startswith(PartitionKey,'p3')", "", "scan between keys", entities / 4, entities / 2},
			{"PartitionKey eq 'p07' and RowKey eq '000700' and N gt 5", "", "scan within one partition", 1, 1},
			{"PartitionKey eq 'p07' and (RowKey eq '000700' or RowKey eq '008799')", "RowKey desc", "backward scan", 2, 2},
			{"N ge 11000", "N desc", "index on N, in its order", 1000, 1000},
			{"PartitionKey eq 'p07'", "N desc", "scan, then sort", 300, 600},
			{"PartitionKey eq 'p07' and RowKey lt '000750'", "RowKey desc", "backward scan", 50, 50},
		} {
			got, stats := c.list(tableName, router.Query{Filter: want.filter, OrderBy: want.order})
			if len(got) != want.found || stats.Scanned > want.mostRead || !slices.Equal(stats.Plans, []string{want.plan}) {
				t.Errorf("%+v: found %d with %+v", want, len(got), stats)
			}
		}
	}
	wantCosts()
	c.split(1)
	page, err := c.router.Query(t.Context(), account, tableName, router.Query{OrderBy: "N desc", PageSize: 2})
	if must.OK(t, err); len(page.Entities) != 2 || page.Entities[1].RowKey != "011998" || !slices.Equal(page.Plans, []string{"index on N, in its order"}) {
		t.Errorf("just after a split, the last two are %v, by %v", page.Entities, page.Plans)
	}
	wantCosts()
	c.verify()

	for q, want := range map[[2]string]errcode.Code{
		{"Other", ""}: errcode.NotImplemented, {"RowKey desc", ""}: errcode.NotImplemented, {"N, Text", ""}: errcode.NotImplemented,
		{"N down", ""}: errcode.InvalidInput, {"N", page.Next.String()}: errcode.InvalidInput, {"", page.Next.String()}: errcode.InvalidInput,
	} {
		if _, err := c.router.Query(t.Context(), account, tableName, router.Query{OrderBy: q[0], Token: router.ParseToken(q[1])}); !errcode.Is(err, want) {
			t.Errorf("ordering by %q got %v, want %s", q[0], err, want)
		}
	}
	within := keys.WithPrefix(keytext.Partition("p07"))
	if got, _ := c.list(tableName, router.Query{OrderBy: "N", Within: &within, PageSize: 70}); len(got) != 300 {
		t.Errorf("within one partition, found %d", len(got))
	}
}

func TestBulkDeletesKeepIndexesAndSizesRight(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 2, partition.Config{})
	must.OK(t, c.router.CreateTable(t.Context(), account, "other"))
	_, err := c.router.Write(t.Context(), account, "other", []entity.Op{op(entity.Insert, "p00", "", 0)})
	must.OK(t, err)
	otherSize := c.state(1).Size + c.state(2).Size
	c.createIndexes(tableName, "N")
	c.fillNumbered(9000, 3)
	want := func(entities int) {
		t.Helper()
		for range 2 {
			ordered, _ := c.list(tableName, router.Query{OrderBy: "N"})
			if count := c.count(tableName, ""); count != entities || len(ordered) != entities || c.count("other", "") != 1 {
				t.Fatalf("counted %d and listed %d, want %d", count, len(ordered), entities)
			}
			c.awaitIndexes(tableName)
		}
	}
	must.OK(t, c.router.DeletePartition(t.Context(), account, tableName, "p0"))
	want(9000)
	must.OK(t, c.router.DeletePartition(t.Context(), account, tableName, "p00"))
	must.OK(t, c.write(t.Context(), op(entity.Insert, "p00", "000001", 1), op(entity.Insert, "p00", "000002", -1)))
	if got, stats := c.list(tableName, router.Query{Filter: "N ge 1 and N le 2"}); len(got) != 1 || stats.Plans[0] != "index on N" {
		t.Errorf("just after a large deletion, found %v with %+v", got, stats)
	}
	want(6002)
	must.Await(t, "the old entries are purged", func() bool {
		page, err := c.router.Query(t.Context(), account, tableName, router.Query{Filter: "N lt 100"})
		return err == nil && len(page.Entities) == 2 && page.IndexEntries == 2
	})
	must.OK(t, c.router.DeletePartition(t.Context(), account, tableName, "p00"))
	want(6000)
	// An old entry must not find the new entity.
	must.OK(t, c.write(t.Context(), op(entity.Insert, "p00", "000000", 99_999)))
	want(6001)
	must.OK(t, c.router.TruncateTable(t.Context(), account, tableName))
	want(0)
	must.Await(t, "the size is that of the other table", func() bool { return c.state(1).Size+c.state(2).Size == otherSize })
	c.fillNumbered(100, 1)
	if got, stats := c.list(tableName, router.Query{Filter: "N eq 5"}); len(got) != 1 || stats.Scanned != 1 {
		t.Errorf("after truncating, found %v with %+v", got, stats)
	}
	c.verify()
}
