package copying

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"trestle/client"
	"trestle/test/harness"
	"trestle/test/must"
)

var (
	benchWrites = flag.Int("writes", 1000, "how many entities BenchmarkOutage writes each second")
	benchFollow = flag.Duration("follow", 30*time.Second, "how long BenchmarkOutage goes on writing once the copy has caught up")
)

// BenchmarkOutage times a full copy of a still table, and then moves the same table with --follow under a busy writer.
// The outage lasts from the writer's stop to the command's exit. CPU seconds are those of the command and both servers.
func BenchmarkOutage(b *testing.B) {
	start := func() (*harness.Dev, node) {
		dev := harness.StartDev(b, "--data", b.TempDir())
		return dev, connect(b, dev.Endpoint)
	}
	sourceServer, source := start()
	fillOrders(b, source)
	for b.Loop() {
		targetServer, target := start()
		// measure reports on the rest of a command's run, from a cue.
		measure := func(step string, p *harness.Process, cue func()) time.Duration {
			servers := func() time.Duration { return cpuTime(b, sourceServer.Process) + cpuTime(b, targetServer.Process) }
			before, started := servers()+cpuTime(b, p), time.Now()
			cue()
			peak := p.WaitMeasuring()
			took, state := time.Since(started), p.Cmd.ProcessState
			b.ReportMetric(took.Seconds(), step+"-s")
			b.ReportMetric((servers() + state.UserTime() + state.SystemTime() - before).Seconds(), step+"-CPU-s")
			b.ReportMetric(float64(peak)/1e6, step+"-peak-MB")
			return took
		}
		c := newCopier(b, source.ConnectionString(), target.ConnectionString())
		full := measure("copy", c.shell().Start(c.command()...), func() {})
		targetServer.Kill()

		targetServer, target = start()
		c = newCopier(b, source.ConnectionString(), target.ConnectionString())
		done := filepath.Join(b.TempDir(), "done")
		stopWriter := startWriter(b, source)
		p := c.shell().Start(c.command("--follow", "--yes", "--finish-file", done)...)
		for !strings.Contains(p.Log(), "Caught up") && !p.Exited() {
			time.Sleep(100 * time.Millisecond)
		}
		time.Sleep(*benchFollow)
		stopWriter()
		outage := measure("outage", p, func() { must.WriteFile(b, done, "") })
		b.ReportMetric(outage.Seconds()/full.Seconds(), "outage/copy")
		b.Log(p.Log())
		c.shell().Measure(c.command("--verify-only")...)
		targetServer.Kill()
	}
}

// startWriter writes single entities all over the table: of ten writes, seven are changes, two are inserts and one is a delete.
func startWriter(b *testing.B, n node) (stop func()) {
	pacing, cancel := context.WithCancel(b.Context())
	pace, started := rate.NewLimiter(rate.Limit(*benchWrites), 50), time.Now()
	var writers errgroup.Group
	var counts [32]int
	for w := range counts {
		writers.Go(func() error {
			random := rand.New(rand.NewPCG(1, uint64(w)))
			for ; pace.Wait(pacing) == nil; counts[w]++ {
				e := numbered(random.IntN(*benchEntities), 1)[0]
				e.Set("Written", random.Int64())
				op := client.InsertOrReplace(e)
				switch random.IntN(10) {
				case 0:
					op = client.Delete(e.PartitionKey, e.RowKey, client.AnyETag)
				case 1, 2:
					e.RowKey = fmt.Sprint("new", random.Int64())
					op = client.Insert(e)
				}
				if _, err := n.Table("orders").Batch(b.Context(), op); err != nil && !errors.Is(err, client.ErrEntityNotFound) {
					return err
				}
			}
			return nil
		})
	}
	return func() {
		cancel()
		must.OK(b, writers.Wait())
		total := 0
		for _, count := range counts {
			total += count
		}
		b.ReportMetric(float64(total)/time.Since(started).Seconds(), "writes/s")
	}
}

func cpuTime(b *testing.B, p *harness.Process) time.Duration {
	const userField, tick = 11, 10 * time.Millisecond
	_, afterName, _ := strings.Cut(must.ReadFile(b, fmt.Sprintf("/proc/%d/stat", p.Pid())), ") ")
	fields := strings.Fields(afterName)
	return time.Duration(must.Get(strconv.Atoi(fields[userField]))+must.Get(strconv.Atoi(fields[userField+1]))) * tick
}
