//go:build faults && linux

package faults

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"trestle/test/driver"
	"trestle/test/harness"
	"trestle/test/must"
)

// These print figures, which depend on the machine. They fail only if a client gets an error or loses a write.

func skipUnlessMeasuring(t *testing.T) {
	if *trials == 0 {
		t.Skip(`"make measure-cluster" runs this`)
	}
}

// TestMeasureFailover takes, for each loss of a leader, the slowest request of the other nodes' clients.
func TestMeasureFailover(t *testing.T) {
	skipUnlessMeasuring(t)
	for _, loss := range []struct {
		name   string
		inject func(*lab, *harness.Node) (heal func())
	}{
		{"killed", func(l *lab, n *harness.Node) func() {
			n.Kill()
			return func() { l.start(n) }
		}},
		{"frozen", func(_ *lab, n *harness.Node) func() {
			n.Signal(syscall.SIGSTOP)
			return func() { n.Signal(syscall.SIGCONT) }
		}},
		{"cut off", func(l *lab, n *harness.Node) func() { return l.isolate(n) }},
	} {
		t.Run(loss.name, func(t *testing.T) {
			l := startLab(t, realDisks, harness.Options{})
			tables := l.probeTables(2 * (len(l.Nodes) - 1))
			var waits []time.Duration
			for trial := range *trials {
				l.WaitReady()
				status := l.await("the ranges to be whole", whole)
				dataRanges := status.Ranges[1:]
				leader := l.nodeOf(status, dataRanges[trial%len(dataRanges)].Leader)
				p := l.startProbes(tables, l.driversOf(l.others(leader)))
				p.awaitRound()
				l.note("node %d is %s", leader.Index, loss.name)
				heal := loss.inject(l, leader)
				p.awaitRound()
				waits = append(waits, p.stop().Round(time.Millisecond))
				heal()
			}
			l.verify()
			for _, table := range tables {
				table.Verify(l.driversOf(l.Nodes[:1])[1])
			}
			sorted := slices.Sorted(slices.Values(waits))
			t.Logf("leader %s, %d times: clients waited %v in the median and %v at most, with no error\nin turn: %v",
				loss.name, len(waits), sorted[len(sorted)/2], slices.Max(waits), waits)
		})
	}
}

func TestMeasureIdleRanges(t *testing.T) {
	skipUnlessMeasuring(t)
	const (
		ranges = 1000
		window = 30 * time.Second
	)
	// Each partition is too large to share a range.
	l := startLab(t, realDisks, harness.Options{ServeFlags: []string{"--split-size", "4KiB"}, InitFlags: []string{"--ranges", "1"}})
	d := driver.GRPC(t, l.Nodes[0].Endpoint)
	must.OK(t, d.CreateTable(t.Context(), "idle"))
	for i := range ranges {
		e := driver.Row(strconv.Itoa(i), "r")
		e.Set("Padding", make([]byte, 3<<10))
		driver.Store(t, d, "idle", e)
	}
	for have := 0; have < ranges; {
		have = l.Shell().AwaitStatus("more ranges", func(s harness.Status) bool { return s.Ranges >= min(have+50, ranges) }).Ranges
	}
	l.await("every range to be whole", whole)
	// Each new range is scrubbed, and again a minute later if a split has left its sum unknown.
	for last, now := "none", ""; now != last; {
		time.Sleep(time.Minute + window/3)
		last, now = now, scrubs.FindString(must.Get(l.Nodes[0].Probe("/metrics")))
	}
	var before []time.Duration
	for _, n := range l.Nodes {
		before = append(before, cpuTime(t, n))
	}
	time.Sleep(window)
	for i, n := range l.Nodes {
		t.Logf("node %d, with %d idle ranges, used %.1f%% of a core over %v, and holds %s",
			i, ranges, 100*float64(cpuTime(t, n)-before[i])/float64(window), window, resident.FindStringSubmatch(must.ReadFile(t, "/proc", strconv.Itoa(n.Pid()), "status"))[1])
	}

	p := l.startProbes(l.probeTables(4), l.driversOf(l.Nodes[1:]))
	p.awaitRound()
	l.Nodes[0].Signal(syscall.SIGSTOP)
	defer l.Nodes[0].Signal(syscall.SIGCONT)
	p.awaitRound()
	t.Logf("with node 0 then frozen, clients waited %v at most", p.stop().Round(time.Millisecond))
}

var resident, scrubs = regexp.MustCompile(`VmRSS:\s*(.*)`), regexp.MustCompile(`trestle_scrubs_total.of="replica".*`)

// cpuTime adds a process's user and system time, which are the 14th and 15th fields of its stat file.
func cpuTime(t *testing.T, n *harness.Node) (total time.Duration) {
	const tick = 10 * time.Millisecond
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", n.Pid()))
	must.OK(t, err)
	for _, field := range strings.Fields(string(stat))[13:15] {
		ticks, err := strconv.Atoi(field)
		must.OK(t, err)
		total += time.Duration(ticks) * tick
	}
	return total
}
