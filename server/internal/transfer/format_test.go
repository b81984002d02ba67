package transfer

import (
	"fmt"
	"strings"
	"testing"
)

func TestWhatANameTells(t *testing.T) {
	for path, want := range map[string]string{
		"seed/Orders.jsonl": "Orders jsonl", "Orders.NDJSON.GZ": "Orders jsonl.gz", "a.b/Orders.txt.zst": "Orders tsv.zst",
		"Orders.parquet": "Orders parquet", "Orders.2026.xlsx": "Orders.2026 xlsx",
		"Orders.gz": "", "Orders.parquet.gz": "", "Orders.xls": "", "Orders": "", "seed/._Orders.csv": "", "~$Orders.xlsx": "", "Orders.csv.1.partial": "",
	} {
		table, format, importable := TableOf(path)
		if got := strings.TrimSpace(table + " " + string(format)); got != want || importable != (want != "") {
			t.Errorf("%s: got %q and %v, want %q", path, got, importable, want)
		}
	}
	for _, c := range [][3]string{
		{"-", "CSV.gz", "csv.gz"}, {"dump.zst", "json", "json.zst"}, {"dump.zst", "json.gz", "json.gz"}, {"frame.parquet.gz", "parquet", "parquet"},
		{"-", "parquet.gz", "is not a format"}, {"-", "gz", "is not a format"}, {"old.xls", "", "save it as .xlsx"},
	} {
		if format, err := FormatFor(c[0], c[1]); string(format) != c[2] && (err == nil || !strings.Contains(fmt.Sprint(err), c[2])) {
			t.Errorf("%q: got %q and %v", c, format, err)
		}
	}
}

func TestAFileOfAnotherFormatIsNamed(t *testing.T) {
	runCases(t, CSV, map[string]fileCase{
		"gzip":            {file: written(t, "csv.gz"), faults: lines("stopped: the file is compressed with gzip")},
		"Zstandard":       {file: written(t, "csv.zst"), options: Options{Format: "csv.gz"}, faults: lines("stopped: the file is compressed with Zstandard")},
		"Parquet":         {file: written(t, Parquet, numbered(1)...), faults: lines("stopped: the file is Parquet")},
		"a workbook":      {file: workbook{}.file(), options: Options{Format: JSON}, faults: lines("stopped: the file is a workbook")},
		".xls, or locked": {file: "\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", options: Options{Format: XLSX}, faults: lines("stopped: the file is a workbook that has a password")},
		"not compressed":  {file: "PartitionKey,RowKey\n", options: Options{Format: "csv.gz"}, faults: lines("stopped: the file is cut short, damaged or not gzip")},
		"not Parquet":     {file: "PartitionKey,RowKey\n", options: Options{Format: Parquet}, faults: lines("stopped: the file is cut short, damaged or not Parquet")},
		"a like header":   {file: "PAR1,PartitionKey,RowKey\n1,p,r", entities: lines("p/r PAR1:Int32=1")},
		"a sheet of text": {file: "PartitionKey,RowKey\n", options: Options{Sheet: "A"}, faults: lines("stopped: --sheet is only for")},
	})
}
