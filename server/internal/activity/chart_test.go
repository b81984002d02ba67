package activity

import (
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp/cmpopts"

	"trestle/proto/clusterpb"
	"trestle/server/internal/monitor"
	"trestle/test/must"
)

const day = 24 * time.Hour

// noon begins a step of every length.
var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

var about = cmpopts.EquateApprox(1e-9, 0)

func logOf(node string, stored ...[]byte) *Log {
	return NewLog(&clusterpb.Process{Node: &clusterpb.Node{Id: node, Name: "name of " + node, Address: node + ":1"}}, stored)
}

// serve has a node read so many entities a second, on half of its CPU, and returns when that ends.
func serve(l *Log, node string, from time.Time, span time.Duration, reads uint64) time.Time {
	for at := interval; at <= span; at += interval {
		l.addSample(node, from.Add(at), &clusterpb.Sample{Milliseconds: 2000, Reads: 2 * reads, CpuMicroseconds: 1e6, MemoryBytes: 1 << 20})
	}
	return from.Add(span)
}

// lastReads returns the end of a chart, with -1 for a gap.
func lastReads(points []Point, count int) (reads []float64) {
	for _, p := range points[len(points)-count:] {
		if reads = append(reads, -1); p.Reads != nil {
			reads[len(reads)-1] = *p.Reads
		}
	}
	return reads
}

func TestEachChartCoversItsSpanAndForgetsWhatIsOlder(t *testing.T) {
	l := logOf("a")
	now := serve(l, "a", serve(l, "a", noon, time.Hour, 99), day, 7)
	for _, span := range []time.Duration{5 * time.Minute, time.Hour, day} {
		points := l.Chart("a", span, now)
		step := points[1].Time - points[0].Time
		must.Equal(t, [2]int64{points[0].Time - step, points[len(points)-1].Time}, [2]int64{now.Add(-span).Unix(), now.Unix()})
		must.Equal(t, slices.Compact(lastReads(points, len(points))), []float64{7})
		// The rings still hold these samples, in the places of the steps that come a whole turn later.
		later := l.Chart("a", span, now.Add(3*day))
		must.Equal(t, slices.Compact(lastReads(later, len(later))), []float64{-1})
	}
}

func TestATimeWithoutSamplesIsAGapAndAnIdleOneIsNot(t *testing.T) {
	l := logOf("a")
	stopped := serve(l, "a", noon, interval, 5)
	now := serve(l, "a", stopped.Add(2*interval), interval, 0)
	must.Equal(t, lastReads(l.Chart("", time.Minute, now), 5), []float64{-1, 5, -1, -1, 0})
}

func TestTheClustersChartWaitsForALateSampleButNotForADeadNode(t *testing.T) {
	l := logOf("a")
	serve(l, "b", noon, 2*interval, 1)
	now := serve(l, "a", noon, 3*interval, 10)
	must.Equal(t, lastReads(l.Chart("", time.Minute, now), 2), []float64{11, 11})
	must.Equal(t, lastReads(l.Chart("a", time.Minute, now), 2), []float64{10, 10})
	now = serve(l, "a", now, recent, 10)
	must.Equal(t, lastReads(l.Chart("", time.Minute, now), 2), []float64{10, 10})
}

func TestClientsThatMoveToAnotherNodeCountOnce(t *testing.T) {
	l := logOf("a")
	serve(l, "b", noon, 10*time.Second, 100)
	now := serve(l, "a", serve(l, "a", noon, 10*time.Second, 0), 30*time.Second, 100)
	points := l.Chart("", time.Hour, now)
	must.Equal(t, lastReads(points, 2), []float64{100, 100})
	must.Equal(t, *points[len(points)-2].CPU, 0.5)
}

func TestAPointAddsUpRequestsAndAveragesResources(t *testing.T) {
	milli := slices.Index(monitor.DurationBounds, 0.001)
	slow := append(make([]uint64, len(monitor.DurationBounds)), 10)
	got := sum([]*clusterpb.Sample{
		{Milliseconds: 2000, Reads: 180, Waiting: 1, Durations: append(make([]uint64, milli), 90), CpuMicroseconds: 2e5, MemoryBytes: 100, DiskBytes: 10, DiskUsedBytes: 4},
		nil,
		{Milliseconds: 1000, Writes: 4, Failed: 3, Refused: 2, Abandoned: 1, Waiting: 2, Durations: slow, CpuMicroseconds: 5e5, MemoryBytes: 300},
		{Milliseconds: 1000, Reads: 1}, // A node of cluster version 3 tells of no resources.
	}, 0)
	must.Equal(t, got, Point{
		Reads: new(91.), Writes: new(4.), Failed: new(3.), Refused: new(2.), Abandoned: new(1.), Waiting: new(3.), Median: new(0.0005 + 0.0005*50/90), P99: new(30.),
		CPU: new(0.3), MostCPU: new(0.5), Memory: new(200.), MostMemory: new(300.), Disk: new(0.4), MostDisk: new(0.4),
	}, about)
}

func TestASampleIsTheRiseWithinOneRun(t *testing.T) {
	before := Reading{Traffic: &clusterpb.Traffic{Since: 1, Reads: 10, Durations: []uint64{1, 2, 3, 3}}, at: noon}
	after := Reading{Traffic: &clusterpb.Traffic{Since: 1, Reads: 15, Durations: []uint64{3, 4, 8, 8}}, at: noon.Add(time.Second)}
	sample := sampleBetween(before, after)
	must.Equal(t, append([]uint64{sample.Milliseconds, sample.Reads}, sample.Durations...), []uint64{1000, 5, 2, 0, 3})
	after.Traffic.Since = 2
	must.Equal(t, sampleBetween(before, after) == nil, true)
}
