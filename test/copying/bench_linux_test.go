package copying

import (
	"flag"
	"testing"

	"golang.org/x/sync/errgroup"

	"trestle/client"
	"trestle/test/must"
)

var benchEntities = flag.Int("entities", 1_000_000, "how many entities a benchmark copies")

func fillOrders(b *testing.B, source node) {
	source.put(b, "orders")
	var fill errgroup.Group
	fill.SetLimit(8)
	for first := 0; first < *benchEntities; first += client.MaxBatchOperations {
		fill.Go(func() error {
			var batch []client.Operation
			for _, e := range numbered(first, min(client.MaxBatchOperations, *benchEntities-first)) {
				batch = append(batch, client.Insert(e))
			}
			return must.ErrorOf(source.Table("orders").Batch(b.Context(), batch...))
		})
	}
	must.OK(b, fill.Wait())
}

// BenchmarkCopy copies and verifies a table between two development servers on disk, and reports the command's peak memory.
func BenchmarkCopy(b *testing.B) {
	source := startNode(b, "--data", b.TempDir())
	fillOrders(b, source)
	for b.Loop() {
		c := newCopier(b, source.ConnectionString(), startNode(b, "--data", b.TempDir()).ConnectionString())
		measure := func(step string, args ...string) {
			took, peak := c.shell().Measure(c.command(args...)...)
			b.ReportMetric(float64(*benchEntities)/took.Seconds(), step+"-entities/s")
			b.ReportMetric(float64(peak)/1e6, step+"-peak-MB")
		}
		measure("copy")
		measure("verify", "--verify-only")
	}
}
