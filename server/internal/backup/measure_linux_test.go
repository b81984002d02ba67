package backup_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"trestle/client"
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

// BenchmarkChain changes 1% of a table before each of five incremental backups, and then restores the chain.
func BenchmarkChain(b *testing.B) {
	const links = 5
	from, dir, random := startSingle(b, 4), b.TempDir(), rand.New(rand.NewPCG(1, 1))
	fill(b, from.Client, "Orders", *entities, 1000)
	seconds := func(s *site, name string, args ...string) {
		took, peak := s.sh.Measure(args...)
		b.ReportMetric(took.Seconds(), name+"-s")
		b.ReportMetric(float64(peak)/1e6, name+"-MB")
	}
	seconds(from, "full", "backup", dir)
	for link, changed := range slices.Collect(slices.Chunk(random.Perm(*entities), *entities/100))[:links] {
		writer := client.NewBulkWriter(b.Context(), from.Table("Orders"), client.BulkOptions[int]{})
		for n, i := range changed {
			e := client.Entity{PartitionKey: fmt.Sprint(awkwardKeys[i/1000%len(awkwardKeys)], i/1000), RowKey: fmt.Sprintf("%09d", i)}
			op := client.Delete(e.PartitionKey, e.RowKey, client.AnyETag)
			if e.Properties = []client.Property{{Name: "Link", Value: int32(link)}}; n%10 > 0 {
				op = client.InsertOrMerge(e)
			}
			must.OK(b, writer.Add(op, i))
		}
		must.OK(b, writer.Flush())
		seconds(from, "incremental", "backup", dir)
	}
	backups := readPlace(b, dir).Backups
	b.ReportMetric(float64(backups[0].Bytes)/1e6, "full-stored-MB")
	b.ReportMetric(float64(backups[links].Bytes)/1e6, "incremental-stored-MB")
	seconds(startSingle(b, 4), "restore-full", "restore", dir, "--id", backups[0].ID)
	to := startSingle(b, 4)
	seconds(to, "restore-chain", "restore", dir)
	wantSame(b, digest(b, from.Client, "Orders"), to.Client, "Orders")
	b.ReportMetric(0, "ns/op")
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
