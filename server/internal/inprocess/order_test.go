package inprocess

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"trestle/partition"
	"trestle/proto/entity"
	"trestle/proto/keys"
	"trestle/proto/keytext"
	"trestle/router"
	"trestle/test/must"
)

// longTable has entities, in many partitions and two ranges, whose values of S begin alike.
type longTable struct {
	*cluster
	// ascending is in the order of S.
	ascending []entity.Entity
}

func newLongTable(t *testing.T, values []entity.Value) *longTable {
	x := &longTable{cluster: newCluster(t, 1, 2, partition.Config{})}
	x.createIndexes(tableName, "S")
	for i, n := range rand.New(rand.NewPCG(1, 1)).Perm(len(values)) {
		x.ascending = append(x.ascending, entity.Entity{
			PartitionKey: fmt.Sprint("p", n%7), RowKey: fmt.Sprint(n), Properties: []entity.Property{{Name: "S", Value: values[i]}},
		})
	}
	slices.SortFunc(x.ascending, func(a, b entity.Entity) int {
		return 2*compareValues(a.Properties[0].Value, b.Properties[0].Value) + strings.Compare(nameOf(a), nameOf(b))
	})
	x.awaitIndexes(tableName)
	x.put(entity.Insert, x.ascending...)
	return x
}

func nameOf(e entity.Entity) string { return e.PartitionKey + "/" + e.RowKey }

func (x *longTable) put(kind entity.OpKind, entities ...entity.Entity) {
	for _, e := range entities {
		must.OK(x.t, x.write(x.t.Context(), entity.Op{Kind: kind, Entity: e}))
	}
}

func (x *longTable) inOrder(orderBy string) (entities []entity.Entity, names []string) {
	if entities = slices.Clone(x.ascending); strings.HasSuffix(orderBy, " desc") {
		slices.Reverse(entities)
	}
	for _, e := range entities {
		names = append(names, nameOf(e))
	}
	return entities, names
}

// A condition on the keys has a range sort its entities, in place of walking the index.
var orderedQueries = []router.Query{
	{OrderBy: "S"}, {OrderBy: "S desc"}, {OrderBy: "S", Filter: "PartitionKey ge 'p'"}, {OrderBy: "S desc", Filter: "PartitionKey ge 'p'"},
}

func TestLongValuesAreOrderedExactly(t *testing.T) {
	t.Parallel()
	var values []entity.Value
	for _, length := range []int{entity.MaxSortedBytes - 1, entity.MaxSortedBytes, entity.MaxSortedBytes + 200, 5000, entity.MaxStringLength - 2} {
		for _, end := range []string{"", "\x00", "\x00a", "a", "a", "a", "b", "😀", "\uffff"} {
			values = append(values, entity.String(strings.Repeat("x", length)+end), entity.String(strings.Repeat("語", length/3)+end),
				entity.Binary(append(make([]byte, length/2), end...)), entity.Binary([]byte(strings.Repeat("\xff", length)+end)))
		}
	}
	x := newLongTable(t, values)
	for _, q := range orderedQueries {
		_, want := x.inOrder(q.OrderBy)
		for _, q.PageSize = range []int{1, 7, 0} {
			var got []string
			for q.Token = (router.Token{}); got == nil || q.Token != (router.Token{}); {
				page, err := x.router.Query(t.Context(), account, tableName, q)
				if must.OK(t, err); len(page.Next.String()) > 2000 || len(got) > len(want) {
					t.Fatalf("after %d entities, the token has %d bytes", len(got), len(page.Next.String()))
				}
				for _, e := range page.Entities {
					got = append(got, nameOf(e))
				}
				q.Token = page.Next
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Fatalf("%+v (-want +got):\n%s", q, diff)
			}
		}
	}
}

func TestATokenOutlivesTheLongValuesThatItStandsOn(t *testing.T) {
	t.Parallel()
	const entities, first = 12, 4
	shared, filler := strings.Repeat("x", 5000), strings.Repeat("y", 5000)
	for name, c := range map[string]struct {
		value func(n int) string
		// repeats is set if nothing that is left has the bytes that the token leaves out.
		repeats bool
	}{
		"a difference at the end":    {value: func(n int) string { return fmt.Sprintf("%s%02d", shared, n) }},
		"a difference in the middle": {value: func(n int) string { return fmt.Sprintf("%s%02d%s", shared, n, filler) }},
		"a difference early on":      {value: func(n int) string { return fmt.Sprintf("%s%02d%s", shared[:1100], n, filler) }},
		"no difference":              {value: func(int) string { return shared }},
		"twins":                      {value: func(n int) string { return fmt.Sprintf("%s%02d%s", shared, (n+1)/2, filler) }, repeats: true},
	} {
		t.Run(name, func(t *testing.T) {
			var values []entity.Value
			for n := range entities {
				values = append(values, entity.String(c.value(n)))
			}
			x := newLongTable(t, values)
			for _, q := range orderedQueries {
				all, names := x.inOrder(q.OrderBy)
				q.PageSize = first
				page, err := x.router.Query(t.Context(), account, tableName, q)
				must.OK(t, err)
				q.Token = page.Next
				wantRest := func(what string, want []string) {
					if got, _ := x.list(tableName, q); !slices.Equal(got, want) {
						t.Errorf("by %q with %q, %s, the rest is %v, want %v", q.OrderBy, q.Filter, what, got, want)
					}
				}
				changed := all[first]
				changed.Properties = nil
				x.put(entity.Replace, changed)
				wantRest("with the next entity changed", append(slices.Clone(names[first+1:]), names[first]))

				x.put(entity.Delete, all[first-1:first+1]...)
				want := names[first+1:]
				if c.repeats {
					want = slices.Concat(names[:first-1], want)
				}
				wantRest("with both neighbours deleted", want)
				x.put(entity.Insert, all[first-1:first+1]...)
			}
		})
	}
}

// Otherwise a caller could forge hashes to test guesses at values that it may not see.
func TestATokenIsNotCompletedFromEntitiesOutOfReach(t *testing.T) {
	t.Parallel()
	c, long := newCluster(t, 1, 1, partition.Config{}), strings.Repeat("x", 2000)
	c.createIndexes(tableName, "S")
	for name, end := range map[string]string{"open/1": "a", "secret/1": "m" + long + "1", "secret/2": "m" + long + "2"} {
		partitionKey, rowKey, _ := strings.Cut(name, "/")
		must.OK(t, c.write(t.Context(), entity.Op{Kind: entity.Insert, Entity: entity.Entity{
			PartitionKey: partitionKey, RowKey: rowKey, Properties: []entity.Property{{Name: "S", Value: entity.String(long + end)}},
		}}))
	}
	page, err := c.router.Query(t.Context(), account, tableName, router.Query{OrderBy: "S", PageSize: 2})
	must.OK(t, err)
	open := keys.Span{Start: keytext.Partition("open"), End: keys.After(keytext.Partition("open"))}
	if got, _ := c.list(tableName, router.Query{OrderBy: "S", Token: page.Next, Within: &open}); fmt.Sprint(got) != "[open/1]" {
		t.Errorf("the query gives %v, so its token was completed", got)
	}
}

func TestAQueryThatAnEarlierReleaseBeganEndsInItsOrder(t *testing.T) {
	t.Parallel()
	var values []entity.Value
	for n := range 10 {
		values = append(values, entity.String(fmt.Sprint(strings.Repeat("x", 2000), n)))
	}
	x := newLongTable(t, values)
	page, err := x.router.Query(t.Context(), account, tableName, router.Query{OrderBy: "S desc", PageSize: 1})
	must.OK(t, err)
	// The order key 0x01 is before every value.
	tag, _, _ := strings.Cut(page.Next.RowKey[2:], ".")
	got, _ := x.list(tableName, router.Query{OrderBy: "S desc", PageSize: 3, Token: router.Token{PartitionKey: "2.AQ", RowKey: "2." + tag}})
	_, want := x.inOrder("S")
	slices.Sort(want)
	if slices.Reverse(want); !slices.Equal(got, want) {
		t.Errorf("the order is %v, want %v", got, want)
	}
}
