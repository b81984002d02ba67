package replica

import (
	"bytes"
	"cmp"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/keys"
)

const (
	// Load is sustained once it has lasted this many windows.
	sustainedWindows = 4
	loadSamples      = 128
	// A split for load must take at least this share of it to each side.
	leastShare = 0.2
	// A scan counts as one entity for each so many rows that it reads.
	rowsPerEntity = 20
	// A range names this many of its busiest partitions.
	busiestPartitions = 3
)

// LoadMeter measures the entities a second that a leader reads and writes, and where they are.
type LoadMeter struct {
	mu sync.Mutex
	// count and samples are of the window in progress. Each sample is the start of a partition,
	// drawn with a chance in proportion to its load.
	count, keyed int
	samples      [][]byte
	// The rest is of the windows that have ended.
	rate        *float64
	busyWindows int
	splitKey    []byte
	hot         []byte
	busiest     []*clusterpb.PartitionLoad
}

func (m *LoadMeter) Record(key []byte, entities int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.count += entities
	for range entities {
		m.keyed++
		if len(m.samples) < loadSamples {
			m.samples = append(m.samples, keys.PartitionKeys(key).Start)
		} else if i := rand.IntN(m.keyed); i < loadSamples {
			m.samples[i] = keys.PartitionKeys(key).Start
		}
	}
}

// RecordScan samples only a scan of one partition. A split would not ease any other.
func (m *LoadMeter) RecordScan(span keys.Span, rows int) {
	entities := 1 + rows/rowsPerEntity
	if partition := keys.PartitionKeys(span.Start); len(partition.Start) > keys.PrefixSize && bytes.Compare(span.End, partition.End) <= 0 {
		m.Record(span.Start, entities)
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.count += entities
}

// EndWindow takes stock of a window, given the rate above which a range should split.
func (m *LoadMeter) EndWindow(length time.Duration, limit int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.rate = new(float64(m.count) / length.Seconds())
	if m.busyWindows++; float64(m.keyed)/length.Seconds() <= float64(limit) {
		m.busyWindows = 0
	}
	if m.splitKey, m.hot = nil, nil; m.busyWindows >= sustainedWindows {
		m.splitKey, m.hot = divide(m.samples)
	}
	m.busiest = busiestOf(m.samples, float64(m.keyed)/length.Seconds())
	m.count, m.keyed, m.samples = 0, 0, nil
}

// busiestOf shares a rate among the samples. It leaves out a partition that was drawn once, which says nothing of its load.
func busiestOf(samples [][]byte, rate float64) (busiest []*clusterpb.PartitionLoad) {
	draws := make(map[string]int)
	for _, key := range samples {
		draws[string(key)]++
	}
	for key, n := range draws {
		if n > 1 {
			busiest = append(busiest, &clusterpb.PartitionLoad{Key: []byte(key), Load: rate * float64(n) / float64(len(samples))})
		}
	}
	slices.SortFunc(busiest, func(a, b *clusterpb.PartitionLoad) int {
		return cmp.Or(cmp.Compare(b.Load, a.Load), bytes.Compare(a.Key, b.Key))
	})
	return busiest[:min(len(busiest), busiestPartitions)]
}

// divide returns the key that shares the samples most evenly, or else the partition that prevents it.
func divide(samples [][]byte) (splitKey, hot []byte) {
	slices.SortFunc(samples, bytes.Compare)
	middle := samples[len(samples)/2]
	first, _ := slices.BinarySearchFunc(samples, middle, bytes.Compare)
	end, _ := slices.BinarySearchFunc(samples, keys.After(middle), bytes.Compare)
	below, above := first, len(samples)-end
	switch {
	case float64(max(below, above)) < leastShare*float64(len(samples)):
		return nil, middle
	case below >= above:
		return middle, nil
	default:
		return keys.After(middle), nil
	}
}

// Verdict returns where sustained load calls for a split, or the partition that is too busy for one to help.
func (m *LoadMeter) Verdict() (splitKey, hot []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.splitKey, m.hot
}

// LastRate returns nil if no window has ended since the last reset.
func (m *LoadMeter) LastRate() *float64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.rate
}

func (m *LoadMeter) LastBusiest() []*clusterpb.PartitionLoad {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.busiest
}

func (m *LoadMeter) Reset() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.count, m.keyed, m.samples, m.rate, m.busyWindows, m.splitKey, m.hot, m.busiest = 0, 0, nil, nil, 0, nil, nil, nil
}
