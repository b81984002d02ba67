package transfer

import (
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"

	"trestle/proto/entity"
	"trestle/test/must"
)

// These are schemas of one column X, as pyarrow and polars write them.
const (
	arrowSeconds = "/////3AAAAAQAAAAAAAKAAwABgAFAAgACgAAAAABBAAMAAAACAAIAAAABAAIAAAABAAAAAEAAAAUAAAAEAAUAAgABgAHAAwAAAAQABAAAAAAAAESEAAAABgAAAAEAAAAAAAAAAEAAABYAAYACAAGAAYAAAAAAAAA"
	arrowMillis  = "/////3AAAAAQAAAAAAAKAAwABgAFAAgACgAAAAABBAAMAAAACAAIAAAABAAIAAAABAAAAAEAAAAUAAAAEAAUAAgABgAHAAwAAAAQABAAAAAAAAESEAAAABgAAAAEAAAAAAAAAAEAAABYAAAABAAEAAQAAAAAAAAA"
	arrowNanos   = "/////3AAAAAQAAAAAAAKAAwABgAFAAgACgAAAAABBAAMAAAACAAIAAAABAAIAAAABAAAAAEAAAAUAAAAEAAUAAgABgAHAAwAAAAQABAAAAAAAAESEAAAABgAAAAEAAAAAAAAAAEAAABYAAYACAAGAAYAAAAAAAMA"
	arrowInt128  = "/////3YAAAAEAAAA8v///xQAAAAEAAEAAAAKAAsACAAKAAQA+P///wwAAAAIAAgAAAAEAAEAAAAEAAAA7P///zgAAAAgAAAAGAAAAAECAAAQABIABAAQABEACAAAAAwAAAAAAPT///+AAAAAAQAAAAgACQAEAAgAAQAAAFgA"
	arrowPeriod  = "/////9AAAAAQAAAAAAAKAAwABgAFAAgACgAAAAABBAAMAAAACAAIAAAABAAIAAAABAAAAAEAAAAYAAAAAAASABgACAAGAAcADAAAABAAFAASAAAAAAABAhQAAABsAAAACAAAABAAAAAAAAAAAQAAAFgA" +
		"AAABAAAADAAAAAgADAAEAAgACAAAABwAAAAEAAAADQAAAHBhbmRhcy5wZXJpb2QAAAAUAAAAQVJST1c6ZXh0ZW5zaW9uOm5hbWUAAAAACAAMAAgABwAIAAAAAAAAAUAAAAAAAAAA"
)

// describedParquet has a column Id that counts from 1, a column X, and one entry of metadata.
func describedParquet(key, description string, values ...int64) string {
	type row struct {
		ID int64 `parquet:"Id"`
		X  int64
	}
	var rows []row
	for i, value := range values {
		rows = append(rows, row{int64(i + 1), value})
	}
	var file strings.Builder
	must.Get(0, parquet.Write(&file, rows, parquet.KeyValueMetadata(key, description), parquet.MaxRowsPerRowGroup(1)))
	return file.String()
}

func TestWhatOnlyParquetsMetadataSays(t *testing.T) {
	arrow := func(schema string, values ...int64) string {
		return describedParquet("ARROW:schema", schema, values...)
	}
	index := func(fields string) string {
		return describedParquet("pandas", `{"index_columns": [{"kind": "range", `+fields+`}]}`, 7, 8)
	}
	plain := lines("p/1 X:Int64=7", "p/2 X:Int64=8")
	cases := byID(map[string]fileCase{
		"seconds":      {file: arrow(arrowSeconds, 176401, -61), entities: lines("p/1 X:String=49:00:01", "p/2 X:String=-00:01:01")},
		"milliseconds": {file: arrow(arrowMillis, 1500), entities: lines("p/1 X:String=00:00:01.5")},
		"nanoseconds":  {file: arrow(arrowNanos, 1), entities: lines("p/1 X:String=00:00:00.000000001")},
		"as a count":   {file: arrow(arrowMillis, 7, 8), options: Options{Types: map[string]entity.Type{"x": entity.TypeInt64}}, entities: plain},
		"a period":     {file: arrow(arrowPeriod, 672), faults: lines(`stopped: column "X": no type of property is a period`)},
		"128 bits":     {file: arrow(arrowInt128, 1), faults: lines(`stopped: column "X": no type of property is an integer of 128 bits`)},
		"cut short":    {file: arrow(arrowMillis[:80], 1), faults: lines("stopped: the file is cut short, damaged")},

		"an index":          {file: index(`"name": "N", "start": 10, "stop": 5, "step": -3`), entities: lines("p/1 X:Int64=7 N:Int64=10", "p/2 X:Int64=8 N:Int64=7")},
		"one with no name":  {file: index(`"name": null, "start": 0, "stop": 2, "step": 1`), entities: plain},
		"one of other rows": {file: index(`"name": "N", "start": 0, "stop": 3, "step": 1`), entities: plain},
		"a column as well":  {file: index(`"name": "X", "start": 0, "stop": 2, "step": 1`), entities: plain},
	})
	cases["an index for a key"] = fileCase{
		file: index(`"name": "N", "start": 5, "stop": 7, "step": 1`), options: Options{PartitionKey: "Id", RowKey: "N"}, entities: lines("1/5 X:Int64=7", "2/6 X:Int64=8"),
	}
	runCases(t, Parquet, cases)
}
