package activity

import (
	"runtime"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"trestle/proto/clusterpb"
)

// Reading is how a node is at one moment.
type Reading struct {
	Traffic                  *clusterpb.Traffic
	Waiting                  int
	DiskBytes, DiskFreeBytes uint64
	DiskStalled              bool
	// ClockError is how far the wall clock is ahead of the time that the node goes by.
	ClockError time.Duration

	at          time.Time
	cpu         time.Duration
	memoryBytes uint64
}

// processMeter reads what the operating system says of this process, as the metrics do.
type processMeter struct{ registry *prometheus.Registry }

func newProcessMeter() processMeter {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return processMeter{registry}
}

func (m processMeter) complete(r Reading) Reading {
	r.at = time.Now()
	families, _ := m.registry.Gather() // What is missing stays 0.
	for _, family := range families {
		switch family.GetName() {
		case "process_cpu_seconds_total":
			r.cpu = time.Duration(family.Metric[0].Counter.GetValue() * float64(time.Second))
		case "process_resident_memory_bytes":
			r.memoryBytes = uint64(family.Metric[0].Gauge.GetValue())
		}
	}
	return r
}

// discountErrors is for a node of cluster version 3, whose reads and writes include those that failed or were refused.
// It doesn't say which were which, so each loses its share.
func discountErrors(sample *clusterpb.Sample) {
	if all := sample.Reads + sample.Writes; all > 0 {
		served := all - min(all, sample.Failed+sample.Refused)
		sample.Reads = sample.Reads * served / all
		sample.Writes = served - sample.Reads
	}
}

// sampleBetween returns nil unless the readings are of one run.
func sampleBetween(before, after Reading) *clusterpb.Sample {
	from, to, elapsed := before.Traffic, after.Traffic, after.at.Sub(before.at).Milliseconds()
	if from == nil || to == nil || from.Since != to.Since || len(from.Durations) != len(to.Durations) || elapsed <= 0 {
		return nil
	}
	sample := &clusterpb.Sample{
		Milliseconds: uint64(elapsed), Reads: to.Reads - from.Reads, Writes: to.Writes - from.Writes,
		Failed: to.Failed - from.Failed, Refused: to.Refused - from.Refused, Abandoned: to.Abandoned - from.Abandoned,
		Waiting: uint64(after.Waiting), MemoryBytes: after.memoryBytes, DiskBytes: after.DiskBytes, DiskUsedBytes: after.DiskBytes - after.DiskFreeBytes,
	}
	if before.cpu > 0 && after.cpu > before.cpu {
		sample.CpuMicroseconds = uint64((after.cpu - before.cpu).Microseconds()) / uint64(runtime.GOMAXPROCS(0))
	}
	var counted uint64
	for i := range to.Durations {
		if atMost := to.Durations[i] - from.Durations[i]; atMost > counted {
			sample.Durations = append(append(sample.Durations, make([]uint64, i-len(sample.Durations))...), atMost-counted)
			counted = atMost
		}
	}
	return sample
}
