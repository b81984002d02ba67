package transfer

import (
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"

	"trestle/proto/entity"
	"trestle/test/must"
)

// byID reads files whose RowKey is the column Id.
func byID(cases map[string]fileCase) map[string]fileCase {
	for name, c := range cases {
		c.options.Partition, c.options.RowKey = new("p"), "Id"
		cases[name] = c
	}
	return cases
}

func TestWhatAReadingAssumesOrDropsIsSaid(t *testing.T) {
	const dotted = "Id,X\n1,01.02.2026"
	february, typed := lines("p/1 X:DateTime=2026-02-01T00:00:00Z"), map[string]entity.Type{"X": entity.TypeDateTime}
	runCases(t, CSV, byID(map[string]fileCase{
		"dots":              {file: dotted, entities: february, note: "day is assumed to come first"},
		"dots, typed":       {file: dotted, options: Options{Types: typed}, entities: february, note: "day is assumed to come first"},
		"dots, month first": {file: dotted, options: Options{DateOrder: MonthFirst}, entities: lines("p/1 X:DateTime=2026-01-02T00:00:00Z")},
		"dots, against the order": {
			file: "Id,X\n1,17.05.2026", options: Options{DateOrder: MonthFirst, Types: typed}, faults: lines(`line 2, column "X": "17.05.2026" is not`),
		},
		"an offset":  {file: "Id,X\n1,2026-05-17T00:30:00+02:00", entities: lines("p/1 X:DateTime=2026-05-16T22:30:00Z"), note: `--type "X=DateTimeOffset"`},
		"versions":   {file: "Id,X\n1,1.1\n2,1.10", entities: lines("p/1 X:String=1.1", "p/2 X:String=1.10"), note: "would be one number"},
		"last zeros": {file: "Id,X\n1,1.9\n2,1.10", entities: lines("p/1 X:Double=1.9", "p/2 X:Double=1.1"), note: "lose their last zeros"},
		"rounded":    {file: "Id,X\n1,4.11111E+15", entities: lines("p/1 X:Double=4.11111e+15"), note: "a spreadsheet has rounded"},
		"a rounded key": {
			file: "Id;X\n1;a\n6,38E+17;b", entities: lines("p/1 X:String=a", "p/6,38E+17 X:String=b"), note: `"Id" has "6,38E+17" on line 3, which may be`,
		},
		"no century": {
			file: "Id,X\n1,5/17/24 9:30\n2,17-May-24", options: Options{Types: typed},
			faults: lines(`line 2, column "X": "5/17/24 9:30" has no century`, `line 3, column "X": "17-May-24" has no century`),
		},
	}))
	runCases(t, CSV, map[string]fileCase{"a rounded key in an export": {
		file: "PartitionKey,RowKey,Timestamp\np,6.38E+17,2026-05-17T09:30:00Z", entities: lines("p/6.38E+17"), note: `"RowKey" has "6.38E+17" on line 2`,
	}})
}

func TestJoinedFiles(t *testing.T) {
	const first = "Id,A,B\n1,a,b\n"
	both, refused := lines("p/1 A:String=a B:String=b", "p/2 A:String=c B:String=d"), lines("stopped: line 3: this is a header with other columns")
	runCases(t, CSV, byID(map[string]fileCase{
		"marks":             {file: "\ufeff" + first + "\ufeff\"Id\",A,B\n2,c,d", entities: both, note: "repeat the header"},
		"a mark on a row":   {file: first + "\ufeff2,c,d", entities: both, note: "byte-order mark"},
		"another case":      {file: first + "ID, a ,b,\n2,c,d", entities: both, note: "repeat the header"},
		"another order":     {file: first + "Id,B,A\n2,d,c", faults: refused},
		"the key moved":     {file: first + "B,Id,A\nd,2,c", faults: refused},
		"other columns":     {file: first + "Id,C\n2,c", faults: refused},
		"a key like a name": {file: "Id,A\nid,Indonesian", entities: lines("p/id A:String=Indonesian")},
	}))
	const export = "PartitionKey,RowKey,Timestamp,X,X@type\n"
	runCases(t, CSV, map[string]fileCase{
		"exports":            {file: export + "p,1,,a,String\n" + strings.ReplaceAll(export, "X", "Y"), faults: refused},
		"an entity so named": {file: export + "PartitionKey,RowKey,2026-05-17T09:30:00Z,,", entities: lines("PartitionKey/RowKey")},
	})
}

func TestStrayQuotesSwallowNoRows(t *testing.T) {
	const stray = "Id\tX\n1\t\"Al\n2\tBob\n3\t12\"\n4\tZed\n"
	runCases(t, TSV, byID(map[string]fileCase{
		"rows between": {file: stray, entities: lines("p/4 X:String=Zed"), faults: lines(`line 2, column "X": a quote joins lines 2 to 4`)},
		"neighbours":   {file: "Id,X,Y\n1,\"Al,a\n2,12\",b", faults: lines(`line 2, column "X": a quote joins lines 2 to 3`)},
		"if meant":     {file: stray, options: Options{AllowMultiline: true}, entities: lines("p/1 X:String=Al\n2\tBob\n3\t12", "p/4 X:String=Zed")},
		"plain lines":  {file: "Id,X\n1,\"a\nb\"", entities: lines("p/1 X:String=a\nb"), note: `"X" has cells of several lines, the first in lines 2 to 3`},
	}))
}

func TestBadBytesMakeABadRowInAnyEncoding(t *testing.T) {
	little := func(text string) string {
		return must.Get(unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewEncoder().String(text))
	}
	file := little("Id,X\n1,") + "\x3d\xd8" + little("\n2,\ufffd😀\n")
	good, bad := lines("p/2 X:String=\ufffd😀"), lines(`line 2, column "X": `+errEncoding.Error())
	runCases(t, CSV, byID(map[string]fileCase{
		"half a pair":                  {file: "\xff\xfe" + file, entities: good, faults: bad},
		"named UTF-16":                 {file: file, options: Options{Encoding: "utf-16le"}, entities: good, faults: bad},
		"half a unit":                  {file: little("\ufeffId,X\n1,a") + "b", faults: bad},
		"two low halves":               {file: little("\ufeffId,X\n1,") + "\x00\xdc\x00\xdc" + little("\n2,\ufffd😀\n"), entities: good, faults: bad},
		"half a unit that looks whole": {file: little("\ufeffId,X\n1,\ufd00") + "\xff", faults: bad},
		"big-endian":                   {file: "\xfe\xff\x00I\x00d\x00,\x00X\x00\n\x002\x00,\xff\xfd\xd8\x3d\xde\x00", entities: good},
		"UTF-8, marked":                {file: "\ufeffId,X\n1,\xe9\n2,\ufffd😀", entities: good, faults: bad},
		"Shift JIS":                    {file: "Id,X\n1,caf\xe9\n2,\x82\xa0", options: Options{Encoding: "shift_jis"}, entities: lines("p/2 X:String=あ"), faults: bad},
	}))
	long := strings.Repeat("a😀", 3000)
	got := readFrom(iotest.OneByteReader(strings.NewReader(little("\ufeffPartitionKey,RowKey,X\np,r,"+long))), Options{})
	if len(got.entities) != 1 || got.entities[0] != "p/r X:String="+long {
		t.Errorf("a pair that is cut between reads gives %.80q and %q", got.entities, got.faults)
	}
}
