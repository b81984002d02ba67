package backup_test

import (
	"flag"
	"fmt"
	"testing"

	"trestle/server/internal/backup"
	"trestle/test/harness"
	"trestle/test/must"
)

var (
	entities = flag.Int("entities", 1_000_000, "how many entities the benchmark backs up")
	nodes    = flag.Int("nodes", 1, "how many nodes each of its clusters has")
)

const memoryLimit = 300e6

// BenchmarkRoundTrip takes a table through the three commands, and compares it. Run it with -benchtime 1x.
func BenchmarkRoundTrip(b *testing.B) {
	for _, perPartition := range []int{1000, 1} {
		b.Run(fmt.Sprint(perPartition, "ToAPartition"), func(b *testing.B) {
			options := harness.Options{Nodes: *nodes, InitFlags: []string{fmt.Sprint("--replicas=", min(3, *nodes))}}
			from, dir := startSite(b, options), b.TempDir()
			fill(b, from.Client, "Orders", *entities, perPartition)
			want := digest(b, from.Client, "Orders")
			measure(b, from, *entities, "backup", "backup", dir)
			for _, n := range from.Nodes {
				n.Kill()
			}
			measure(b, from, *entities, "verify", "backup", "verify", dir)
			to := startSite(b, options)
			measure(b, to, *entities, "restore", "restore", dir)
			wantSame(b, want, to.Client, "Orders")

			saved, err := backup.Open(b.Context(), openDir(b, dir))
			must.OK(b, err)
			count, size := saved.Totals()
			b.ReportMetric(float64(size)/float64(count), "B/entity")
			b.ReportMetric(0, "ns/op")
		})
	}
}

// BenchmarkFullParts is the worst case for memory: many ranges, each with parts that do not compress.
func BenchmarkFullParts(b *testing.B) {
	const tables = 16
	s, dir := startSingle(b, 8), b.TempDir()
	for i := range tables {
		s.fillLarge(fmt.Sprint("Large", i), largeRows)
	}
	measure(b, s, tables*largeRows, "backup", "backup", dir)
	measure(b, s, tables*largeRows, "verify", "backup", "verify", dir)
	measure(b, startSingle(b, 8), tables*largeRows, "restore", "restore", dir)
	b.ReportMetric(0, "ns/op")
}

func measure(b *testing.B, s *site, entities int, name string, args ...string) {
	took, peak := s.sh.Measure(args...)
	b.ReportMetric(float64(entities)/took.Seconds(), name+"-entities/s")
	if b.ReportMetric(float64(peak)/1e6, name+"-MB"); peak > memoryLimit {
		b.Errorf("%s took %d MB of memory", name, peak/1e6)
	}
}
