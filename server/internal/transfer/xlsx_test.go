package transfer

import (
	"archive/zip"
	"fmt"
	"io"
	"strings"
	"testing"

	"trestle/proto/entity"
	"trestle/test/must"
)

// workbook is written out as XML, since no library writes the cells that spreadsheets and other libraries all do.
type workbook struct {
	// rows are those of the sheet "Stock", and other those of "Other", which comes first.
	rows, other            string
	properties, otherState string
	// merged is the areas of the merged cells in "Stock".
	merged []string
}

// testFormats are those of the styles from 1. Their numbers begin at 60, as some programs' do, and so overlap the built-in ones.
var testFormats = []string{"14", "21", "4", `yyyy\-mm\-dd\ hh:mm`, "[h]:mm", "00000", `[Red]0.0\ &quot;days&quot;`, "mmm", "mm:ss", "#,##0.00 EUR", `000\-00\-0000`, "hh:mm:ss.000", "USD 0"}

func (w workbook) file() string {
	var custom, styles, merged string
	for _, area := range w.merged {
		merged += `<mergeCell ref="` + area + `"/>`
	}
	for i, code := range testFormats {
		id := code
		if len(code) > 2 {
			id = fmt.Sprint(60 + 2*i)
			custom += fmt.Sprintf(`<numFmt numFmtId="%s" formatCode="%s"/>`, id, code)
		}
		styles += fmt.Sprintf(`<xf numFmtId="%s"/>`, id)
	}
	const main = ` xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"`
	const links, kinds = `<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships">`, "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
	var file strings.Builder
	archive := zip.NewWriter(&file)
	for _, part := range [][2]string{
		{"_rels/.rels", links + `<Relationship Id="a" Type="` + kinds + `/officeDocument" Target="xl/workbook.xml"/></Relationships>`},
		{"xl/_rels/workbook.xml.rels", links + `<Relationship Id="a" Target="worksheets/sheet1.xml"/><Relationship Id="b" Target="/xl/worksheets/sheet2.xml"/>` +
			`<Relationship Id="c" Type="` + kinds + `/styles" Target="Styles2.xml"/><Relationship Id="d" Type="` + kinds + `/sharedStrings" Target="strings.xml"/></Relationships>`},
		{"xl/workbook.xml", `<workbook` + main + ` xmlns:r="` + kinds + `">` + w.properties +
			`<sheets><sheet name="Other" sheetId="1" r:id="b" state="` + w.otherState + `"/><sheet name="Stock" sheetId="2" r:id="a"/></sheets></workbook>`},
		{"xl/styles2.xml", `<styleSheet` + main + `><numFmts>` + custom + `</numFmts><cellXfs><xf numFmtId="0"/>` + styles + `</cellXfs></styleSheet>`},
		{"xl/strings.xml", `<sst` + main + `><si><t>12</t></si><si><r><t>a_x000D_</t></r><r><t>b</t></r><rPh><t>how to say it</t></rPh></si></sst>`},
		{"xl/worksheets/sheet1.xml", `<worksheet` + main + `><sheetData>` + w.rows + `</sheetData><mergeCells>` + merged + `</mergeCells></worksheet>`},
		{"xl/worksheets/sheet2.xml", `<worksheet` + main + `><sheetData>` + w.other + `</sheetData></worksheet>`},
	} {
		must.Get(io.WriteString(must.Get(archive.Create(part[0])), part[1]))
	}
	must.Get(0, archive.Close())
	return file.String()
}

// sheetRows takes cells between bars: XML, a number, or else text.
func sheetRows(rows ...string) (xml string) {
	for _, row := range rows {
		xml += "<row>"
		for cell := range strings.SplitSeq(row, "|") {
			switch {
			case strings.HasPrefix(cell, "<"):
				xml += cell
			case cell == "":
				xml += `<c s="1"/>`
			case isPlainNumber(cell):
				xml += "<c><v>" + cell + "</v></c>"
			default:
				xml += `<c t="inlineStr"><is><t>` + cell + "</t></is></c>"
			}
		}
		xml += "</row>"
	}
	return xml
}

func styled(style int, value string) string {
	return fmt.Sprintf(`<c s="%d"><v>%s</v></c>`, style, value)
}

// oneColumn is a workbook with a column Id that counts from 1, and these cells in a column X.
func oneColumn(properties string, cells ...string) string {
	rows := lines("Id|X")
	for i, cell := range cells {
		rows = append(rows, fmt.Sprint(i+1, "|", cell))
	}
	return workbook{rows: sheetRows(rows...), properties: properties}.file()
}

func TestACellKeepsItsType(t *testing.T) {
	cases := map[string]fileCase{}
	for cell, want := range map[string]string{
		"12":                          "Int32=12",
		"1.2E+3":                      "Int32=1200",
		"9007199254740993":            "Int64=9007199254740993",
		"19.989999999999998":          "Double=19.99",
		"1.234":                       "Double=1.234",
		"1E-20":                       "Double=1e-20",
		`<c t="s"><v>0</v></c>`:       "String=12",
		`<c t="s" s="1"><v>1</v></c>`: "String=a\rb",
		`<c t="b"><v>0</v></c>`:       "Boolean=false",
		`<c t="b"><v>1</v></c>`:       "Boolean=true",
		`<c t="d"><v>2026-03-14T09:30:00</v></c>`:  "DateTime=2026-03-14T09:30:00Z",
		`<c><f>1+2</f><v>3</v></c>`:                "Int32=3",
		`<c t="str"><f>"0"</f><v>0</v></c>`:        "String=0",
		"#N/A":                                     "String=#N/A",
		styled(1, "46095"):                         "DateTime=2026-03-14T00:00:00Z",
		styled(1, "59"):                            "DateTime=1900-02-28T00:00:00Z",
		styled(1, "61"):                            "DateTime=1900-03-01T00:00:00Z",
		styled(4, "46095.395834756942"):            "DateTime=2026-03-14T09:30:00.123Z",
		styled(4, "46095.999999999993"):            "DateTime=2026-03-15T00:00:00Z",
		styled(4, "2958465"):                       "DateTime=9999-12-31T00:00:00Z",
		styled(8, "46095"):                         "DateTime=2026-03-14T00:00:00Z",
		styled(2, "0.39583333333333331"):           "String=09:30:00",
		styled(2, "46095.5"):                       "DateTime=2026-03-14T12:00:00Z",
		styled(5, "1.5"):                           "String=36:00:00",
		styled(9, "0.001"):                         "String=00:01:26.4",
		styled(3, "1500"):                          "Int32=1500",
		styled(6, "501"):                           "String=00501",
		styled(6, "501.0"):                         "String=00501",
		styled(11, "1.2345678E7"):                  "String=012-34-5678",
		styled(6, "90210"):                         "String=90210",
		styled(7, "2.5"):                           "Double=2.5",
		styled(10, "4609"):                         "Int32=4609",
		styled(13, "4609"):                         "Int32=4609",
		styled(11, "1234567"):                      "String=001-23-4567",
		styled(6, "1234567"):                       "String=1234567",
		styled(12, "0.5"):                          "String=12:00:00",
		`<c t="d"><v>09:30:00</v></c>`:             "String=09:30:00",
		`<c t="str"><f>A1</f><v>a_x000A_b</v></c>`: "String=a\nb",
		"_xD83D__xDE00_ _x005F_x0041_":             "String=😀 _x0041_",
		styled(99, "2"):                            "Int32=2",
	} {
		cases[cell] = fileCase{file: oneColumn("", cell), entities: lines("p/1 X:" + want)}
	}
	runCases(t, XLSX, byID(cases))
}

func TestWorkbooks(t *testing.T) {
	const failed = `<c t="e"><f>1/0</f><v>#DIV/0!</v></c>`
	stock, other := sheetRows("Id|X", "1|a"), sheetRows("Id|X", "2|b")
	as := func(typ entity.Type) Options { return Options{Types: map[string]entity.Type{"X": typ}} }
	runCases(t, XLSX, byID(map[string]fileCase{
		"dates from 1904":  {file: oneColumn(`<workbookPr date1904="1"/>`, styled(1, "44633"), styled(1, "0")), entities: lines("p/1 X:DateTime=2026-03-14T00:00:00Z", "p/2 X:DateTime=1904-01-01T00:00:00Z")},
		"no such dates":    {file: oneColumn("", styled(1, "60"), styled(1, "1E+30"), styled(1, "2958466"), styled(1, "0")), faults: lines("line 2", "line 3", "line 4", "line 5")},
		"numbers widen":    {file: oneColumn("", "1", "", "2.5"), entities: lines("p/1 X:Double=1", "p/2", "p/3 X:Double=2.5")},
		"but lose nothing": {file: oneColumn("", "9007199254740993", "2.5"), entities: lines("p/1 X:Int64=9007199254740993", "p/2 X:Double=2.5")},
		"mixed cells":      {file: oneColumn("", "1", "n/a"), entities: lines("p/1 X:Int32=1", "p/2 X:String=n/a"), note: `"n/a" on line 3 and "1" on line 2`},
		"numbers as text":  {file: oneColumn("", `<c t="s"><v>0</v></c>`), entities: lines("p/1 X:String=12"), note: `"X" stays text, since its cells are`},
		"dates as text":    {file: oneColumn("", "01/02/2026"), entities: lines("p/1 X:String=01/02/2026"), note: `"X" stays text, since its cells are`},
		"one has the keys": {file: workbook{rows: sheetRows("Title") + stock, other: sheetRows("Read me")}.file(), entities: lines("p/1 X:String=a"), note: `only "Stock"`},
		"a type":           {file: oneColumn("", "1.234", styled(1, "46095"), failed), options: as(entity.TypeString), entities: lines("p/1 X:String=1.234", "p/2 X:String=2026-03-14", "p/3 X:String=#DIV/0!")},
		"a point in text": {
			file: oneColumn("", "1.234", `<c t="str"><v>1.234</v></c>`), options: as(entity.TypeDouble),
			entities: lines("p/1 X:Double=1.234"), faults: lines(`line 3, column "X": "1.234" may have a decimal mark`),
		},
		"a long id": {file: oneColumn("", "4111111111111110"), entities: lines("p/1 X:Int64=4111111111111110"), note: "a spreadsheet has rounded"},
		"long keys": {
			file:     workbook{rows: sheetRows("Id", "1.23456789012345E+14", "4111111111111110", failed)}.file(),
			entities: lines("p/123456789012345", "p/4111111111111110"), faults: lines(`line 4, column "Id": the cell has the error`), note: `"4111111111111110" on line 3`,
		},
		"formulas": {
			file: oneColumn("", failed, "<c><f>1+2</f><v/></c>", `<c t="str"><f>""</f><v></v></c>`), entities: lines("p/3"),
			faults: lines(`line 2, column "X": the cell has the error #DIV/0!`, `line 3, column "X": the cell's formula has no stored value`),
		},
		"stale formulas": {
			file: oneColumn(`<calcPr fullCalcOnLoad="1"/>`, "<c><f>1+2</f><v>0</v></c>", "<c><f>1+2</f><v>3</v></c>", "0"), note: "may not have been computed",
			entities: lines("p/2 X:Int32=3", "p/3 X:Int32=0"), faults: lines(`line 2, column "X": the cell's formula has no stored value`),
		},
		"a computed zero": {file: oneColumn("", "<c><f>1-1</f><v>0</v></c>"), entities: lines("p/1 X:Int32=0")},
		"merged cells": {
			file:     workbook{rows: sheetRows("Title", "Id|X|Y", "1|a|7", "2", "3|b", "4", `<c t="str"><v/></c>`, "5"), merged: lines("B5:B7", "A1:C1", "B3:B4", "C3:D5", "F1:F9")}.file(),
			entities: lines("p/1 X:String=a Y:Int32=7", "p/2 X:String=a Y:Int32=7", "p/3 X:String=b Y:Int32=7", "p/4 X:String=b", "p/5"), note: "merged over several rows",
		},
		"a missing string": {file: oneColumn("", `<c t="s"><v>2</v></c>`), faults: lines(`stopped: the file is cut short, damaged or not an .xlsx workbook: a cell has the shared string "2"`)},
		"deep XML":         {file: oneColumn("", strings.Repeat("<a>", maxXMLDepth)+strings.Repeat("</a>", maxXMLDepth)), faults: lines("stopped: the file is cut short, damaged or not an .xlsx workbook: its XML is nested")},
		"a long cell":      {file: oneColumn("", "<c"+strings.Repeat(" ", 2*maxRowBytes)+"/>"), faults: lines("stopped: a cell is longer")},
		"a title and gaps": {
			file: workbook{rows: sheetRows("Stock in March", "|") + `<row r="70"><c r="B70" t="str"><v>Id</v></c><c r="D70" t="str"><v>X</v></c></row>` +
				`<row r="72"><c r="B72"><v>1</v></c></row><row r="73"/><row r="90"><c r="B90"><v>2</v></c><c r="D90" t="str"><v>a` + "\n" + `b</v></c></row>` + sheetRows("|||9")}.file(),
			entities: lines("p/1", "p/2 X:String=a\nb"), faults: lines(`line 91, column "Id": the key is empty`), note: "header is on line 70",
		},
		"types beside":     {file: workbook{rows: sheetRows("Id|X|X@type", "1|5|Int64")}.file(), entities: lines("p/1 X:Int64=5")},
		"two sheets":       {file: workbook{rows: stock, other: other}.file(), faults: lines(`stopped: the workbook has the sheets ["Other" "Stock"]: choose one with --sheet`)},
		"one chosen":       {file: workbook{rows: stock, other: other}.file(), options: Options{Sheet: "other"}, entities: lines("p/2 X:String=b")},
		"one hidden":       {file: workbook{rows: stock, other: other, otherState: "hidden"}.file(), entities: lines("p/1 X:String=a"), note: `only "Stock"`},
		"no such sheet":    {file: workbook{rows: stock}.file(), options: Options{Sheet: "May"}, faults: lines(`stopped: there is no sheet "May": the workbook has ["Other" "Stock"]`)},
		"nothing":          {file: workbook{}.file(), faults: lines("stopped: the file is empty")},
		"malformed XML":    {file: workbook{rows: stock + "<row><c></row>" + stock}.file(), faults: lines("stopped: the file is cut short, damaged")},
		"rows in disorder": {file: workbook{rows: stock + `<row r="2"><c><v>2</v></c></row>`}.file(), faults: lines("stopped: the file is cut short, damaged")},
		"a bomb":           {file: workbook{rows: stock + strings.Repeat(" ", freeWorkbookBytes)}.file(), faults: lines("stopped: the workbook unpacks to more")},
		"a distant cell":   {file: workbook{rows: sheetRows(`<c r="XFD1"><v>1</v></c>`) + strings.Repeat(sheetRows("1"), 6200)}.file(), faults: lines("stopped: the sheet is 16384 columns wide")},
	}))
}

func TestAWorkbooksChecksumsAreChecked(t *testing.T) {
	file := oneColumn("", "1")
	// The archive's directory has a part's checksum 30 bytes before its name.
	damaged := []byte(file)
	damaged[strings.LastIndex(file, "xl/worksheets/sheet1.xml")-30] ^= 1
	runCases(t, XLSX, byID(map[string]fileCase{"damaged": {file: string(damaged), faults: lines("stopped: the file is cut short, damaged or not an .xlsx workbook: zip: checksum")}}))
}

// FuzzXLSX changes a sheet's XML, since the archive's checksums would stop any change to the file.
func FuzzXLSX(f *testing.F) {
	f.Add(sheetRows("1|"+styled(4, "46095.5")+`|<c r="D2" t="s"><v>1</v></c>`, `2|<c t="e"><f>1/0</f><v>#DIV/0!</v></c>|`+styled(5, "1.5")))
	f.Fuzz(func(t *testing.T, rows string) {
		fuzzFormat(t, workbook{rows: sheetRows("RowKey|PartitionKey|X|Y") + rows}.file(), XLSX)
	})
}
