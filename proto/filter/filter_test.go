package filter

import (
	"fmt"
	"math"
	"os"
	"strings"
	"testing"

	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/keys"
	"trestle/test/must"
)

type scriptLine struct{ where, filter, want string }

func readScript(t testing.TB, name string) []scriptLine {
	t.Helper()
	text := must.Get(os.ReadFile("testdata/" + name))
	var lines []scriptLine
	for i, line := range strings.Split(string(text), "\n") {
		if strings.TrimSpace(line) == "" || line[0] == '#' {
			continue
		}
		filter, want, ok := strings.Cut(line, " =>")
		if !ok {
			t.Fatalf("%s:%d has no =>", name, i+1)
		}
		lines = append(lines, scriptLine{fmt.Sprintf("%s:%d", name, i+1), filter, strings.TrimSpace(want)})
	}
	return lines
}

func mustParse(t testing.TB, text string) *Filter {
	t.Helper()
	f, err := Parse(text)
	if err != nil {
		t.Fatalf("%.200s: %v", text, err)
	}
	return f
}

func samples() []entity.Entity {
	at, _ := entity.ParseTicks("2024-02-29T08:15:00Z")
	id, _ := entity.ParseGUID("0f8fad5b-d9cb-469f-a165-70867728950e")
	var all []entity.Entity
	add := func(partitionKey, rowKey string, values map[string]entity.Value) {
		e := entity.Entity{PartitionKey: partitionKey, RowKey: rowKey, Timestamp: entity.Ticks(len(all))}
		for name, value := range values {
			e.Properties = append(e.Properties, entity.Property{Name: name, Value: value})
		}
		all = append(all, e)
	}
	add("p", "a", map[string]entity.Value{
		"Name": entity.String("o'clock"), "N": entity.Int32(7), "Big": entity.Int64(1<<53 + 1), "Ratio": entity.Double(0.5),
		"Open": entity.Boolean(true), "At": entity.DateTime(at + 1), "ID": id, "Data": entity.Binary([]byte{0, 0xff}),
	})
	add("p", "b", map[string]entity.Value{
		"Name": entity.String("😀"), "N": entity.Int64(7), "Big": entity.Int64(math.MinInt64), "Ratio": entity.Double(math.NaN()),
		"Open": entity.Boolean(false), "At": entity.DateTime(at), "Data": entity.Binary([]byte{0, 0xff, 0}),
	})
	add("q", "c", map[string]entity.Value{"Name": entity.String("Ａ"), "N": entity.Double(7), "Ratio": entity.Double(math.Inf(1))})
	add("q", "d", map[string]entity.Value{"N": entity.String("7"), "Open": entity.String("true"), "größe": entity.Int32(3)})
	return all
}

func stored(e entity.Entity) *entity.Row {
	return &entity.Row{
		Position: keys.Position(e.PartitionKey, e.RowKey),
		Value:    entity.AppendValue(nil, e.Timestamp, entity.EncodeProperties(e.Properties)),
	}
}

func TestMatch(t *testing.T) {
	for _, line := range readScript(t, "match.txt") {
		f := mustParse(t, line.filter)
		var matched []string
		for _, e := range samples() {
			if f.Match(&e) {
				matched = append(matched, e.RowKey)
			}
			if f.Match(&e) != f.Match(stored(e)) {
				t.Errorf("%s: entity %s and its stored form disagree", line.where, e.RowKey)
			}
		}
		if got := strings.Join(matched, " "); got != line.want {
			t.Errorf("%s: %s matches %q, want %q", line.where, line.filter, got, line.want)
		}
	}
}

func TestErrors(t *testing.T) {
	for _, line := range readScript(t, "errors.txt") {
		want := "InvalidInput: The filter is invalid at character " + line.want
		if _, err := Parse(line.filter); err == nil || err.Error() != want {
			t.Errorf("%s: %s\n got %v\nwant %s", line.where, line.filter, err, want)
		}
	}
}

func TestLimits(t *testing.T) {
	for name, atLimitPlus := range map[string]func(extra int) string{
		"length": func(extra int) string { return "A eq '" + strings.Repeat("x", MaxBytes-len("A eq ''")+extra) + "'" },
		"not":    func(extra int) string { return strings.Repeat("not ", MaxDepth+extra) + "A" },
		"right side": func(extra int) string {
			return strings.Repeat("true eq (", MaxDepth+extra) + "A" + strings.Repeat(")", MaxDepth+extra)
		},
		"chain": func(extra int) string {
			return strings.Repeat("(", MaxDepth+extra) + "A" + strings.Repeat(") or (RowKey eq 'x')", MaxDepth+extra)
		},
	} {
		mustParse(t, atLimitPlus(0))
		if _, err := Parse(atLimitPlus(1)); !errcode.Is(err, errcode.InvalidInput) {
			t.Errorf("%s past its limit: got %v, want InvalidInput", name, err)
		}
	}
	if _, err := Parse("A eq '\xed\xa0\x80'"); !errcode.Is(err, errcode.InvalidInput) {
		t.Errorf("a lone surrogate: got %v, want InvalidInput", err)
	}
}

func FuzzParse(f *testing.F) {
	for _, name := range []string{"match.txt", "errors.txt", "bounds.txt"} {
		for _, line := range readScript(f, name) {
			f.Add(line.filter)
		}
	}
	entities := samples()
	f.Fuzz(func(t *testing.T, text string) {
		parsed, err := Parse(text)
		if err != nil {
			if !errcode.Is(err, errcode.InvalidInput) {
				t.Fatalf("got %v, want InvalidInput", err)
			}
			return
		}
		checkBounds(t, text, parsed, entities)
	})
}

func BenchmarkParse(b *testing.B) {
	for b.Loop() {
		mustParse(b, "(PartitionKey eq 'p') and (N ge 7 or not Open) and Name ne ''")
	}
}

func BenchmarkMatch(b *testing.B) {
	f, row := mustParse(b, "PartitionKey eq 'p' and N ge 7 and Name ne ''"), stored(samples()[0])
	for b.Loop() {
		f.Match(row)
	}
}
