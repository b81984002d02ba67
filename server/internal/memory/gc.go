package memory

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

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
