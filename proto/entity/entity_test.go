package entity

import (
	"encoding/hex"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"trestle/proto/errcode"
	"trestle/proto/keys"
)

var everyType = []Property{
	{"S", String("é")}, {"B", Boolean(true)}, {"I", Int32(-2)}, {"L", Int64(math.MinInt64)}, {"D", Double(1.5)},
	{"T", DateTime(MinTicks)}, {"G", GUID([16]byte{15: 1})}, {"X", Binary([]byte{0, 255})},
}

// Stored data depends on every byte here.
func TestStoredFormIsPermanent(t *testing.T) {
	const want = "0000000000000102" + "01015302c3a9" + "0201420102" + "0301490103" + "04014c0affffffffffffffffff01" +
		"0501440980808080808080f87f" + "06015409fffff3d3daf7d89d03" + "0701471000000000000000000000000000000001" + "0801580200ff"
	row := Row{Position: keys.Position("p", "r"), Value: AppendValue(nil, 0x0102, EncodeProperties(everyType))}
	if got := hex.EncodeToString(row.Value); got != want {
		t.Errorf("got %s\nwant %s", got, want)
	}
	e, err := row.Decode()
	if err != nil || e.PartitionKey != "p" || e.RowKey != "r" || e.Timestamp != 0x0102 || !slices.Equal(e.Properties, everyType) {
		t.Errorf("decoded as %+v, %v", e, err)
	}
}

func TestRowIsReadWithoutDecoding(t *testing.T) {
	row := Row{Position: keys.Position("p", "r"), Value: AppendValue(nil, 7, EncodeProperties(everyType))}
	for _, p := range append([]Property{{PartitionKey, String("p")}, {RowKey, String("r")}, {Timestamp, DateTime(7)}}, everyType...) {
		if got, ok := row.Lookup(p.Name); !ok || got != p.Value {
			t.Errorf("%s: got %v, %v", p.Name, got, ok)
		}
	}
	if _, ok := row.Lookup("s"); ok {
		t.Error("names are not case-sensitive")
	}
	row.Value = row.AppendProjection(nil, map[string]bool{"X": true, "B": true, "Absent": true})
	if e, _ := row.Decode(); e.Timestamp != 7 || !slices.Equal(e.Properties, []Property{everyType[1], everyType[7]}) {
		t.Errorf("projected to %+v", e)
	}
}

func TestTruncatedPropertiesAreAnError(t *testing.T) {
	encoded := EncodeProperties([]Property{{"Name", String("text")}})
	for end := 1; end < len(encoded); end++ {
		if _, err := DecodeProperties(encoded[:end]); err == nil {
			t.Errorf("the first %d bytes decoded", end)
		}
	}
}

func TestSizeFollowsAzuresFormula(t *testing.T) {
	e := Entity{PartitionKey: "🚂", RowKey: "r", Properties: everyType}
	if got, want := e.Size(), 4+2*3+8*(8+2)+(4+2)+1+4+8+8+8+16+(4+2); got != want {
		t.Errorf("got %d, want %d", got, want)
	}
}

func numbered(count int, value Value) []Property {
	properties := make([]Property, count)
	for i := range properties {
		properties[i] = Property{fmt.Sprintf("P%03d", i), value}
	}
	return properties
}

func TestLimits(t *testing.T) {
	one := func(name string, value Value) Entity { return Entity{Properties: []Property{{name, value}}} }
	ofSize := func(size int) Entity {
		e := Entity{Properties: append(numbered(15, Binary(make([]byte, MaxBinaryBytes))), Property{"Z", Binary(nil)})}
		e.Properties[15].Value = Binary(make([]byte, size-e.Size()))
		return e
	}
	for name, c := range map[string]struct {
		entity Entity
		want   errcode.Code
	}{
		"longest key":         {Entity{RowKey: strings.Repeat("🚂", 512)}, ""},
		"long key":            {Entity{RowKey: strings.Repeat("🚂", 512) + "a"}, errcode.OutOfRangeInput},
		"slash in key":        {Entity{PartitionKey: "a/b"}, errcode.OutOfRangeInput},
		"C1 control in key":   {Entity{PartitionKey: "\u009f"}, errcode.OutOfRangeInput},
		"surrogate in key":    {Entity{PartitionKey: "\xed\xa0\xbd"}, errcode.InvalidInput},
		"Unicode name":        {one("_größe1", Int32(1)), ""},
		"leading digit":       {one("1a", Int32(1)), errcode.PropertyNameInvalid},
		"hyphen":              {one("a-b", Int32(1)), errcode.PropertyNameInvalid},
		"system name":         {one(Timestamp, Int32(1)), errcode.PropertyNameInvalid},
		"longest name":        {one(strings.Repeat("n", 255), Int32(1)), ""},
		"long name":           {one(strings.Repeat("n", 256), Int32(1)), errcode.PropertyNameTooLong},
		"longest string":      {one("S", String(strings.Repeat("港", MaxStringLength))), ""},
		"long string":         {one("S", String(strings.Repeat("a", MaxStringLength+1))), errcode.PropertyValueTooLarge},
		"invalid string":      {one("S", String("\xff")), errcode.InvalidInput},
		"long binary":         {one("X", Binary(make([]byte, MaxBinaryBytes+1))), errcode.PropertyValueTooLarge},
		"before 1601":         {one("T", DateTime(MinTicks-1)), errcode.OutOfRangeInput},
		"no value":            {one("V", Value{}), errcode.InvalidInput},
		"repeated name":       {Entity{Properties: []Property{{"A", Int32(1)}, {"A", Int32(1)}}}, errcode.DuplicatePropertiesSpecified},
		"most properties":     {Entity{Properties: numbered(252, Int32(1))}, ""},
		"too many properties": {Entity{Properties: numbered(253, Int32(1))}, errcode.TooManyProperties},
		"largest entity":      {ofSize(MaxEntityBytes), ""},
		"large entity":        {ofSize(MaxEntityBytes + 1), errcode.EntityTooLarge},
	} {
		if err := c.entity.Check(); c.want == "" && err != nil || c.want != "" && !errcode.Is(err, c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}

func TestTicksAndETags(t *testing.T) {
	for text, want := range map[string]string{
		"1601-01-01T00:00:00Z":         "1601-01-01T00:00:00Z",
		"1969-12-31T23:59:59.9999999Z": "1969-12-31T23:59:59.9999999Z",
		"9999-12-31T23:59:59.9999999Z": "9999-12-31T23:59:59.9999999Z",
		"2020-02-03T04:05:06.2830000Z": "2020-02-03T04:05:06.283Z",
		"2020-02-03T04:05:06+01:00":    "2020-02-03T03:05:06Z",
		"2020-02-03T04:05":             "2020-02-03T04:05:00Z",
	} {
		ticks, ok := ParseTicks(text)
		if !ok || ticks.String() != want || ticks < MinTicks || ticks > MaxTicks {
			t.Errorf("%s: got %s, %v", text, ticks, ok)
		}
		if back, err := ParseIfMatch(ticks.ETag()); err != nil || *back != ticks {
			t.Errorf("%s did not come back: %v", ticks.ETag(), err)
		}
	}
	at := TicksOf(time.Date(2021, 5, 26, 15, 47, 53, 290869899, time.UTC))
	if got, want := at.ETag(), `W/"datetime'2021-05-26T15%3A47%3A53.2908698Z'"`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

var kibibyte = append(numbered(3, Int64(1<<40)), Property{"Payload", Binary(make([]byte, 900))})

func BenchmarkEncodeProperties(b *testing.B) {
	for b.Loop() {
		EncodeProperties(kibibyte)
	}
}

func BenchmarkDecodeRow(b *testing.B) {
	row := Row{Position: keys.Position("partition", "row"), Value: AppendValue(nil, 1, EncodeProperties(kibibyte))}
	for b.Loop() {
		if _, err := row.Decode(); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkMerged(b *testing.B) {
	stored, changes := numbered(20, Int32(1)), numbered(3, Int32(2))
	for b.Loop() {
		Rules{}.Merged(stored, changes)
	}
}
