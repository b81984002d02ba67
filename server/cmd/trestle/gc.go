package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// heapHeadroom is the least that a node's heap may grow between collections.
const heapHeadroom = 48 << 20

// relaxCollector has the garbage collector run less often while the heap is small, unless GOGC is set.
// A node's data is outside Go's heap, so by default a few megabytes of requests would start a collection.
// A fixed high GOGC would do as much, but would also multiply a heap that is large, as it is
// in a build without cgo, where Pebble's cache is in it.
func relaxCollector() {
	if os.Getenv("GOGC") != "" {
		return
	}
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	// Go's least goal is 4 MiB times the percentage.
	live := max(sample[0].Value.Uint64(), 4<<20)
	debug.SetGCPercent(int(max(50, 100*heapHeadroom/live)))
	// An object that nothing holds is cleaned up after the next collection.
	runtime.AddCleanup(new([32]byte), func(struct{}) { relaxCollector() }, struct{}{})
}
