package transfer

import (
	"bytes"
	"fmt"
	"io"
	"testing"

	"trestle/client"
	"trestle/test/must"
)

// BenchmarkFormats measures writing and checking files of 10,000 entities with every type, with no server.
func BenchmarkFormats(b *testing.B) {
	const count = 10_000
	entities := func(yield func(client.Entity, error) bool) {
		e := client.Entity{PartitionKey: "orders", Timestamp: stamp}
		for i, value := range []any{"some text of a usual length", true, int32(123456), int64(1) << 40, 1234.5678, stamp, client.GUID{1}, make([]byte, 16)} {
			e.Set(fmt.Sprint("Property", i), value)
		}
		for i := range count {
			if e.RowKey = fmt.Sprint(i); !yield(e, nil) {
				return
			}
		}
	}
	for _, format := range []Format{JSONLines, CSV, Parquet} {
		var file bytes.Buffer
		must.OK(b, Write(&file, format, entities, ""))
		measure := func(name string, run func() error) {
			b.Run(name+"/"+string(format), func(b *testing.B) {
				for b.Loop() {
					must.OK(b, run())
				}
				b.ReportMetric(float64(count*b.N)/b.Elapsed().Seconds(), "entities/s")
			})
		}
		measure("write", func() error { return Write(io.Discard, format, entities, "") })
		measure("check", func() error {
			im := NewImport(bytes.NewReader(file.Bytes()), Options{Format: format})
			defer im.Close()
			_, err := im.Check(b.Context(), func(fault *RowError) error { return fault })
			return err
		})
	}
}
