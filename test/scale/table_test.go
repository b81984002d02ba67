//go:build scale && linux

package scale_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"trestle/client"
	"trestle/test/must"
)

const (
	partitionSize = 1000
	sameOrder     = true
)

var (
	everyType      = client.TableOptions{ExtendedTypes: true}
	awkwardTexts   = []string{"", "007", "=1+1", "'-x", "a,\"b\"\r\nc", " é語😀 ", "12345678901234567890", "\x00\x1b"}
	awkwardDoubles = []float64{math.NaN(), math.Inf(1), math.Inf(-1), 5, math.MaxFloat64, math.SmallestNonzeroFloat64}
)

// generated returns the table's ith entity. It has a property of every type, and some that only a few entities have.
func generated(i int) client.Entity {
	random := rand.New(rand.NewPCG(uint64(i), 0))
	raw := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, random.Uint64()), random.Uint64())
	zone := time.FixedZone("", (random.IntN(113)-56)*15*60)
	e := client.Entity{
		PartitionKey: fmt.Sprintf("%07d", i/partitionSize), RowKey: fmt.Sprintf("%010d", i),
		Properties: []client.Property{
			{Name: "String", Value: fmt.Sprintf("order %x", raw)},
			{Name: "Boolean", Value: random.IntN(2) == 0},
			{Name: "Int32", Value: int32(random.Uint32())},
			{Name: "Int64", Value: int64(random.Uint64())},
			{Name: "Double", Value: random.NormFloat64() * 1e6},
			{Name: "DateTime", Value: time.Unix(random.Int64N(1<<37)-1<<33, random.Int64N(1e7)*100).UTC()},
			{Name: "Guid", Value: client.GUID(raw)},
			{Name: "Binary", Value: raw[:random.IntN(len(raw))]},
			{Name: "Single", Value: random.Float32()},
			{Name: "Decimal", Value: client.NewDecimal(int64(random.Uint64()), random.IntN(20))},
			{Name: "DateTimeOffset", Value: client.DateTimeOffset{Time: time.Unix(random.Int64N(1<<32), random.Int64N(1e7)*100).In(zone)}},
		},
	}
	switch pick := random.IntN(1 << 20); i % 10 {
	case 1:
		e.Set("Mixed", awkwardTexts[pick%len(awkwardTexts)])
	case 2:
		e.Set("Mixed", awkwardDoubles[pick%len(awkwardDoubles)])
	case 3:
		e.Set(fmt.Sprint("Rare", pick%5), e.Properties[pick%len(e.Properties)].Value)
	}
	return e
}

func fill(t *testing.T, c *client.Client) {
	t.Helper()
	must.OK(t, c.CreateTableWith(t.Context(), table, everyType))
	writer := client.NewBulkWriter(t.Context(), c.Table(table), client.BulkOptions[int]{})
	for i := range *entities {
		must.OK(t, writer.Add(client.Insert(generated(i)), i))
	}
	must.OK(t, writer.Flush())
}

// wantGenerated reads a whole table, which must have the generated entities and no others. It returns a digest of their versions.
func wantGenerated(t *testing.T, from *client.Table, ordered bool) (versions string) {
	t.Helper()
	byName := func(a, b client.Property) int { return strings.Compare(a.Name, b.Name) }
	i, digest := 0, sha256.New()
	for got, err := range from.Query(t.Context(), client.Query{}) {
		must.OK(t, err)
		want := generated(i)
		if !ordered {
			slices.SortFunc(got.Properties, byName)
			slices.SortFunc(want.Properties, byName)
		}
		if got.PartitionKey != want.PartitionKey || got.RowKey != want.RowKey || !slices.EqualFunc(got.Properties, want.Properties, sameProperty) {
			t.Fatalf("entity %d of %s is\n%#v\nwant\n%#v", i, from.Name(), got, want)
		}
		fmt.Fprintln(digest, got.Timestamp.UnixNano(), got.ETag)
		i++
	}
	if i != *entities {
		t.Fatalf("%s has %d entities, want %d", from.Name(), i, *entities)
	}
	return string(digest.Sum(nil))
}

func sameProperty(got, want client.Property) bool {
	if got.Name != want.Name {
		return false
	}
	switch wanted := want.Value.(type) {
	case []byte:
		value, ok := got.Value.([]byte)
		return ok && bytes.Equal(value, wanted)
	case float64:
		value, ok := got.Value.(float64)
		return ok && (value == wanted || math.IsNaN(value) && math.IsNaN(wanted))
	case time.Time:
		value, ok := got.Value.(time.Time)
		return ok && value.Equal(wanted)
	case client.DateTimeOffset:
		value, ok := got.Value.(client.DateTimeOffset)
		return ok && value.String() == wanted.String()
	default:
		return got.Value == want.Value
	}
}
