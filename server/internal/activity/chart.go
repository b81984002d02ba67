package activity

import (
	"slices"
	"time"

	"trestle/proto/clusterpb"
	"trestle/server/internal/monitor"
)

// Point is one step of a chart. Requests are a second, latencies in seconds, and CPU and disk are shares of the whole.
// A value is nil if nothing was measured.
type Point struct {
	// Time is when the step ends, in seconds since 1970.
	Time      int64    `json:"time"`
	Reads     *float64 `json:"reads,omitzero"`
	Writes    *float64 `json:"writes,omitzero"`
	Failed    *float64 `json:"failed,omitzero"`
	Refused   *float64 `json:"refused,omitzero"`
	Abandoned *float64 `json:"abandoned,omitzero"`
	Waiting   *float64 `json:"waiting,omitzero"`
	Median    *float64 `json:"median,omitzero"`
	P99       *float64 `json:"p99,omitzero"`
	// These are the mean of the nodes, and then the highest.
	CPU        *float64 `json:"cpu,omitzero"`
	Memory     *float64 `json:"memory,omitzero"`
	Disk       *float64 `json:"disk,omitzero"`
	MostCPU    *float64 `json:"mostCpu,omitzero"`
	MostMemory *float64 `json:"mostMemory,omitzero"`
	MostDisk   *float64 `json:"mostDisk,omitzero"`
}

// Chart returns a point for every step of the last five minutes, hour or day, whichever is the first to cover a span.
// With no node, it is of the whole cluster.
func (l *Log) Chart(node string, span time.Duration, now time.Time) []Point {
	ring := 0
	for ring < len(resolutions)-1 && float64(resolutions[ring].seconds)*float64(resolutions[ring].steps) < span.Seconds() {
		ring++
	}
	r := resolutions[ring]
	histories, last := l.chosen(node, now)
	points := make([]Point, r.steps)
	for i := range points {
		start := r.startOf(last) - int64(r.steps-1-i)*r.seconds
		samples := l.samplesAt(histories, ring, start)
		// Each node's copy of the step in progress may be a measurement behind.
		var covered uint64
		if i < len(points)-1 {
			covered = min(longest(samples), uint64(r.seconds)*1000)
		}
		points[i] = sum(samples, covered)
		points[i].Time = min(start+r.seconds, now.Unix())
	}
	return points
}

// chosen returns the histories of a chart, and the time of its last step.
func (l *Log) chosen(node string, now time.Time) (histories []*history, last int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	last = now.Add(-interval).Unix()
	for _, h := range l.histories {
		if node != "" && h.node != node {
			continue
		}
		histories = append(histories, h)
		// A step that some node's sample has yet to arrive for would look like a drop.
		if h.isCurrent(now, l.lag) {
			last = min(last, h.latest.Start)
		}
	}
	return histories, last
}

// samplesAt takes the lock for only one step, since a range that wins an election waits for it too.
func (l *Log) samplesAt(histories []*history, ring int, start int64) (samples []*clusterpb.Sample) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, h := range histories {
		samples = append(samples, h.at(ring, start).sample())
	}
	return samples
}

func longest(samples []*clusterpb.Sample) (milliseconds uint64) {
	for _, s := range samples {
		milliseconds = max(milliseconds, s.GetMilliseconds())
	}
	return milliseconds
}

// PointOf describes one sample, which may be nil.
func PointOf(sample *clusterpb.Sample) Point { return sum([]*clusterpb.Sample{sample}, 0) }

// sum adds up the samples that some nodes have of one step. Any may be nil. Requests are spread over at least so many
// milliseconds, or those of clients that moved from a node that stopped to another would count twice.
func sum(samples []*clusterpb.Sample, leastMilliseconds uint64) (p Point) {
	var durations []uint64
	var cpu, memory, disk []float64
	for _, s := range samples {
		if s.GetMilliseconds() == 0 {
			continue
		}
		seconds := float64(max(s.Milliseconds, leastMilliseconds)) / 1000
		addTo(&p.Reads, float64(s.Reads)/seconds)
		addTo(&p.Writes, float64(s.Writes)/seconds)
		addTo(&p.Failed, float64(s.Failed)/seconds)
		addTo(&p.Refused, float64(s.Refused)/seconds)
		addTo(&p.Abandoned, float64(s.Abandoned)/seconds)
		addTo(&p.Waiting, float64(s.Waiting))
		durations = addCounts(durations, s.Durations)
		if s.MemoryBytes > 0 {
			memory = append(memory, float64(s.MemoryBytes))
		}
		if s.MemoryBytes > 0 || s.CpuMicroseconds > 0 {
			cpu = append(cpu, float64(s.CpuMicroseconds)/1000/float64(s.Milliseconds))
		}
		if s.DiskBytes > 0 {
			disk = append(disk, float64(s.DiskUsedBytes)/float64(s.DiskBytes))
		}
	}
	p.Median, p.P99 = quantile(0.5, durations), quantile(0.99, durations)
	p.CPU, p.MostCPU = meanAndMost(cpu)
	p.Memory, p.MostMemory = meanAndMost(memory)
	p.Disk, p.MostDisk = meanAndMost(disk)
	return p
}

func addTo(sum **float64, value float64) {
	if *sum == nil {
		*sum = new(float64)
	}
	**sum += value
}

func meanAndMost(values []float64) (mean, most *float64) {
	for _, value := range values {
		addTo(&mean, value/float64(len(values)))
	}
	if mean == nil {
		return nil, nil
	}
	return mean, new(slices.Max(values))
}

// quantile assumes, as Prometheus does, that a bucket's requests are spread evenly over it.
func quantile(share float64, counts []uint64) *float64 {
	var rank, low float64
	for _, count := range counts {
		rank += share * float64(count)
	}
	if rank == 0 {
		return nil
	}
	for i, high := range monitor.DurationBounds[:min(len(counts), len(monitor.DurationBounds))] {
		count := float64(counts[i])
		if rank <= count {
			return new(low + (high-low)*rank/count)
		}
		rank, low = rank-count, high
	}
	return &low
}
