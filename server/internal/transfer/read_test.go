package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"trestle/client"
	"trestle/proto/entity"
	"trestle/server/internal/sdkvalue"
	"trestle/test/must"
)

// describe shows an entity as "partition/row Name:Type=value ...".
func describe(e client.Entity) string {
	text := e.PartitionKey + "/" + e.RowKey
	for _, p := range e.Properties {
		text += fmt.Sprintf(" %s:%s=%s", p.Name, must.Get(sdkvalue.Stored(p)).Type().Name(), must.Get(Text(p)))
	}
	return text
}

// outcome is all that an import of a file would do and say.
type outcome struct {
	entities, faults []string
	report           Report
}

func readFrom(from io.Reader, o Options) (got outcome) {
	o.Format = cmp.Or(o.Format, CSV)
	im := NewImport(from, o)
	defer im.Close()
	im.runBytes = 1 << 10
	var err error
	got.report, err = im.Check(context.Background(), func(fault *RowError) error {
		got.faults = append(got.faults, fault.Error())
		return nil
	})
	if err == nil {
		err = im.Entities(context.Background(), func(e client.Entity, _ int) error {
			got.entities = append(got.entities, describe(e))
			return nil
		})
	}
	if err != nil {
		got.faults = append(got.faults, "stopped: "+err.Error())
	}
	return got
}

// fileCase gives entities in full, and the start of each fault. A note need only be a part of one.
type fileCase struct {
	file     string
	options  Options
	entities []string
	faults   []string
	note     string
}

func runCases(t *testing.T, format Format, cases map[string]fileCase) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			c.options.Format = cmp.Or(c.options.Format, format)
			got := readFrom(strings.NewReader(c.file), c.options)
			if !slices.Equal(got.entities, c.entities) {
				t.Errorf("got the entities %q, want %q", got.entities, c.entities)
			}
			if !slices.EqualFunc(got.faults, c.faults, strings.HasPrefix) {
				t.Errorf("got the faults %q, want %q", got.faults, c.faults)
			}
			if !strings.Contains(strings.Join(got.report.Notes, "\n"), c.note) {
				t.Errorf("got the notes %q, want %q", got.report.Notes, c.note)
			}
		})
	}
}

func lines(items ...string) []string { return items }

func TestASpreadsheetGivesTheSameHoweverItIsSaved(t *testing.T) {
	const clean = "PartitionKey,RowKey,Name,Price,Made\nshop,007,Zoë,1234.5,2024-05-17\nshop,8,\"a,b\",2,2024-01-02\n"
	want := lines(
		"shop/007 Name:String=Zoë Price:Double=1234.5 Made:DateTime=2024-05-17T00:00:00Z",
		"shop/8 Name:String=a,b Price:Double=2 Made:DateTime=2024-01-02T00:00:00Z")
	edit := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	separated := func(by string, pairs ...string) string { return edit(append(pairs, "a,b", "a,b", ",", by)...) }
	utf16 := func(order unicode.Endianness) string {
		return must.Get(unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(separated("\t")))
	}
	cases := map[string]fileCase{
		"clean":                  {file: clean},
		"byte-order mark":        {file: "\ufeff" + clean},
		"UTF-16":                 {file: utf16(unicode.LittleEndian)},
		"UTF-16, big-endian":     {file: utf16(unicode.BigEndian)},
		"Windows-1252":           {file: edit("ë", "\xeb"), options: Options{Encoding: "windows-1252"}},
		"CRLF":                   {file: edit("\n", "\r\n")},
		"CR":                     {file: edit("\n", "\r")},
		"no final line end":      {file: strings.TrimSpace(clean)},
		"semicolons":             {file: separated(";")},
		"bars":                   {file: separated("|")},
		"sep line":               {file: "sep=~\r\n" + separated("~")},
		"given separator":        {file: separated("~"), options: Options{Separator: '~'}},
		"decimal comma":          {file: separated(";", "1234.5", "1.234,5"), note: "decimal comma"},
		"thousands":              {file: edit("1234.5", `"1,234.5"`)},
		"exponent":               {file: edit("1234.5", "1.2345E+03")},
		"case of the keys":       {file: edit("PartitionKey", "PARTITION KEY", "RowKey", "row_key")},
		"other names for keys":   {file: edit("PartitionKey", "Store", "RowKey", "Item no."), options: Options{PartitionKey: "store", RowKey: "Item no."}},
		"one partition":          {file: edit("PartitionKey,", "", "shop,", ""), options: Options{Partition: new("shop")}},
		"title":                  {file: "Stock; \"all\" of it\nAs of,today\n,,,,\n" + clean, note: "header is on line 4"},
		"empty rows":             {file: edit("\n", "\n\n,,,,\n  \n")},
		"spaces after separator": {file: separated(", "), note: "Spaces around cells"},
		"separator ends rows":    {file: edit("\n", ",\n")},
		"and not the header":     {file: edit("17\n", "17,\n", "02\n", "02,\n")},
		"joined files":           {file: edit("17\n", "17\nPartitionKey,RowKey,Name,Price,Made\n"), note: "repeat the header"},
		"day first":              {file: edit("2024-05-17", "17/05/2024", "2024-01-02", "02/01/2024"), note: "order dmy"},
		"month first":            {file: edit("2024-05-17", "5/17/2024 12:00:00 AM", "2024-01-02", "1/2/2024 0:00"), note: "order mdy"},
		"dots and names":         {file: edit("2024-05-17", "17.05.2024", "2024-01-02", "2 JAN 2024")},
		"offsets":                {file: edit("2024-05-17", "2024-05-17 05:30:00+0530", "2024-01-02", "2024/01/01T19:00-05")},
	}
	for name, c := range cases {
		c.entities = want
		cases[name] = c
	}
	runCases(t, CSV, cases)
}

func TestGuessingKeepsCodesAsText(t *testing.T) {
	// Each column is written with | between its values. A question is what the user must be asked.
	for column, want := range map[string]string{
		"1|-2|":                          "Int32",
		"1|3000000000":                   "Int64",
		"1|2.50|NaN|1e-7":                "Double",
		"0.1|0.30000000000000004":        "Double",
		"1.234|2.345":                    "Double",
		"TRUE|false":                     "Boolean",
		"2024-05-17T09:30:00.1234567Z":   "DateTime",
		"01/01/2024|02/02/2024":          "DateTime",
		client.GUID{1}.String():          "Guid",
		"1.10|1.1|2.0":                   "String",
		"1|007":                          "String",
		"1|00.5":                         "String",
		"1|12345678901234567890":         "String",
		"1|10000000000000000000":         "String",
		"0.5|9007199254740993":           "String",
		"9007199254740993|NaN":           "String",
		"0.12345678901234567890":         "String",
		"1e-400":                         "String",
		"+15550100":                      "String",
		"12E4":                           "String",
		"0x10|1_000":                     "String",
		"1|n/a":                          "String",
		"NaN":                            "String",
		"yes|no":                         "String",
		"1,2|3,4":                        "String",
		"192.168.100.200":                "String",
		"2024-05-17T09:30:00.123456789Z": "String",
		"2024-05-17 09:30:00.12345678":   "String",
		"2024-05-17 09:30:00|2024-05-17T09:30:00.5": "DateTime",
		"0001-01-01":                      "String",
		"13/01/2024|01/13/2024":           "String",
		"2024-02-30":                      "String",
		"01/02/24":                        "String",
		strings.Repeat("a", 32):           "String",
		"01/01/2024|01/02/2024":           "--date-order",
		"100,200|5":                       "--decimal",
		"555 123 456":                     "--decimal",
		"2024-05-17 25:00|2024-05-17 1:0": "String",
	} {
		file := "PartitionKey,RowKey,X\n"
		var asText []string
		for i, value := range strings.Split(column, "|") {
			file += fmt.Sprintf("p,%d,%q\n", i, value)
			asText = append(asText, fmt.Sprintf("p/%d X:String=%s", i, value))
		}
		got := readFrom(strings.NewReader(file), Options{})
		switch {
		case strings.HasPrefix(want, "--"):
			if len(got.faults) != 1 || !strings.Contains(got.faults[0], want) || got.entities != nil {
				t.Errorf("%s: got %q and %q, want a message with %s", column, got.entities, got.faults, want)
			}
		case got.faults != nil || !slices.Equal(got.report.Columns[2].Types, []entity.Type{must.Get(ParseType(want))}) || want == "String" && !slices.Equal(got.entities, asText):
			t.Errorf("%s: got %q and %q, want the type %s", column, got.entities, got.faults, want)
		}
	}
}

func TestTheSpellingsOfABoolean(t *testing.T) {
	// Case folding takes a long s for an s.
	for text, want := range map[string]any{"TRUE": true, "Yes": true, "1": true, "false": false, "NO": false, "0": false, "yeſ": nil, "falſe": nil} {
		if got, err := ParseValue(entity.TypeBoolean, text); (err != nil) != (want == nil) || err == nil && got != want {
			t.Errorf("%q gave %v, %v; want %v", text, got, err, want)
		}
	}
}

func TestSpreadsheets(t *testing.T) {
	const keys = "PartitionKey,RowKey,"
	runCases(t, CSV, map[string]fileCase{
		"a point between semicolons": {file: "PartitionKey;RowKey;X\np;r;1.234", faults: lines(`stopped: line 2, column "X": "1.234" may have a decimal mark`)},
		"decided by --decimal":       {file: "PartitionKey;RowKey;X\np;r;1.234", options: Options{Decimal: ','}, entities: lines("p/r X:Int32=1234")},
		"decided by another row":     {file: "PartitionKey;RowKey;X\np;r;1.234\np;s;0.5", entities: lines("p/r X:Double=1.234", "p/s X:Double=0.5")},
		"decided by --date-order":    {file: keys + "X\np,r,01/02/2024 1:05 PM", options: Options{DateOrder: DayFirst}, entities: lines("p/r X:DateTime=2024-02-01T13:05:00Z")},
		"why a column is text":       {file: keys + "X\np,r,1\np,s,n/a", entities: lines("p/r X:String=1", "p/s X:String=n/a"), note: `line 3 has "n/a"`},
		"text is kept as it is":      {file: keys + "X,Y,Z\np,r, a ,5\" disk,'=1", entities: lines(`p/r X:String= a  Y:String=5" disk Z:String='=1`)},
		"names":                      {file: keys + "Price (€),2nd,\np,r,a,b,c", entities: lines("p/r Price:String=a _2nd:String=b Column5:String=c"), note: `"2nd" becomes`},
		"flags": {
			file:     keys + "Unit Price,Junk,N\np,r,1,x,",
			options:  Options{Types: map[string]entity.Type{"unit_price": entity.TypeInt64, "N": entity.TypeString}, Rename: map[string]string{"Unit Price": "P", "RowKey": "Id"}, Ignore: lines("junk")},
			entities: lines("p/r Id:String=r P:Int64=1"),
		},
		"a flag for no column":   {file: keys + "X\np,r,1", options: Options{Ignore: lines("Y")}, faults: lines(`stopped: --ignore names "Y"`)},
		"two names become one":   {file: keys + "a b,a-b\n", faults: lines(`stopped: line 1, column "a-b": it and "a b" would both be`)},
		"a name twice":           {file: keys + "X,X\n", faults: lines(`stopped: line 1, column "X": the header has this name twice`)},
		"a user's own Timestamp": {file: "A,Timestamp\n1,2", options: Options{PartitionKey: "A", RowKey: "A"}, faults: lines(`stopped: line 1, column "Timestamp": Timestamp is a system property`)},
		"no key columns":         {file: "Title\na;b;c\n1;2;3", faults: lines(`stopped: there is no "PartitionKey" and no "RowKey": choose the key columns with --partition-key and --row-key; line 2 has the columns "a, b, c"`)},
		"nothing":                {file: "\n", faults: lines("stopped: the file is empty")},
		"UTF-16 with no mark":    {file: "a\x00,\x00b\x00", faults: lines("stopped: line 1: the text is not UTF-8")},
		"an open quote":          {file: keys + "X\np,r,\"a\np,s,b", faults: lines(`stopped: line 2, column "X": a quote is opened and never closed`)},
		"spaces in a key":        {file: keys + "X\np ,r,a", entities: lines("p /r X:String=a"), note: "start or end with a space"},
		"no-break thousands":     {file: "PartitionKey;RowKey;X\np;r;4\u00a0500", entities: lines("p/r X:Int32=4500")},
		"empty keys, if meant":   {file: keys + "X\n,,a", options: Options{AllowEmptyKeys: true}, entities: lines("/ X:String=a")},
		"bad rows": {
			file: keys + "X,N\r\np,1,\"two\r\nlines\",1\r\np,2,a\r\np,3,a,1,more\r\np,a/b,a,1\r\nTotal,,,9\r\np,4,\xeb,1\r\np,5,\"a\"b,1\r\np,6,a,1.5\r\n" +
				"p,7," + strings.Repeat("x", 32769) + ",1\r\np,1,again,1\r\np,8,last,2",
			options:  Options{Types: map[string]entity.Type{"N": entity.TypeInt32}},
			entities: lines("p/1 X:String=two\r\nlines N:Int32=1", "p/8 X:String=last N:Int32=2"),
			faults: lines(`line 4, column "N": the row has 3 cells`, `line 5, column "Column5": the row has 5 cells`, `line 6, column "RowKey": the RowKey holds '/'`,
				`line 7, column "RowKey": the key is empty`, `line 8, column "X": the text is not UTF-8`, `line 9, column "X": text follows a closing quote`,
				`line 10, column "N": "1.5" is not a valid Int32`, `line 11, column "X": the property "X" has 32769`,
				`line 12: duplicate keys: line 2 also has PartitionKey "p" and RowKey "1"`),
		},
	})
}

func TestStorageExplorerFiles(t *testing.T) {
	const header = "PartitionKey,RowKey,Timestamp,X,X@type\n"
	runCases(t, CSV, map[string]fileCase{
		"types by row": {
			file:     header + "p,1,,5,Edm.Int64\np,2,,5,double\np,3,,007,STRING\np,4,,,String\np,5,,,\np,6,,,Int32\n,,,AP8=,Binary",
			entities: lines("p/1 X:Int64=5", "p/2 X:Double=5", "p/3 X:String=007", "p/4 X:String=", "p/5", "p/6", "/ X:Binary=AP8="),
			note:     "Timestamps are not kept",
		},
		"types on the first row": {file: header + "p,1,,5,String\np,2,,6,\np,3,,,", entities: lines("p/1 X:String=5", "p/2 X:String=6", "p/3")},
		"no one type above": {
			file: header + "p,0,,1,\np,1,,5,String\np,2,,6,Int32\np,3,,7,", entities: lines("p/1 X:String=5", "p/2 X:Int32=6"),
			faults: lines(`line 2, column "X": "1" has no type`, `line 5, column "X": "7" has no type`),
		},
		"upper case, in another order": {file: "X@TYPE,ROWKEY,X,TIMESTAMP,PARTITIONKEY\nINT64,r,5,today,p", entities: lines("p/r X:Int64=5")},
		"bad values": {
			file: header + "p,1,,9.0072E+15,Int64\np,2,,1,Money\np,3,,01/02/2024,DateTime\np,4,,3000000000,Int32\np,5,,!,Binary",
			faults: lines(`line 2, column "X": "9.0072E+15" has an exponent`, `line 3, column "X": "Money" is not one of the types`,
				`line 4, column "X": "01/02/2024" may have the day or the month first`, `line 5, column "X": "3000000000" is not a valid Int32`, `line 6, column "X": "!" is not base64`),
		},
		"whole numbers": {
			file: header + "p,1,,12.0,Int32\np,2,,\"1,000\",Int32\np,3,,1.000,Int32", entities: lines("p/1 X:Int32=12"),
			faults: lines(`line 3, column "X": "1,000" may have a decimal mark`, `line 4, column "X": "1.000" may have a decimal mark`),
		},
		"a row of totals":    {file: header + "p,,,1,Int32\np2,,today,2,\nTotal,,,3,", entities: lines("p/ X:Int32=1", "p2/ X:Int32=2"), faults: lines(`line 4, column "RowKey": the key is empty`)},
		"types of no column": {file: "PartitionKey,RowKey,X@type\n", faults: lines(`stopped: line 1, column "X@type": there is no column "X"`)},
		"a guard":            {file: header + "p,'=r,,'=1,String\np,s,,'a,String", entities: lines("p/=r X:String==1", "p/s X:String='a"), note: "--keep-apostrophes"},
		"not a guard":        {file: header + "p,r,,'=1,String", options: Options{KeepApostrophes: true}, entities: lines("p/r X:String='=1")},
	})
}

const azOutput = `{
  "items": [
    {
      "At": "2024-05-17T09:30:00.123456+00:00",
      "Big": {
        "edm_type": "Edm.Int64",
        "value": 9007199254740993
      },
      "Low": -Infinity,
      "Odd": NaN,
      "PartitionKey": "p",
      "Text": "NaN } \" ]",
      "Timestamp": "2024-05-17T09:30:01+00:00",
      "Whole": 5.0,
      "etag": "W/\"datetime'2024-05-17T09%3A30%3A01Z'\""
    }
  ],
  "nextMarker": {}
}
`

func TestJSONFiles(t *testing.T) {
	const keys = `{"PartitionKey":"p","RowKey":`
	const azRest = ` Big:Int64=9007199254740993 Low:Double=-Infinity Odd:Double=NaN Text:String=NaN } " ] Whole:Double=5`
	two := lines("p/1", "p/2")
	runCases(t, JSON, map[string]fileCase{
		"az": {file: azOutput, entities: lines("p/ At:String=2024-05-17T09:30:00.123456+00:00" + azRest), note: `--type "At=DateTime"`},
		"az, with a type and a next page": {
			file: strings.Replace(azOutput, "{}", `{"nextpartitionkey": "q"}`, 1), options: Options{Types: map[string]entity.Type{"At": entity.TypeDateTime}, AllowPartial: true},
			entities: lines("p/ At:DateTime=2024-05-17T09:30:00.123456Z" + azRest), note: "only a part of its table",
		},
		"az, with a next page":               {file: strings.Replace(azOutput, "{}", `{"nextpartitionkey": "q"}`, 1), faults: lines("stopped: " + errPartial.Error())},
		"a marker before the list":           {file: `{"nextMarker":{"nextRowKey":"q"},"items":[]}`, faults: lines("stopped: " + errPartial.Error())},
		"az, with its marker deleted":        {file: `{"items":[` + keys + `"1"}],}`, entities: lines("p/1")},
		"a marker after a typo":              {file: `{"items":[],,"nextMarker":{"nextpartitionkey" : "q"}}`, faults: lines("stopped: " + errPartial.Error())},
		"a marker with no token":             {file: `{"items":[],"nextMarker":{"nextpartitionkey":null}}`},
		"an entity with a list called value": {file: keys + `"1","value":[]}`, faults: lines(`line 1, column "value": entities are flat`)},
		"az, cut short":                      {file: strings.Split(azOutput, "  ],")[0], faults: lines("stopped: line 17: the file ends before its list does")},
		"a list":                             {file: "\ufeff[" + keys + `"1"},` + keys + "2}]", entities: two},
		"pages of REST":                      {file: `{"odata.metadata":"x","value":[` + keys + `"1"}]}` + `{"value":[` + keys + `"2"}]}`, entities: two},
		"the JavaScript SDK":                 {file: `{"partitionKey":"p","rowKey":"1","timestamp":"2024-05-17","etag":"W/\"datetime'x'\""}`, entities: lines("p/1")},
		"numbers":                            {file: keys + `"1","A":1,"B":3000000000,"C":1e2,"D":null,"E":true}`, entities: lines("p/1 A:Int32=1 B:Int64=3000000000 C:Double=100 E:Boolean=true")},
		"nested JSON as text":                {file: keys + `"1","A":[{"b":1}]}`, options: Options{Types: map[string]entity.Type{"A": entity.TypeString}}, entities: lines(`p/1 A:String=[{"b":1}]`)},
		"a NaN in nested JSON":               {file: keys + `"1","A":[1.5,NaN]}`, options: Options{Types: map[string]entity.Type{"A": entity.TypeString}}, faults: lines(`line 1, column "A": its JSON has a NaN`)},
		"a NaN in nested JSON that is left out": {
			file:     keys + `"1","A":{"x":-Infinity},"B":[1],"C":NaN}` + keys + `"2","B":[{"edm_type":"Double","value":1}]}`,
			options:  Options{Ignore: []string{"A"}, Types: map[string]entity.Type{"B": entity.TypeString}},
			entities: lines("p/1 B:String=[1] C:Double=NaN", `p/2 B:String=[{"edm_type":"Double","value":1}]`),
		},
		"a row that begins with a list, and lacks one key": {
			file: `{"items":[],"PartitionKey":"p","RowKey":null}` + "\n" + keys + `"2"}`, faults: lines("stopped: line 1: " + errListedEntity.Error()),
		},
		"a first row that lacks its key, and has a like name that can't be one": {
			file: `{"_id":{"$oid":"a"}}` + "\n" + `{"id_":"b"}` + "\n" + `{"id":"1"}`, options: Options{Partition: new("p"), RowKey: "id", Ignore: []string{"id_"}},
			entities: lines("p/1"), faults: lines(`line 1: there is no "id"`, `line 2: there is no "id"`),
		},
		"an entity that begins with a list, and has the only key that it needs": {
			file: `{"value":[],"id":"1"}`, options: Options{Partition: new("p"), RowKey: "id"}, faults: lines("stopped: line 1: " + errListedEntity.Error()),
		},
		"a key in another case, after a like name": {
			file: `{"_id":"a","Id":"1"}` + "\n" + `{"_id":"b","Id":null}`, options: Options{Partition: new("p"), RowKey: "id"},
			entities: lines("p/1 _id:String=a"), faults: lines(`line 2: there is no "id"`),
		},
		"a first row that lacks its key, and has a like name": {
			file: `{"_id":"a"}` + "\n" + `{"_id":"b","id":"1"}`, options: Options{Partition: new("p"), RowKey: "id"},
			faults: lines(`stopped: line 2: earlier rows have "_id" but no "id"`),
		},
		"an ETag, and keys that are spelt as no earlier row's": {
			file: keys + `"1"}` + "\n" + `{"partition_key":"p","row_key":"2","etag":"W/\"datetime'x'\""}`, entities: lines("p/1"), faults: lines(`line 2: there is no "PartitionKey"`),
		},
		"an entity that begins with a list called items": {
			file: `{"items":[], "total":{"a":1},"partitionKey":"p","rowKey":"1"}` + "\n" + keys + `"2"}`, faults: lines("stopped: line 1: " + errListedEntity.Error()),
		},
		"a row that lacks its key, and has a like name": {
			file:    strings.Join(lines(`{"_id":"a","id":null}`, `{"_id":"b","id":"1"}`, `{"_id":"c"}`, `{"ID":"2"}`), "\n"),
			options: Options{Partition: new("p"), RowKey: "id"}, entities: lines("p/1 _id:String=b", "p/2"), faults: lines(`line 1: there is no "id"`, `line 3: there is no "id"`),
		},
		"az, with an empty key and a like name": {
			file: `{"PartitionKey":"p","row_key":"x","Timestamp":"2024-05-17T09:30:00Z","etag":"W/\"datetime'x'\""}`, entities: lines("p/ row_key:String=x"),
		},
		"a renamed Timestamp": {
			file: keys + `"1","Timestamp":"2024-05-17T09:30:00Z"}` + keys + `"2","Timestamp":"soon"}`, options: Options{Rename: map[string]string{"Timestamp": "Was"}},
			entities: lines("p/1 Was:DateTime=2024-05-17T09:30:00Z", "p/2 Was:String=soon"),
		},
		"a list under another name": {
			file:   `{"PartitionKey":"p","data":[ ` + keys + `"1"}]}`,
			faults: lines(`line 1: there is no "RowKey": choose a column with --row-key; if the entities are in the list "data"`),
		},
		"a flag for no name, and a bad row": {
			file: keys + `"1"}` + "\n{}", options: Options{Ignore: lines("A")},
			entities: lines("p/1"), faults: lines("line 2"), note: `has no effect: --ignore names "A"`,
		},
		"a flag for no name": {file: keys + `"1"}`, options: Options{Ignore: lines("A")}, faults: lines(`stopped: --ignore names "A"`)},
		"nothing":            {file: "\n", faults: lines("stopped: the file is empty")},
		"no entities":        {file: `{"items": [], "nextMarker": null}`},
		"not JSON":           {file: "a,b\n1,2", faults: lines(`stopped: line 1: a JSON object should start here, not "a,b"`)},
		"bad lines": {
			options: Options{Format: JSONLines},
			file: strings.Join(lines(keys+`"1"}`, keys+`"cut`, "", `{"PartitionKey":"p"}`, keys+`"3","A":12345678901234567890}`, keys+`"4","A":{"b":1}}`,
				keys+`"5","A":1,"A":2}`, keys+`"6","A":tru}`, keys+`"7","A":"\ud800"}`, keys+`"8","A@odata.type":"Edm.Guid","A":"x"}`, keys+"\"\xeb\"}", keys+`"2"}`), "\r\n"),
			entities: two,
			faults: lines("line 2: the line ends", `line 4: there is no "RowKey"`, `line 5, column "A": no type of number keeps every digit`, `line 6, column "A": entities are flat`,
				`line 7, column "A": the JSON is malformed`, `line 8, column "A": the JSON is malformed`, `line 9, column "A": the JSON is malformed`,
				`line 10, column "A": "x" is not a valid Guid`, "line 11: the text is not UTF-8"),
		},
	})
}

// endless repeats a byte, and counts how much is read.
type endless struct {
	fill byte
	read int
}

func (e *endless) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = e.fill
	}
	e.read += len(p)
	return len(p), nil
}

func TestAnEndlessRowIsRefusedAtItsLimit(t *testing.T) {
	for _, c := range []struct {
		format Format
		start  string
		fill   byte
		want   string
	}{
		{CSV, "", 'x', "line 1: the row is longer"},
		{CSV, "PartitionKey,RowKey\np,\"", '\n', "or a quote is never closed"},
		{CSV, "PartitionKey,RowKey\n", ',', "more than 16384 cells"},
		{JSONLines, `{"a":"`, 'x', "line 1: the row is longer"},
		{JSON, `{"a":`, '[', "line 1: the row is longer"},
	} {
		rest := &endless{fill: c.fill}
		got := readFrom(io.MultiReader(strings.NewReader(c.start), rest), Options{Format: c.format})
		if len(got.faults) != 1 || !strings.Contains(got.faults[0], c.want) || rest.read > 2*maxRowBytes {
			t.Errorf("%q and then %q: got %q after %d bytes, want %q", c.start, c.fill, got.faults, rest.read, c.want)
		}
	}
}

func TestEveryDuplicateIsFoundAcrossRuns(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	file, firstLines := "PartitionKey,RowKey\n", map[string]int{}
	var entities, faults []string
	for line := 2; line < 2000; line++ {
		// The keys ("1", "11") and ("11", "1") differ.
		partition, row := fmt.Sprint(random.IntN(40)), fmt.Sprint(random.IntN(40))
		file += partition + "," + row + "\n"
		if key := partition + "/" + row; firstLines[key] == 0 {
			firstLines[key], entities = line, append(entities, key)
		} else {
			faults = append(faults, fmt.Sprintf("line %d: duplicate keys: line %d also has %s", line, firstLines[key], nameKeys(partition, row)))
		}
	}
	dir := t.TempDir()
	got := readFrom(strings.NewReader(file), Options{TempDir: dir})
	slices.Sort(faults)
	if slices.Sort(got.faults); !slices.Equal(got.faults, faults) || !slices.Equal(got.entities, entities) {
		t.Errorf("got %d entities and %d faults, which are not the %d and %d wanted", len(got.entities), len(got.faults), len(entities), len(faults))
	}
	if left := must.Get(os.ReadDir(dir)); len(left) > 0 {
		t.Errorf("temporary files were left: %v", left)
	}
}

func TestAFileThatChangesAfterItsCheckIsNoticed(t *testing.T) {
	const header = "PartitionKey,RowKey,X\n"
	for _, changed := range []string{header + "p,1,1\n", header + "p,1,1\np,2,x\n"} {
		path := filepath.Join(t.TempDir(), "file")
		write := func(content string) {
			must.OK(t, os.WriteFile(path, []byte(content), 0o600))
		}
		write(header + "p,1,1\np,2,2\n")
		file := must.Get(os.Open(path))
		defer file.Close()
		im := NewImport(file, Options{Format: CSV})
		must.Get(im.Check(t.Context(), func(fault *RowError) error { return fault }))
		write(changed)
		if err := im.Entities(t.Context(), func(client.Entity, int) error { return nil }); !errors.Is(err, errChanged) {
			t.Errorf("%q: got %v", changed, err)
		}
	}
}

func FuzzImport(f *testing.F) {
	f.Add(azOutput, false)
	f.Add("sep=;\nPartitionKey;RowKey;X;X@type;Y\np;\"r\";1,5;Double;01/13/2024 1:00 PM\n", true)
	f.Fuzz(func(t *testing.T, file string, isCSV bool) {
		fuzzFormat(t, file, map[bool]Format{true: CSV, false: JSON}[isCSV])
	})
}
