package transfer

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"trestle/client"
	"trestle/test/must"
)

func numbered(count int) (entities []client.Entity) {
	for i := range count {
		entities = append(entities, client.Entity{PartitionKey: "p", RowKey: fmt.Sprint(i), Timestamp: stamp, Properties: []client.Property{{Name: "N", Value: int64(i * i)}}})
	}
	return entities
}

func packed(extension, text string) string {
	var file strings.Builder
	packer := must.Get(compressions[extension].newWriter(&file))
	must.Get(io.WriteString(packer, text))
	must.Get(0, packer.Close())
	return file.String()
}

func TestACompressedExportHoldsThePlainOne(t *testing.T) {
	for extension, c := range compressions {
		for _, entities := range [][]client.Entity{nil, numbered(2000)} {
			file := written(t, JSONLines+Format(extension), entities...)
			if got := must.Get(io.ReadAll(must.Get(c.newReader(strings.NewReader(file))))); string(got) != written(t, JSONLines, entities...) {
				t.Errorf("%s: got %.80q", extension, got)
			}
			if got := readFrom(strings.NewReader(file), Options{Format: JSONLines + Format(extension)}); len(got.entities) != len(entities) || got.faults != nil {
				t.Errorf("%s: got %d entities and %q", extension, len(got.entities), got.faults)
			}
		}
	}
}

func TestNoCutFileIsImported(t *testing.T) {
	for format, file := range map[Format]string{
		"jsonl.gz": written(t, "jsonl.gz", numbered(3)...), "jsonl.zst": written(t, "jsonl.zst", numbered(3)...), "csv.gz": written(t, "csv.gz", numbered(3)...),
		Parquet: written(t, Parquet, numbered(3)...), XLSX: workbook{rows: sheetRows("PartitionKey|RowKey", "p|r")}.file(),
	} {
		for size := len(file) - 1; size >= 0; size -= 1 + min(size, len(file)-size)/8 {
			want := "stopped: the file is cut short"
			if size == 0 {
				want = "stopped: the file is empty"
			}
			got := readFrom(strings.NewReader(file[:size]), Options{Format: format})
			if got.entities != nil || len(got.faults) != 1 || !strings.HasPrefix(got.faults[0], want) {
				t.Fatalf("%s, with %d of %d bytes: got %q and %q", format, size, len(file), got.entities, got.faults)
			}
		}
	}
}

func TestDamageToACompressedFileIsNamed(t *testing.T) {
	for _, format := range []Format{"csv.gz", "json.zst"} {
		file := written(t, format, numbered(1500)...)
		for at := len(file) / 20; at < len(file); at += len(file) / 20 {
			damaged := []byte(file)
			damaged[at] ^= 0xff
			im := NewImport(bytes.NewReader(damaged), Options{Format: format})
			_, err := im.Check(t.Context(), func(fault *RowError) error { return fault })
			if im.Close(); err == nil || !strings.HasPrefix(err.Error(), "the file is cut short, damaged") {
				t.Errorf("%s, byte %d: got %v", format, at, err)
			}
		}
	}
}

func TestCompressedFilesMayBeJoined(t *testing.T) {
	for extension := range compressions {
		runCases(t, CSV+Format(extension), map[string]fileCase{
			extension: {file: packed(extension, "PartitionKey,RowKey\np,1\n") + packed(extension, "p,2\n"), entities: lines("p/1", "p/2")},
		})
	}
}

func TestAFileThatIsPackedTwiceIsNamed(t *testing.T) {
	var archive strings.Builder
	must.OK(t, tar.NewWriter(&archive).WriteHeader(&tar.Header{Name: "a.csv"}))
	want := lines("stopped: the file unpacks to an archive or another compressed file")
	runCases(t, "csv.gz", map[string]fileCase{
		"gzip": {file: packed(".gz", packed(".gz", "PartitionKey,RowKey\n")), faults: want},
		"tar":  {file: packed(".gz", archive.String()), faults: want},
	})
}

func TestBombsAreRefused(t *testing.T) {
	spaces := packed(".zst", strings.Repeat(" ", 1<<20))
	for name, c := range map[string]struct {
		rowsPerRead int64
		want        error
	}{"no rows": {0, errNoRows}, "too many": {1 << 14, errTooManyRows}, "long rows": {1, io.EOF}} {
		u := &unpacker{compression: compressions[".zst"], packed: countingReader{from: strings.NewReader(strings.Repeat(spaces, 40))}, rows: new(atomic.Int64)}
		var err error
		for buffer := make([]byte, bufferBytes); err == nil; u.rows.Add(c.rowsPerRead) {
			_, err = u.Read(buffer)
		}
		if !errors.Is(err, c.want) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	const wideWindow = "\x28\xb5\x2f\xfd\x00\x90\x01\x00\x00"
	runCases(t, "csv.zst", map[string]fileCase{"a window of 256 MiB": {file: wideWindow, faults: lines("stopped: the file is damaged, or has a window")}})
}

func TestAFailedExportIsNoFile(t *testing.T) {
	failing := func(yield func(client.Entity, error) bool) {
		_ = slices.ContainsFunc(numbered(9000), func(e client.Entity) bool { return !yield(e, nil) }) || yield(client.Entity{}, io.ErrClosedPipe)
	}
	for _, format := range []Format{"jsonl.gz", "jsonl.zst", Parquet} {
		var out bytes.Buffer
		if err := Write(&out, format, failing, ""); !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("%s: got %v", format, err)
		}
		if got := readFrom(&out, Options{Format: format}); len(got.faults) != 1 || !strings.HasPrefix(got.faults[0], "stopped: the file is") {
			t.Errorf("%s: got %d entities and %q", format, len(got.entities), got.faults)
		}
	}
}

// fuzzFormat checks that no file makes a reader panic, or count other entities than it gives.
func fuzzFormat(t *testing.T, file string, format Format) {
	if got := readFrom(strings.NewReader(file), Options{Format: format}); len(got.entities) != got.report.Entities {
		t.Errorf("the check counted %d entities, but there were %d, and then %q", got.report.Entities, len(got.entities), got.faults)
	}
}

func FuzzCompressed(f *testing.F) {
	f.Add(packed(".gz", "PartitionKey,RowKey\np,r\n"), true)
	f.Add(packed(".zst", "PartitionKey,RowKey\np,r\n"), false)
	f.Fuzz(func(t *testing.T, file string, isGzip bool) {
		fuzzFormat(t, file, map[bool]Format{true: "csv.gz", false: "csv.zst"}[isGzip])
	})
}
