package store

import (
	"context"
	"runtime/debug"
	"time"

	"trestle/partition/internal/garbage"
	"trestle/proto/wait"
)

const (
	reclaimInterval = 10 * time.Second
	// Each flush adds to level 0, so deletions force one only this often.
	flushInterval = 30 * time.Second
	// After compacting, the node rests this many times as long as that took, up to a limit.
	reclaimRest    = 3
	maxReclaimRest = 30 * time.Second
	// A flush drops old versions, and costs about as much as stepping over this many.
	stepsPerFlush = 4 << 20
)

// Reclaimer gives back the space of what has been deleted from a node's two stores.
type Reclaimer struct {
	*Store
	collectors []*garbage.Collector
	flushed    time.Time
	// held is the most that the stores have taken since memory was last given back.
	held uint64
}

func NewReclaimer(s *Store) *Reclaimer {
	reading := s.stateOptions.MakeReaderOptions()
	return &Reclaimer{Store: s, collectors: []*garbage.Collector{
		{DB: s.State, FS: s.FS, Path: s.Files(StateFolder).Path(), Reading: reading},
		{DB: s.Log, FS: s.FS, Path: s.Files(LogFolder).Path(), Reading: reading},
	}}
}

// NoteGarbage takes bytes that have been deleted one key at a time, and steps that reads have wasted on old versions.
func (s *Store) NoteGarbage(deleted, wasted uint64) {
	s.deleted.Add(deleted)
	s.wasted.Add(wasted)
}

func (s *Store) reclaimSpace(ctx context.Context) {
	r := NewReclaimer(s)
	for pause := reclaimInterval; wait.Pause(ctx, pause); {
		started := time.Now()
		r.Round(ctx)
		pause = max(reclaimInterval, min(reclaimRest*time.Since(started), maxReclaimRest))
	}
}

// Round flushes last, so that Pebble has until the next to drop whole files, which costs it nothing.
func (r *Reclaimer) Round(ctx context.Context) {
	s := r.Store
	// While writes are paced, compaction is at work already.
	for _, collector := range r.collectors {
		if !s.Pacer.active.Load() {
			freed, err := collector.Collect(ctx)
			if s.metrics.reclaimed.Add(float64(freed)); err != nil && ctx.Err() == nil {
				s.Logger.Warn("could not reclaim the space of deleted data", "error", err)
			}
		}
	}
	if s.deleted.Load() >= garbage.MinBytes && time.Since(r.flushed) >= flushInterval || s.wasted.Load() >= stepsPerFlush {
		s.deleted.Store(0)
		s.wasted.Store(0)
		r.flushed = time.Now()
		s.Must(s.State.Flush())
	}
	if inMemory(s.FS) {
		r.releaseMemory()
	}
}

// releaseMemory is for a store whose files are in Go's heap. An idle process would keep that for many minutes.
func (r *Reclaimer) releaseMemory() {
	bytes := r.measure().bytes
	if r.held = max(r.held, bytes); bytes < r.held-r.held/10 {
		r.held = bytes
		debug.FreeOSMemory()
		trimC()
	}
}
