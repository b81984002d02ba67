package transfer

import (
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/encoding"

	"trestle/client"
	"trestle/proto/entity"
	"trestle/test/must"
)

func withValues(values ...any) (entities []client.Entity) {
	for i, value := range values {
		entities = append(entities, client.Entity{PartitionKey: "p", RowKey: fmt.Sprint(i), Timestamp: stamp.Truncate(time.Second)})
		if value != nil {
			entities[i].Set("X", value)
		}
	}
	return entities
}

func openWritten(file string) *parquet.File {
	return must.Get(parquet.OpenFile(strings.NewReader(file), int64(len(file))))
}

func wantParquetKeeps(t *testing.T, entities []client.Entity) *parquet.File {
	t.Helper()
	file := written(t, Parquet, entities...)
	got := readFrom(strings.NewReader(file), Options{Format: Parquet})
	if !slices.EqualFunc(entities, got.entities, func(e client.Entity, got string) bool { return describe(e) == got }) || got.faults != nil {
		t.Errorf("got %.200q and %q", got.entities[:min(9, len(got.entities))], got.faults)
	}
	return openWritten(file)
}

func TestTheColumnsOfParquet(t *testing.T) {
	const micros = "TIMESTAMP(isAdjustedToUTC=true,unit=MICROS)"
	decimal := func(text string) client.Decimal { return must.Get(client.ParseDecimal(text)) }
	for want, values := range map[string][]any{
		"":                                       {},
		"X STRING":                               {nil, "", nil, "a"},
		"X BYTE_ARRAY":                           {[]byte{}, nil, []byte{0xff}},
		"X BOOLEAN":                              {false, nil, true},
		"X INT(32,true)":                         {int32(math.MinInt32), int32(0)},
		"X INT(64,true)":                         {int64(math.MinInt64), int64(math.MaxInt64), int64(0)},
		"X DOUBLE":                               {math.NaN(), math.Inf(-1), math.Copysign(0, -1)},
		"X FLOAT":                                {float32(0.1)},
		"X UUID":                                 {client.GUID{}, client.GUID{1, 15: 2}},
		"X " + micros:                            {entity.MinTicks.Time(), time.UnixMicro(-1)},
		"X " + micros + ", X@nanos INT(32,true)": {(entity.MinTicks + 1).Time(), entity.MaxTicks.Time(), time.Unix(0, -100), time.Unix(0, 0)},
		"X " + micros + ", X@offset INT(32,true)": {client.DateTimeOffset{Time: time.Unix(0, 0).In(time.FixedZone("", -9000))}},
		"X DECIMAL(38,2)":                         {decimal("-0.50"), decimal("0.00"), decimal("-" + strings.Repeat("9", 36) + ".99")},
		"X DECIMAL(38,3), X@scale INT(32,true)":   {decimal("100"), decimal("-1.50"), decimal("0.001")},
		"X DECIMAL(38,38)":                        {decimal("0." + strings.Repeat("1", 38))},
		"X@Decimal STRING":                        {decimal(strings.Repeat("9", 38)), decimal("0.5")},
		"X@Int32 INT(32,true), X@String STRING":   {int32(1), "1", nil},
	} {
		var got []string
		for _, field := range wantParquetKeeps(t, withValues(values...)).Schema().Fields() {
			got = append(got, field.Name()+" "+field.Type().String())
		}
		if want = strings.TrimSuffix("PartitionKey STRING, RowKey STRING, Timestamp "+micros+", "+want, ", "); strings.Join(got, ", ") != want {
			t.Errorf("got %q, want %s", got, want)
		}
	}
}

func TestParquetHasNoBoundsThatANaNBreaks(t *testing.T) {
	for _, c := range []struct {
		last    float64
		bounded bool
	}{{2, true}, {math.NaN(), false}} {
		if bounds := wantParquetKeeps(t, withValues(1.0, c.last)).Metadata().RowGroups[0].Columns[3].MetaData.Statistics; (len(bounds.MaxValue) > 0) != c.bounded {
			t.Errorf("with %v, got %+v", c.last, bounds)
		}
	}
}

func TestWideAndLongParquet(t *testing.T) {
	entities := numbered(2*batchRows + 1)
	for i := range 2000 {
		entities[i%len(entities)].Set(fmt.Sprint("C", i%len(entities), "_", i), int32(i))
	}
	wantParquetKeeps(t, entities)

	entities = numbered(40)
	for i := range 15 * len(entities) {
		entities[i/15].Set(fmt.Sprint("B", i%15), slices.Repeat([]byte{byte(i)}, entity.MaxBinaryBytes))
	}
	if groups := wantParquetKeeps(t, entities).RowGroups(); len(groups) != 2 {
		t.Errorf("38 MiB are in %d row groups", len(groups))
	}

	layout := newParquetLayout()
	for i := range maxColumns - 2 {
		if err := layout.see(entity.Property{Name: fmt.Sprint(i), Value: entity.Int32(0)}); (err != nil) != (i == maxColumns-3) {
			t.Fatalf("property %d: %v", i, err)
		}
	}
}

// foreignParquet has a column Id that counts from 1, and one with these values.
func foreignParquet(name string, node parquet.Node, codec compress.Codec, values ...parquet.Value) string {
	var file strings.Builder
	root := orderedGroup{fields: append(parquet.Group{"Id": parquet.Int(64)}.Fields(), parquet.Group{name: node}.Fields()...)}
	w := parquet.NewWriter(&file, parquet.NewSchema("schema", root), parquet.Compression(codec), parquet.MaxRowsPerRowGroup(2))
	for i, v := range values {
		defined := 0
		if !v.IsNull() && !node.Required() {
			defined = 1
		}
		must.Get(w.WriteRows([]parquet.Row{{parquet.Int64Value(int64(i+1)).Level(0, 0, 0), v.Level(0, defined, 1)}}))
	}
	must.Get(0, w.Close())
	return file.String()
}

func TestOtherToolsParquet(t *testing.T) {
	column := func(node parquet.Node, values ...any) string {
		var converted []parquet.Value
		for _, v := range values {
			converted = append(converted, parquet.ValueOf(v))
		}
		return foreignParquet("X", node, &parquet.Snappy, converted...)
	}
	as := func(typ entity.Type) Options { return Options{Types: map[string]entity.Type{"X": typ}} }
	unsigned, bytes := column(parquet.Uint(64), 7, -1), column(parquet.Leaf(parquet.ByteArrayType), "é", "\xff")
	nested, cents := column(parquet.Repeated(parquet.Int(64)), 1), column(parquet.Decimal(2, 9, parquet.Int32Type), int32(-5), int32(1500))
	const etag = `W/"datetime'2026-03-06T08%3A00%3A01Z'"`
	cases := byID(map[string]fileCase{
		"a dictionary": {file: column(parquet.Optional(parquet.Encoded(parquet.String(), &parquet.RLEDictionary)), "a", nil, "a"), entities: lines("p/1 X:String=a", "p/2", "p/3 X:String=a")},
		"not UTF-8":    {file: column(parquet.String(), "\xff"), faults: lines(`line 1, column "X": the value is not UTF-8`)},
		"a huge value": {file: column(parquet.String(), strings.Repeat("a", maxRowBytes+1), "b"), entities: lines("p/2 X:String=b"), faults: lines("line 1: the row is longer")},
		"8 bits":       {file: column(parquet.Uint(8), int32(255)), entities: lines("p/1 X:Int32=255")},
		"32 bits":      {file: column(parquet.Uint(32), int32(-1)), entities: lines("p/1 X:Int64=4294967295")},
		"64 bits":      {file: unsigned, entities: lines("p/1 X:Int64=7"), faults: lines(`line 2, column "X": 18446744073709551615 is out of the range of the type Int64`)},
		"as text":      {file: unsigned, options: as(entity.TypeString), entities: lines("p/1 X:String=7", "p/2 X:String=18446744073709551615")},
		"decimals":     {file: cents, entities: lines("p/1 X:Decimal=-0.05", "p/2 X:Decimal=15.00"), note: "which Azure lacks"},
		"as Doubles":   {file: cents, options: as(entity.TypeDouble), entities: lines("p/1 X:Double=-0.05", "p/2 X:Double=15")},
		"short bytes":  {file: column(parquet.Decimal(1, 20, parquet.ByteArrayType), "\x80", "\x00\x80"), entities: lines("p/1 X:Decimal=-12.8", "p/2 X:Decimal=12.8")},
		"floats for integers": {
			file: column(parquet.Leaf(parquet.DoubleType), 1e15, 1.125), options: as(entity.TypeInt64),
			entities: lines("p/1 X:Int64=1000000000000000"), faults: lines(`line 2, column "X": "1.125" is not a valid Int64`),
		},
		"dates": {
			file:     column(parquet.Date(), int32(-1), int32(-719162)),
			entities: lines("p/1 X:DateTime=1969-12-31T00:00:00Z"), faults: lines(`line 2, column "X": 0001-01-01T00:00:00Z is out of the range`),
		},
		"milliseconds": {file: column(parquet.Timestamp(parquet.Millisecond), -1, math.MaxInt64), entities: lines("p/1 X:DateTime=1969-12-31T23:59:59.999Z"), faults: lines("line 2")},
		"nanoseconds": {
			file:     column(parquet.Timestamp(parquet.Nanosecond), 100, 101),
			entities: lines("p/1 X:DateTime=1970-01-01T00:00:00.0000001Z"), faults: lines(`line 2, column "X": 1970-01-01T00:00:00.000000101Z is finer`),
		},
		"INT96":         {file: column(parquet.Leaf(parquet.Int96Type), deprecated.Int96{4, 1, julianDay1970 - 1}), entities: lines("p/1 X:DateTime=1969-12-31T00:00:04.2949673Z")},
		"a time of day": {file: column(parquet.Time(parquet.Millisecond), int32(34200500), int32(86400000)), entities: lines("p/1 X:String=09:30:00.5", "p/2 X:String=24:00:00")},
		"bytes":         {file: bytes, entities: lines("p/1 X:Binary=w6k=", "p/2 X:Binary=/w==")},
		"bytes as text": {file: bytes, options: as(entity.TypeString), entities: lines("p/1 X:String=é"), faults: lines(`line 2, column "X": the value is not UTF-8`)},
		"a list":        {file: nested, faults: lines(`stopped: column "X": entities are flat, but this is a list, a map or a struct: leave it out with --ignore "X"`)},
		"ignored":       {file: nested, options: Options{Ignore: lines("x")}, entities: lines("p/1")},
		"an ETag":       {file: foreignParquet("ETag", parquet.String(), &parquet.Snappy, parquet.ValueOf(etag)), entities: lines("p/1"), note: "ETags are not kept"},
		"row numbers":   {file: foreignParquet(pandasIndex, parquet.Int(64), &parquet.Snappy, parquet.ValueOf(4)), entities: lines("p/1"), note: "pandas"},
		"a like name":   {file: foreignParquet("Id@scale", parquet.Int(64), &parquet.Snappy, parquet.ValueOf(4)), entities: lines("p/1 Id_scale:Int64=4")},
	})
	for _, codec := range []compress.Codec{&parquet.Uncompressed, &parquet.Gzip, &parquet.Brotli, &parquet.Zstd, &parquet.Lz4Raw} {
		file := foreignParquet("X", parquet.Optional(parquet.String()), codec, parquet.ValueOf("a"), parquet.NullValue(), parquet.NullValue())
		cases[codec.String()] = fileCase{file: file, options: Options{Partition: new("p"), RowKey: "Id"}, entities: lines("p/1 X:String=a", "p/2", "p/3")}
	}
	cases["a null key"] = fileCase{
		file: column(parquet.Optional(parquet.String()), "", nil), options: Options{PartitionKey: "X", RowKey: "Id"},
		entities: lines("/1"), faults: lines(`line 2, column "X": the key is null`),
	}
	cases["a float for a key"] = fileCase{
		file: column(parquet.Leaf(parquet.DoubleType), float64(1<<53-1), -float64(1<<53), math.NaN()), options: Options{PartitionKey: "X", RowKey: "Id"},
		entities: lines("9007199254740991/1"), faults: lines(`line 2, column "X": the key -9`, `line 3, column "X": the key is null`),
	}
	cases["no keys"] = fileCase{file: cents, faults: lines(`stopped: there is no "PartitionKey" and no "RowKey"`)}
	runCases(t, Parquet, cases)
	wantParquetKeeps(t, []client.Entity{{Properties: []client.Property{{Name: "ETag", Value: etag}, {Name: pandasIndex, Value: true}}}})
}

// Before 0.32.1, the library misread a run that does not fill its last byte.
func TestRunsOfBooleans(t *testing.T) {
	const threeTrueThenFiveFalse = "\x04\x00\x00\x00\x06\x01\x0a\x00"
	if got := must.Get(parquet.RLE.DecodeBoolean(nil, []byte(threeTrueThenFiveFalse))); !slices.Equal(got, []byte{0b111}) {
		t.Errorf("got %b", got)
	}
}

// The library loses a page if its codec moves to a larger buffer, so none may when the page only just fits.
func TestNoCodecLeavesABufferThatFits(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, size := range []int{4 << 10, 64 << 10, 256 << 10} {
		var page []byte
		for len(page) < size {
			page = fmt.Appendf(page, "row %d, ", random.IntN(size))
		}
		page = page[:size]
		for _, id := range parquetCodecs {
			codec, buffer := parquet.LookupCompressionCodec(id), make([]byte, size)
			if must.Get(codec.Decode(buffer, must.Get(codec.Encode(nil, page)))); !slices.Equal(buffer, page) {
				t.Errorf("%v, with %d bytes", id, size)
			}
		}
	}
}

// swelling writes pages that unpack to more than they say.
type swelling struct{ compress.Codec }

func (s swelling) Encode(dst, src []byte) ([]byte, error) {
	return s.Codec.Encode(dst, append(slices.Clone(src), 0))
}

func TestParquetPagesAreCheckedBeforeTheyAreRead(t *testing.T) {
	cases := map[string]fileCase{}
	for codec, why := range map[compress.Codec]string{
		&parquet.Gzip: "a page is larger", &parquet.Brotli: "a page is larger", &parquet.Zstd: "decompressed size exceeds",
		&parquet.Snappy: "a page is larger", &parquet.Lz4Raw: "lz4: invalid source",
	} {
		file := foreignParquet("X", parquet.Int(64), swelling{codec}, parquet.ValueOf(1))
		cases[codec.String()] = fileCase{file: file, faults: lines("stopped: the file is cut short, damaged or not Parquet: " + why)}
	}
	// A page's header starts with its type and its size, here made 512 MiB. The footer's offsets no longer matter.
	file := foreignParquet("X", parquet.Int(64), &parquet.Snappy, parquet.ValueOf(1))
	cases["a large page"] = fileCase{file: file[:7] + "\x80\x80\x80\x80\x04" + file[8:], faults: lines("stopped: a page unpacks to more than")}
	cases["encrypted"] = fileCase{file: strings.ReplaceAll(file, "PAR1", "PARE"), faults: lines("stopped: the file is encrypted")}
	runCases(t, Parquet, byID(cases))

	for _, change := range []int64{-1, 1} {
		file := written(t, Parquet, numbered(3)...)
		opened := openWritten(file)
		metadata := opened.Metadata()
		for _, rows := range []*int64{&metadata.NumRows, &metadata.RowGroups[0].NumRows} {
			*rows += change
			if err := checkPages(t.Context(), io.NewSectionReader(strings.NewReader(file), 0, int64(len(file))), metadata, opened.Root().Columns()); err == nil {
				t.Errorf("a count of rows that is off by %d passes", change)
			}
		}
	}
}

func FuzzParquet(f *testing.F) {
	f.Add(written(f, Parquet, withValues("a", 1.5, stamp, client.NewDecimal(15, 1), client.GUID{1})...))
	f.Add(describedParquet("ARROW:schema", arrowPeriod, 1))
	for _, encoding := range []encoding.Encoding{&parquet.RLEDictionary, &parquet.DeltaByteArray} {
		f.Add(foreignParquet("X", parquet.Optional(parquet.Encoded(parquet.String(), encoding)), &parquet.Lz4Raw, parquet.ValueOf("a")))
	}
	f.Add(strings.ReplaceAll(written(f, Parquet), parquetCreator, "another"))
	f.Fuzz(func(t *testing.T, file string) {
		fuzzFormat(t, file, Parquet)
		readFrom(strings.NewReader(file), Options{Format: Parquet, Partition: new("p"), RowKey: "Id"})
	})
}
