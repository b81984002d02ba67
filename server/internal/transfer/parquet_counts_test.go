package transfer

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding"
	"github.com/parquet-go/parquet-go/format"

	"trestle/test/must"
)

// replacing writes other bytes for a page's values, and says that they are in some encoding.
type replacing struct {
	encoding.NotSupported
	as   format.Encoding
	data string
}

func (r *replacing) Encoding() format.Encoding { return r.as }

func (r *replacing) EncodeByteArray(dst, _ []byte, _ []uint32) ([]byte, error) {
	return append(dst[:0], r.data...), nil
}

func TestParquetsCountsAreCheckedBeforeTheyAreBelieved(t *testing.T) {
	const damaged, billion = "stopped: the file is cut short, damaged or not Parquet: ", "\x80\x94\xeb\xdc\x03"
	const overcounted, large = damaged + "a page has more values than it says", "stopped: a page unpacks to more than"
	page := func(as format.Encoding, data string) string {
		return foreignParquet("X", parquet.Encoded(parquet.String(), &replacing{as: as, data: data}), &parquet.Snappy, parquet.ValueOf("a"))
	}
	footer := func(thrift string) string {
		return "PAR1" + thrift + string(binary.LittleEndian.AppendUint32(nil, uint32(len(thrift)))) + "PAR1"
	}
	// Deltas start with the sizes of their blocks, their count and their first value.
	const deltas = "\x80\x01\x04"
	cases := map[string]fileCase{
		"a run of bits": {file: page(format.RLE, "\x06\x00\x00\x00"+billion+"\x01"), faults: lines(overcounted)},
		"deltas":        {file: page(format.DeltaBinaryPacked, deltas+billion+"\x00"), faults: lines(overcounted)},
		"lengths":       {file: page(format.DeltaLengthByteArray, deltas+billion+"\x00"), faults: lines(overcounted)},
		"suffixes":      {file: page(format.DeltaByteArray, deltas+"\x01\x00"+deltas+billion+"\x00"), faults: lines(overcounted)},
		"a long prefix": {file: page(format.DeltaByteArray, deltas+"\x01"+billion+deltas+"\x01\x00"), faults: lines(large)},
		"a long list":   {file: footer("\x29\xfc" + billion), faults: lines(damaged + "its metadata has a list of 1000000000 items")},
		"a deep footer": {file: footer(strings.Repeat("\xfc", 99)), faults: lines(damaged + "its metadata is nested too deeply")},
	}
	// A run's head is twice its count, or else odd for groups of 8 packed values.
	for _, runs := range []string{"\x01" + billion + "\x00", "\x00\x81\x94\xeb\xdc\x03", "\x00" + strings.Repeat("\x7e", 99), "\x08\x03abcdefgh\x00" + billion + "\x00"} {
		if _, err := checkEncoded(format.RLEDictionary, []byte(runs), 100); err == nil {
			t.Errorf("the indexes %q pass", runs)
		}
	}
	runCases(t, Parquet, byID(cases))
}

func TestRunsOfNullsAreChecked(t *testing.T) {
	const run = "\x80\x94\xeb\xdc\x03\x00"
	v1, v2 := &format.PageHeader{Type: format.DataPage, CompressedPageSize: 10}, &format.PageHeader{Type: format.DataPageV2, CompressedPageSize: 6}
	v2.DataPageHeaderV2.V.DefinitionLevelsByteLength = 6
	for header, page := range map[*format.PageHeader]string{v1: "\x06\x00\x00\x00" + run, v2: run} {
		checker := pageChecker{in: bufio.NewReader(strings.NewReader(page))}
		if _, err := checker.readValues(header, format.Uncompressed, true); !errors.Is(err, errOvercounted) {
			t.Errorf("%v: got %v", header.Type, err)
		}
	}
}

func TestTheLengthOfDeltaEncodedText(t *testing.T) {
	for _, count := range []int{1, 2, 33, 34, 129, 130, 1000} {
		text, ends := []byte{}, []uint32{0}
		for i := range count {
			text = fmt.Appendf(text, "key %d%s", i, slices.Repeat([]byte("x"), i%7))
			ends = append(ends, uint32(len(text)))
		}
		for _, e := range []encoding.Encoding{&parquet.DeltaByteArray, &parquet.DeltaLengthByteArray} {
			if got, err := checkEncoded(e.Encoding(), must.Get(e.EncodeByteArray(nil, text, ends)), int64(count)); got != int64(len(text)) || err != nil {
				t.Errorf("%v, %d values: got %d and %v, want %d", e, count, got, err, len(text))
			}
		}
	}
}
