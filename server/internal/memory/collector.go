package memory

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// minGarbage is the least room that the heap is left to grow into.
const minGarbage = 16 << 20

// keepWithin has the collector keep the process within a budget from now on, unless GOMEMLIMIT is set.
//
// With cgo, Pebble's caches are outside Go's heap, and Go's own limit knows nothing of them. So that limit is
// set to what they leave, after each collection and once a second.
func keepWithin(budget int64) {
	if os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	collected := make(chan struct{}, 1)
	signalCollections(collected)
	go func() {
		for ticks := time.Tick(time.Second); ; {
			debug.SetMemoryLimit(measure().limit(budget))
			select {
			case <-collected:
			case <-ticks:
			}
		}
	}()
}

func signalCollections(collected chan<- struct{}) {
	// An object that nothing holds is cleaned up after the next collection.
	runtime.AddCleanup(new([32]byte), func(struct{}) {
		select {
		case collected <- struct{}{}:
		default:
		}
		signalCollections(collected)
	}, struct{}{})
}

// usage is the process's memory, in bytes.
type usage struct {
	// live is the heap that the last collection kept, and overhead the rest of Go's that no collection can free.
	live, overhead int64
	// foreign is what is resident and not Go's.
	foreign int64
}

// limit always leaves room for some garbage. Otherwise a heap that holds more than the budget, as the data of
// "trestle dev --in-memory" may, would be collected without end.
func (u usage) limit(budget int64) int64 {
	margin := budget / 8 // For what is allocated while a collection runs.
	return max(budget-margin-u.foreign, u.overhead+u.live+max(u.live/5, minGarbage))
}

func measure() usage {
	samples := []metrics.Sample{
		{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"},
		{Name: "/memory/classes/heap/free:bytes"}, {Name: "/memory/classes/heap/objects:bytes"},
	}
	metrics.Read(samples)
	value := func(i int) int64 { return int64(samples[i].Value.Uint64()) }
	held := value(1) - value(2)
	return usage{live: value(0), overhead: held - value(3) - value(4), foreign: max(0, resident()-held)}
}

// resident is 0 on a system other than Linux.
func resident() int64 {
	var size, pages int64
	if text, err := os.ReadFile("/proc/self/statm"); err == nil {
		_, _ = fmt.Sscan(string(text), &size, &pages) // If it fails, pages stays 0.
	}
	return pages * int64(os.Getpagesize())
}

// heapHeadroom is the least that a node's heap may grow between collections.
const heapHeadroom = 48 << 20

// RelaxCollector sets the garbage collector's pace by the heap's size, unless GOGC is set.
func RelaxCollector() {
	if os.Getenv("GOGC") != "" {
		return
	}
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	debug.SetGCPercent(growthPercent(int64(sample[0].Value.Uint64())))
	// An object that nothing holds is cleaned up after the next collection.
	runtime.AddCleanup(new([32]byte), func(struct{}) { RelaxCollector() }, struct{}{})
}

// growthPercent says how far a heap may grow before the next collection. No fixed GOGC suits both builds.
// With cgo, a node's data is outside Go's heap, and a few megabytes of requests would start a collection.
// Without, Pebble's cache is in it: large, but with few pointers, and so cheap to collect often.
// Near a node's budget, Go's memory limit makes them come sooner.
func growthPercent(live int64) int {
	// Go's least goal is 4 MiB times the percentage.
	live = max(live, 4<<20)
	growth := max(heapHeadroom, live/2)
	return int(100 * growth / live)
}
