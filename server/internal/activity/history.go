package activity

import (
	"time"

	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
)

const (
	// interval is how often a node measures itself, and asks the others.
	interval = 2 * time.Second
	// A node that runs has a sample no older than recent, even in another node's copy.
	recent = 4 * interval
)

// resolution is one way of cutting time into steps.
type resolution struct {
	seconds int64
	steps   int
}

// These span five minutes, an hour and a day.
var resolutions = [...]resolution{{int64(interval / time.Second), 150}, {20, 180}, {240, 360}}

// spareSteps keeps the steps in progress from overwriting the first of a chart.
const spareSteps = 8

func (r resolution) startOf(unix int64) int64 { return unix - unix%r.seconds }

type history struct {
	node     string
	revision uint64
	process  revised[*clusterpb.Process]
	// A step's time decides its place in a ring. So what a wrong clock has left is overwritten like anything else.
	rings [len(resolutions)][]revised[*clusterpb.Sample]
	// latest is the last sample of the finest resolution.
	latest *clusterpb.Sample
}

func newHistory(node string) *history {
	h := &history{node: node}
	for i, r := range resolutions {
		h.rings[i] = make([]revised[*clusterpb.Sample], r.steps+spareSteps)
	}
	return h
}

func (h *history) slot(ring int, start int64) *revised[*clusterpb.Sample] {
	return &h.rings[ring][uint64(start/resolutions[ring].seconds)%uint64(len(h.rings[ring]))]
}

// at returns nil if the node has no sample of a step.
func (h *history) at(ring int, start int64) *clusterpb.Sample {
	if sample := h.slot(ring, start).value; sample.GetStart() == start {
		return sample
	}
	return nil
}

func (h *history) isRecent(now time.Time) bool {
	return h.latest != nil && now.Sub(time.Unix(h.latest.Start, 0)).Abs() < recent
}

func (h *history) add(added *clusterpb.History, revision uint64) {
	if added.Process != nil && !proto.Equal(added.Process, h.process.value) {
		h.process, h.revision = revised[*clusterpb.Process]{added.Process, revision}, revision
	}
	var latest *clusterpb.Sample
	for _, sample := range added.Samples {
		for ring, r := range resolutions {
			if int64(sample.Seconds) != r.seconds {
				continue
			}
			*h.slot(ring, sample.Start), h.revision = revised[*clusterpb.Sample]{sample, revision}, revision
			if ring == 0 && sample.Start > latest.GetStart() {
				latest, h.latest = sample, sample
			}
		}
	}
}

func (h *history) accumulate(ended time.Time, measured *clusterpb.Sample, revision uint64) {
	var samples []*clusterpb.Sample
	for ring, r := range resolutions {
		start := r.startOf(ended.Add(-interval / 2).Unix())
		sample := &clusterpb.Sample{Start: start, Seconds: uint32(r.seconds)}
		merge(sample, h.at(ring, start))
		merge(sample, measured)
		samples = append(samples, sample)
	}
	h.add(&clusterpb.History{Samples: samples}, revision)
}

// merge adds a sample of the same node, or nil.
func merge(into, s *clusterpb.Sample) {
	if s == nil {
		return
	}
	into.Milliseconds += s.Milliseconds
	into.Reads += s.Reads
	into.Writes += s.Writes
	into.Failed += s.Failed
	into.Refused += s.Refused
	into.Abandoned += s.Abandoned
	into.CpuMicroseconds += s.CpuMicroseconds
	into.Durations = addCounts(into.Durations, s.Durations)
	into.Waiting, into.MemoryBytes = max(into.Waiting, s.Waiting), max(into.MemoryBytes, s.MemoryBytes)
	into.DiskUsedBytes, into.DiskBytes = max(into.DiskUsedBytes, s.DiskUsedBytes), max(into.DiskBytes, s.DiskBytes)
}

func addCounts(sums, counts []uint64) []uint64 {
	sums = append(sums, make([]uint64, max(0, len(counts)-len(sums)))...)
	for i, count := range counts {
		sums[i] += count
	}
	return sums
}

func (h *history) changesSince(revision uint64) *clusterpb.History {
	changes := &clusterpb.History{Node: h.node}
	if h.process.revision > revision {
		changes.Process = h.process.value
	}
	for _, ring := range h.rings {
		changes.Samples = appendRevisedSince(changes.Samples, ring, revision)
	}
	return changes
}
