package copying

import (
	"flag"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"trestle/client"
	"trestle/test/must"
)

var benchEntities = flag.Int("entities", 1_000_000, "how many entities BenchmarkCopy copies")

// BenchmarkCopy copies and verifies a table between two development servers on disk, and reports the command's peak memory.
func BenchmarkCopy(b *testing.B) {
	source := startNode(b, "--data", b.TempDir())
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

	for b.Loop() {
		c := newCopier(b, source.ConnectionString(), startNode(b, "--data", b.TempDir()).ConnectionString())
		measure := func(step string, args ...string) {
			cmd, started := c.command(args...), time.Now()
			if output, err := cmd.CombinedOutput(); err != nil {
				b.Fatalf("%v: %s", err, output)
			}
			b.ReportMetric(float64(*benchEntities)/time.Since(started).Seconds(), step+"-entities/s")
			b.ReportMetric(float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)*1024/1e6, step+"-peak-MB")
		}
		measure("copy")
		measure("verify", "--verify-only")
	}
}
