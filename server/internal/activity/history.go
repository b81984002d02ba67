package activity

import (
	"time"

	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
)

const (
	// interval is how often a node measures itself, and asks some others.
	interval = 2 * time.Second
	// A node that runs has a sample no older than recent, even in the copy of one that asks every round and whose clock is
	// some seconds ahead.
	recent = 7 * interval
	// A chart may end this long ago, and the samples that have come since must not overwrite its first.
	spare = 2*recent + longestTurn*interval
)

// resolution is one way of cutting time into steps.
type resolution struct {
	seconds int64
	steps   int
}

// These span five minutes, an hour and a day.
var resolutions = [...]resolution{{int64(interval / time.Second), 150}, {20, 180}, {240, 360}}

func (r resolution) startOf(unix int64) int64 { return unix - unix%r.seconds }

// step keeps a sample encoded, in about half the memory.
type step struct {
	start    int64
	revision uint64
	encoded  string
}

// sample returns nil for the zero step.
func (s step) sample() *clusterpb.Sample {
	sample := new(clusterpb.Sample)
	if s.encoded == "" || proto.Unmarshal([]byte(s.encoded), sample) != nil {
		return nil
	}
	return sample
}

type history struct {
	node     string
	revision uint64
	process  revised[*clusterpb.Process]
	// A step's time decides its place in a ring. So what a wrong clock has left is overwritten like anything else.
	rings [len(resolutions)][]step
	// latest is the last sample of the finest resolution.
	latest *clusterpb.Sample
	// silent is set while the node does not answer.
	silent bool
}

func newHistory(node string) *history {
	h := &history{node: node}
	for i, r := range resolutions {
		h.rings[i] = make([]step, r.steps+int(int64(spare/time.Second)/r.seconds)+2)
	}
	return h
}

func (h *history) slot(ring int, start int64) *step {
	return &h.rings[ring][uint64(start/resolutions[ring].seconds)%uint64(len(h.rings[ring]))]
}

// at returns the zero step if the node has no sample of it.
func (h *history) at(ring int, start int64) step {
	if s := h.slot(ring, start); s.start == start {
		return *s
	}
	return step{}
}

// isCurrent allows for a copy that is renewed so much less often than every round.
func (h *history) isCurrent(now time.Time, lag time.Duration) bool {
	return h.latest != nil && !h.silent && now.Sub(time.Unix(h.latest.Start, 0)).Abs() < recent+lag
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
			encoded, _ := proto.Marshal(sample) // It has only numbers.
			*h.slot(ring, sample.Start), h.revision = step{sample.Start, revision, string(encoded)}, revision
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
		merge(sample, h.at(ring, start).sample())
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
		for _, s := range ring {
			if s.revision > revision {
				changes.Samples = append(changes.Samples, s.sample())
			}
		}
	}
	return changes
}
