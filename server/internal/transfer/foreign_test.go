package transfer

import (
	"fmt"
	"strings"
	"testing"

	"trestle/client"
	"trestle/proto/entity"
)

func TestAnotherToolsETagIsNoProperty(t *testing.T) {
	const etag, inCSV, inJSON = `W/"datetime'x'"`, `"W/""datetime'x'"""`, `"W/\"datetime'x'\""`
	const keys, note = `{"PartitionKey":"p","RowKey":"1",`, "ETags are not kept"
	kept := lines("p/1 ETag:String=" + etag)
	runCases(t, CSV, byID(map[string]fileCase{
		"PowerShell":   {file: "ETag,Id\n" + inCSV + ",1", entities: lines("p/1"), note: note},
		"OData":        {file: "Id,odata.etag\n1," + inCSV, entities: lines("p/1"), note: note},
		"a blob's":     {file: "Id,Etag\n1,0x8D", entities: lines("p/1 Etag:String=0x8D")},
		"another name": {file: "Id,OldETag\n1," + inCSV, entities: lines("p/1 OldETag:String=" + etag)},
		"with a type":  {file: "Id,ETag,ETag@type\n1," + inCSV + ",String", entities: kept},
		"asked for":    {file: "Id,etag\n1," + inCSV, options: Options{Rename: map[string]string{"etag": "ETag"}}, entities: kept},
	}))
	runCases(t, JSON, map[string]fileCase{
		".NET":            {file: keys + `"Timestamp":"2026-03-06T08:00:01+00:00","ETag":` + inJSON + "}", entities: lines("p/1"), note: note},
		"an older export": {file: keys + `"Timestamp":"2026-03-06T08:00:01Z","ETag":` + inJSON + "}", entities: kept},
		"no Timestamp":    {file: written(t, JSON, client.Entity{PartitionKey: "p", RowKey: "1", Properties: []client.Property{{Name: "ETag", Value: etag}}}), entities: kept},
	})
}

func TestBytesThatPowerShellWrote(t *testing.T) {
	as := func(typ entity.Type) Options { return Options{Types: map[string]entity.Type{"X": typ}} }
	const lost = `column "X": PowerShell's Export-Csv has lost the `
	runCases(t, CSV, byID(map[string]fileCase{
		"lost": {
			file:     "Id,X\n1,System.Byte[]\n2,System.Object[]\n3,System.Collections.Generic.List`1[System.String]\n4,System.String",
			entities: lines("p/4 X:String=System.String"), faults: lines("line 2, "+lost+"bytes", "line 3, "+lost+"contents", "line 4, "+lost),
		},
		"meant": {file: "Id,X\n1,System.Byte[]", options: as(entity.TypeString), entities: lines("p/1 X:String=System.Byte[]")},
	}))
	runCases(t, JSONLines, byID(map[string]fileCase{
		"lists": {
			file: `{"Id":1,"X":[0,255]} {"Id":2,"X":[]} {"Id":3,"X":{"value":[1],"Count":1}} {"Id":4,"X":{"type":"Buffer","data":[2]}}`, options: as(entity.TypeBinary),
			entities: lines("p/1 X:Binary=AP8=", "p/2 X:Binary=", "p/3 X:Binary=AQ==", "p/4 X:Binary=Ag=="),
		},
		"not bytes": {
			file: `{"Id":1,"X":[256]} {"Id":2,"X":[null]} {"Id":3,"X":[1.5]} {"Id":4,"X":{}}`, options: as(entity.TypeBinary),
			faults: lines(`line 1, column "X": [256] is neither`, "line 1", "line 1", "line 1"),
		},
		"no type": {file: `{"Id":1,"X":[1]}`, faults: lines(`line 1, column "X": entities are flat, but this is an object or a list: keep its JSON as text with --type "X=String", or its bytes`)},
	}))
}

func TestADateOrNumberThatStaysTextIsPointedOut(t *testing.T) {
	for text, noted := range map[string]bool{"4-Apr-26": true, "Mar-26": true, "14-Mar": true, "Sat, March 14, 26 9:30 PM": true, "１２": true, "May": false, "Flat 1, May Street": false} {
		got := readFrom(strings.NewReader(fmt.Sprintf("PartitionKey,RowKey,X\np,r,%q", text)), Options{})
		if strings.Contains(fmt.Sprint(got.report.Notes), "stays text") != noted {
			t.Errorf("%q: got the notes %q", text, got.report.Notes)
		}
	}
}

func TestAnIntegerHasNoFraction(t *testing.T) {
	runCases(t, CSV, byID(map[string]fileCase{"between semicolons": {
		file:     "Id;X;X@type\n1;1,500;Int32\n2;-2.050;Int64\n3;1,000;Int32\n4;1,500;Double\n5;1,5;Int32",
		entities: lines("p/1 X:Int32=1500", "p/2 X:Int64=-2050"),
		faults:   lines(`line 4, column "X": "1,000" may have`, `line 5, column "X": "1,500" may have`, `line 6, column "X": "1,5" is not`),
	}}))
}

func TestTextThatQuotesNoCell(t *testing.T) {
	const open = "Id\tX\n1\t\"a\n2\t\"b\""
	runCases(t, TSV, byID(map[string]fileCase{
		"tabs": {
			file:     "Id\tX\tY\n1\t\"Big\" box\t\"a\"\"b\" \"c\"\n2\t\"quoted\"\t\"\"d",
			entities: lines(`p/1 X:String="Big" box Y:String="a""b" "c"`, `p/2 X:String=quoted Y:String=""d`),
		},
		"bars":         {file: "Id|X\n1|\"Big\" box", entities: lines(`p/1 X:String="Big" box`)},
		"across cells": {file: "Id\tX\n1\t\"a\t6\" b", faults: lines(`line 2, column "X": text follows a closing quote`)},
		"across lines": {file: open, faults: lines(`line 2, column "X": text follows a closing quote`)},
		"said so":      {file: open, options: Options{KeepQuotes: true}, entities: lines(`p/1 X:String="a`, `p/2 X:String="b"`)},
	}))
}
