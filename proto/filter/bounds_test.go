package filter

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"trestle/proto/entity"
	"trestle/proto/keys"
)

func describe(spans keys.Spans) string {
	readable := strings.NewReplacer("\x00\x01", "/", "\x00\x02", "+", "\xff", "")
	bound := func(b []byte) string { return strings.TrimSuffix(readable.Replace(string(b)), "/") }
	var described []string
	for _, span := range spans {
		described = append(described, bound(span.Start)+".."+bound(span.End))
	}
	return strings.Join(described, " ")
}

func TestBounds(t *testing.T) {
	for _, line := range readScript(t, "bounds.txt") {
		if got := describe(mustParse(t, line.filter).Bounds()); got != line.want {
			t.Errorf("%s: %s is bounded by %q, want %q", line.where, line.filter, got, line.want)
		}
	}
}

func covers(spans keys.Spans, e *entity.Entity) bool {
	position := keys.Position(e.PartitionKey, e.RowKey)
	return slices.ContainsFunc(spans, func(s keys.Span) bool { return s.Contains(position) })
}

func checkBounds(t *testing.T, text string, f *Filter, entities []entity.Entity) {
	t.Helper()
	bounds := f.Bounds()
	if diff := cmp.Diff(describe(keys.Union(bounds...)), describe(bounds)); diff != "" {
		t.Fatalf("%.300q: the bounds are not sorted and apart:\n%s", text, diff)
	}
	for _, e := range entities {
		if f.Match(&e) && !covers(bounds, &e) {
			t.Fatalf("%.300q matches (%q, %q), which its bounds leave out", text, e.PartitionKey, e.RowKey)
		}
	}
}

var awkwardKeys = []string{"", "\x00", "a", "a\x00", "a\x01", "aa", "b", "\ud7ff", "😀", "\uffff"}

func randomFilter(random *rand.Rand, depth int, names []string) string {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	switch choice := random.IntN(6); {
	case depth > 0 && choice == 0:
		return "not " + randomFilter(random, depth-1, names)
	case depth > 0 && choice < 5:
		return "(" + randomFilter(random, depth-1, names) + pick(" and ", " or ") + randomFilter(random, depth-1, names) + ")"
	}
	operands := []string{pick(names...), "'" + pick(awkwardKeys...) + "'"}
	if random.IntN(4) == 0 {
		return "startswith(" + operands[0] + "," + operands[1] + ")"
	}
	if random.IntN(20) == 0 {
		operands[1] = "1"
	}
	first := random.IntN(2)
	return operands[first] + pick(" eq ", " eq ", " ne ", " lt ", " le ", " gt ", " ge ") + operands[1-first]
}

func grid(texts []string) []entity.Entity {
	var entities []entity.Entity
	for _, partitionKey := range texts {
		for _, rowKey := range texts {
			e := entity.Entity{PartitionKey: partitionKey, RowKey: rowKey}
			if n := len(entities); n%3 > 0 {
				e.Properties = []entity.Property{{Name: "Other", Value: entity.String(texts[n%7])}}
			}
			entities = append(entities, e)
		}
	}
	return entities
}

func TestBoundsNeverExcludeAMatch(t *testing.T) {
	random, entities := rand.New(rand.NewPCG(1, 2)), grid(append([]string{"ab", "c"}, awkwardKeys...))
	for range 5000 {
		text := randomFilter(random, 4, []string{entity.PartitionKey, entity.PartitionKey, entity.RowKey, "Other"})
		checkBounds(t, text, mustParse(t, text), entities)
	}
}

func TestBoundsAreExactForKeyConditionsOnOnePartition(t *testing.T) {
	random, entities := rand.New(rand.NewPCG(3, 4)), grid(awkwardKeys)
	for range 2000 {
		text := "PartitionKey eq 'a' and " + randomFilter(random, 4, []string{entity.PartitionKey, entity.RowKey})
		f := mustParse(t, text)
		bounds := f.Bounds()
		for _, e := range entities {
			if f.Match(&e) != covers(bounds, &e) {
				t.Fatalf("%q and its bounds disagree on (%q, %q)", text, e.PartitionKey, e.RowKey)
			}
		}
	}
}

func joined(count int, format, separator string) string {
	terms := make([]string, count)
	for i := range terms {
		terms[i] = fmt.Sprintf(format, i)
	}
	return "(" + strings.Join(terms, separator) + ")"
}

func TestLongListsOfKeysStayExact(t *testing.T) {
	const count = 1000
	for _, text := range []string{
		"PartitionKey eq 'a' and " + joined(count, "RowKey eq '%d'", " or "),
		joined(count, "PartitionKey eq '%[1]d' and RowKey eq '%[1]d'", " or "),
	} {
		if got := len(mustParse(t, text).Bounds()); got != count {
			t.Errorf("%.80s... has %d spans, want %d", text, got, count)
		}
	}
}

var costlyFilters = map[string]string{
	"product":     joined(1000, "PartitionKey eq '%d'", " or ") + " and " + joined(1000, "RowKey eq '%d'", " or "),
	"exponential": joined(1000, "(PartitionKey ne '%[1]d' or RowKey ne '%[1]d')", " and "),
	"staircase":   joined(1000, "PartitionKey ge '%[1]d' and RowKey eq '%[1]d'", " or "),
	"alternating": strings.Repeat("(", 990) + joined(1500, "RowKey eq '%d'", " or ") +
		strings.Repeat(" and RowKey ne '5') or PartitionKey eq '7')", 495),
}

func TestCostlyFiltersHaveFewSpans(t *testing.T) {
	entities := grid([]string{"0", "1", "5", "50", "7", "999", "9990", "x"})
	for name, text := range costlyFilters {
		f := mustParse(t, text)
		if spans := len(f.Bounds()); spans > 2*spanBudget {
			t.Errorf("%s has %d spans", name, spans)
		}
		checkBounds(t, text, f, entities)
	}
}

func BenchmarkBounds(b *testing.B) {
	for name, text := range costlyFilters {
		f := mustParse(b, text)
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				f.Bounds()
			}
		})
	}
}

func TestTwoPrefixesDoNotPassForOnePartition(t *testing.T) {
	text := "(startswith(PartitionKey,'a') or PartitionKey gt 'a' and PartitionKey lt 'b' and not startswith(PartitionKey,'b')) and RowKey eq 'b'"
	checkBounds(t, text, mustParse(t, text), grid(awkwardKeys))
}

func TestALongKeyIsNotCopiedForEachOfManyOthers(t *testing.T) {
	for _, length := range []int{1000, 30_000} {
		long := strings.Repeat("k", length)
		for _, axes := range [][2]string{{entity.PartitionKey, entity.RowKey}, {entity.RowKey, entity.PartitionKey}} {
			var terms []string
			var entities []entity.Entity
			for i := range 1000 {
				terms = append(terms, fmt.Sprintf("%s eq '%d'", axes[1], i))
				entities = append(entities, entity.Entity{PartitionKey: long, RowKey: fmt.Sprint(i)}, entity.Entity{PartitionKey: fmt.Sprint(i), RowKey: long})
			}
			text := fmt.Sprintf("%s eq '%s' and (%s)", axes[0], long, strings.Join(terms, " or "))
			f, size := mustParse(t, text), 0
			for _, span := range f.Bounds() {
				size += len(span.Start) + len(span.End)
			}
			if size > copyBudget+2*MaxBytes || axes[0] == entity.PartitionKey && !f.Bounds().OnePartition() {
				t.Errorf("a %s of %d bytes: the bounds take %d, in one partition: %v", axes[0], length, size, f.Bounds().OnePartition())
			}
			checkBounds(t, text, f, append(entities[:40:40], entities[len(entities)-40:]...))
		}
	}
}
