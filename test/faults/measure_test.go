//go:build faults && linux

package faults

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"trestle/proto/clusterpb"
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

func TestMeasureIdleCPU(t *testing.T) {
	skipUnlessMeasuring(t)
	const (
		ranges = 100
		warmUp = 10 * time.Second
		window = 30 * time.Second
	)
	l := startLab(t, realDisks, harness.Options{InitFlags: []string{"--ranges", strconv.Itoa(ranges)}})
	l.await("every range to be whole", func(status *clusterpb.StatusResponse) error {
		if len(status.Ranges) != 1+ranges {
			return fmt.Errorf("there are %d, with the catalog", len(status.Ranges))
		}
		return whole(status)
	})
	time.Sleep(warmUp)
	var before []time.Duration
	for _, n := range l.Nodes {
		before = append(before, cpuTime(t, n))
	}
	time.Sleep(window)
	for i, n := range l.Nodes {
		t.Logf("node %d, with %d idle ranges, used %.1f%% of a core over %v", i, ranges, 100*float64(cpuTime(t, n)-before[i])/float64(window), window)
	}
	l.await("every range to be whole still", whole)
}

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
