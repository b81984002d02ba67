package transfer

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"trestle/client"
	"trestle/test/must"
)

var stamp = time.Date(2024, 5, 17, 9, 30, 0, 100, time.UTC)

func written(t testing.TB, format Format, entities ...client.Entity) string {
	t.Helper()
	var out strings.Builder
	all := func(yield func(client.Entity, error) bool) {
		_ = slices.ContainsFunc(entities, func(e client.Entity) bool { return !yield(e, nil) })
	}
	must.OK(t, Write(&out, format, all, ""))
	return out.String()
}

func TestTheFormatsAsWritten(t *testing.T) {
	entities := []client.Entity{
		{PartitionKey: "p", RowKey: "007", Timestamp: stamp, ETag: "x", Properties: []client.Property{{Name: "S", Value: ""}, {Name: "N", Value: int32(-1)}}},
		{RowKey: "=r", Timestamp: stamp, Properties: []client.Property{{Name: "N", Value: int64(2)}, {Name: "D", Value: math.Inf(-1)}}},
	}
	const (
		first  = `{"PartitionKey":"p","RowKey":"007","Timestamp":"2024-05-17T09:30:00.0000001Z","S":"","N":-1}`
		second = `{"PartitionKey":"","RowKey":"=r","Timestamp":"2024-05-17T09:30:00.0000001Z",` +
			`"N@odata.type":"Edm.Int64","N":"2","D@odata.type":"Edm.Double","D":"-Infinity"}`
		table = "PartitionKey,RowKey,Timestamp,S,S@type,N,N@type,D,D@type\n" +
			"p,007,2024-05-17T09:30:00.0000001Z,,String,-1,Int32,,\n" +
			",'=r,2024-05-17T09:30:00.0000001Z,,,2,Int64,'-Infinity,Double\n"
	)
	for format, want := range map[Format][2]string{
		JSONLines: {first + "\n" + second + "\n", ""},
		JSON:      {"[\n" + first + ",\n" + second + "\n]\n", "[]\n"},
		CSV:       {table, "PartitionKey,RowKey,Timestamp\n"},
		TSV:       {strings.ReplaceAll(table, ",", "\t"), "PartitionKey\tRowKey\tTimestamp\n"},
	} {
		if got := [2]string{written(t, format, entities...), written(t, format)}; got != want {
			t.Errorf("%s: got %q, want %q", format, got, want)
		}
	}
}

var (
	pieces = []string{
		"", " ", "'", "=", "+", "-", "@", "＝", `"`, ",", ";", "|", "{", "}", "é", "😀", "\ufeff", "\u00a0", "007", "1", "1.5", "NaN", "true",
		"sep=", "PartitionKey", `W/"datetime'`,
		// Keys cannot have these.
		"\t", "\r", "\n", "\r\n", "\x00", "\\", "\u0085",
	}
	names = []string{"A", "a", "etag", "timestamp", "partitionkey", "Row_Key", "items", "value", "odata", "Column4", "_", "語"}
)

func randomText(random *rand.Rand) (text string) {
	for range random.IntN(4) {
		text += pieces[random.IntN(len(pieces))]
	}
	return text
}

func randomEntity(random *rand.Rand) client.Entity {
	key := func() string {
		return strings.Map(func(r rune) rune {
			if strings.ContainsRune("\t\r\n\x00\\/\u0085", r) {
				return -1
			}
			return r
		}, randomText(random))
	}
	e := client.Entity{PartitionKey: key(), RowKey: key(), Timestamp: stamp}
	for _, i := range random.Perm(len(names))[:random.IntN(6)] {
		values := []any{
			randomText(random), randomText(random), random.IntN(2) == 0, int32(random.Uint32()), int64(random.Uint64()), int64(random.IntN(9)),
			math.Float64frombits(random.Uint64()), float64(random.IntN(9999)) / 1000, math.NaN(), math.Inf(1), math.Inf(-1), math.SmallestNonzeroFloat64,
			time.Unix(random.Int64N(1<<37)-1<<33, random.Int64N(1e7)*100).UTC(), time.Date(1601, 1, 1, 0, 0, 0, 0, time.UTC),
			client.GUID{3: byte(random.Uint32())}, []byte(randomText(random)), []byte{0xfb, byte(random.Uint32())},
			math.Float32frombits(random.Uint32()), float32(random.IntN(9999)) / 1000, float32(math.Inf(-1)), float32(math.SmallestNonzeroFloat32),
			client.NewDecimal(int64(random.Uint64()), random.IntN(39)), client.NewDecimal(random.Int64N(9999)*10, 3),
			client.DateTimeOffset{Time: time.Unix(random.Int64N(1<<37), random.Int64N(1e7)*100).In(time.FixedZone("", 1800*(random.IntN(57)-28)))},
		}
		e.Set(names[i], values[random.IntN(len(values))])
	}
	return e
}

func TestEveryFormatKeepsEveryValue(t *testing.T) {
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		var want []client.Entity
		for range random.IntN(40) {
			e := randomEntity(random)
			if !slices.ContainsFunc(want, func(o client.Entity) bool { return o.PartitionKey == e.PartitionKey && o.RowKey == e.RowKey }) {
				want = append(want, e)
			}
		}
		for _, format := range []Format{JSONLines, JSON, CSV, TSV, Parquet} {
			file := written(t, format, want...)
			im := NewImport(strings.NewReader(file), Options{Format: format})
			var got []client.Entity
			_, err := im.Check(t.Context(), func(fault *RowError) error { return fault })
			if err == nil {
				err = im.Entities(t.Context(), func(e client.Entity, _ int) error {
					e.Timestamp, e.Properties = stamp, slices.Clone(e.Properties)
					got = append(got, e)
					return nil
				})
			}
			im.Close()
			options := cmp.Options{
				cmpopts.EquateNaNs(), cmpopts.EquateEmpty(),
				cmpopts.EquateComparable(client.Decimal{}), cmp.Transformer("text", client.DateTimeOffset.String),
			}
			if format == CSV || format == TSV || format == Parquet {
				options = append(options, cmpopts.SortSlices(func(a, b client.Property) bool { return a.Name < b.Name }))
			}
			if diff := cmp.Diff(want, got, options); err != nil || diff != "" {
				t.Fatalf("seed %d, %s: %v\n%s\n%s", seed, format, err, diff, file)
			}
		}
	}
}

func TestNoCellOfACSVIsAFormula(t *testing.T) {
	for text, want := range map[string]string{
		"=1+1": "'=1+1", "+1": "'+1", "-1+1": "'-1+1", "@SUM(A1)": "'@SUM(A1)", "\t=1": "'\t'=1", "\r=1": "'\r'=1", " =1": "' =1", "＝1": "'＝1",
		"'=1": "''=1", `a",=1`: `a",=1`, "'a": "'a", "-1.5": "-1.5",
		"x;=1+1;y": "x;'=1+1;y", "x\n=2+2;": "x\n'=2+2;", "x\t @a;;-b": "x\t' @a;;'-b", `x;"=1`: `x;'"=1`, "x;'=1": "x;''=1", "x;'y": "x;'y",
	} {
		e := client.Entity{PartitionKey: text, RowKey: text, Properties: []client.Property{{Name: "X", Value: text}}}
		row := must.Get(csv.NewReader(strings.NewReader(written(t, CSV, e))).ReadAll())[1]
		if row[0] != want || row[1] != want || row[3] != want {
			t.Errorf("%q: got %q, want %q", text, row, want)
		}
	}
}

func TestEveryShortTextComesBackFromItsGuards(t *testing.T) {
	texts := []string{""}
	for i := 0; len(texts[i]) < 5; i++ {
		for _, c := range "';\n=-1 \"" {
			texts = append(texts, texts[i]+string(c))
		}
	}
	for _, text := range texts {
		if got, _ := unguard(guard(text)); got != text {
			t.Fatalf("%q came back as %q", text, got)
		}
	}
}

func TestAKeyMayStartLikeAByteOrderMark(t *testing.T) {
	e := client.Entity{PartitionKey: "\ufeffp", RowKey: "r", Timestamp: stamp}
	if got := readFrom(strings.NewReader(written(t, CSV, e)), Options{}); len(got.entities) != 1 || got.entities[0] != describe(e) {
		t.Errorf("got %q and %q", got.entities, got.faults)
	}
}

func TestTheLargestEntityFitsInARow(t *testing.T) {
	e := client.Entity{Timestamp: stamp}
	for i := range 16 {
		e.Set(fmt.Sprint("X", i), strings.Repeat("\x01", 32700))
	}
	if got := readFrom(strings.NewReader(written(t, JSONLines, e)), Options{Format: JSONLines}); len(got.entities) != 1 {
		t.Errorf("got %q", got.faults)
	}
}

func TestWhatAFormatCannotHoldIsRefused(t *testing.T) {
	failure := errors.New("lost the server")
	for want, entities := range map[string]Entities{
		failure.Error(): func(yield func(client.Entity, error) bool) {
			_ = yield(client.Entity{}, nil) && yield(client.Entity{}, failure)
		},
		"no format can hold": func(yield func(client.Entity, error) bool) {
			yield(client.Entity{Properties: []client.Property{{Name: "X", Value: 1i}}}, nil)
		},
	} {
		for _, format := range []Format{JSON, CSV} {
			var out bytes.Buffer
			if err := Write(&out, format, entities, ""); err == nil || !strings.Contains(err.Error(), want) || bytes.HasSuffix(out.Bytes(), []byte("\n")) {
				t.Errorf("%s: got %v and %q, want %q", format, err, &out, want)
			}
		}
	}
	var wide client.Entity
	for i := range mostCSVProperties + 1 {
		wide.Properties = append(wide.Properties, client.Property{Name: fmt.Sprint("X", i), Value: true})
	}
	err := Write(io.Discard, CSV, func(yield func(client.Entity, error) bool) { yield(wide, nil) }, "")
	if err == nil || !strings.Contains(err.Error(), "too wide") {
		t.Errorf("got %v", err)
	}
}
