package partition

import (
	"context"
	"runtime/debug"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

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

// reclaimer gives back the space of what has been deleted from a node's two stores.
type reclaimer struct {
	node       *Node
	collectors []*garbage.Collector
	reclaimed  prometheus.Counter

	// deleted and wasted are what the last forced flush has left undone: bytes, and steps of reads.
	deleted, wasted uint64
	flushed         time.Time
	// held is the most that the stores have taken since memory was last given back.
	held uint64
}

func newReclaimer(n *Node) *reclaimer {
	s, reading := n.store, n.store.stateOptions.MakeReaderOptions()
	return &reclaimer{
		node: n,
		collectors: []*garbage.Collector{
			{DB: s.state, FS: s.fs, Path: s.fs.PathJoin(s.path, "state"), Reading: reading},
			{DB: s.log, FS: s.fs, Path: s.fs.PathJoin(s.path, "log"), Reading: reading},
		},
		reclaimed: promauto.With(n.cfg.Metrics).NewCounter(prometheus.CounterOpts{
			Name: "trestle_reclaimed_bytes_total", Help: "Space of deleted data that the node has compacted away ahead of need, by its estimate.",
		}),
	}
}

func (n *Node) reclaimSpace() {
	r := newReclaimer(n)
	for pause := reclaimInterval; wait.Pause(n.ctx, pause); {
		started := time.Now()
		r.round(n.ctx, n.replicas())
		pause = max(reclaimInterval, min(reclaimRest*time.Since(started), maxReclaimRest))
	}
}

// round flushes last, so that Pebble has until the next to drop whole files, which costs it nothing.
func (r *reclaimer) round(ctx context.Context, replicas []*replica) {
	n := r.node
	// While writes are paced, compaction is at work already.
	for _, collector := range r.collectors {
		if !n.pacer.active.Load() {
			freed, err := collector.Collect(ctx)
			if r.reclaimed.Add(float64(freed)); err != nil && ctx.Err() == nil {
				n.cfg.Logger.Warn("could not reclaim the space of deleted data", "error", err)
			}
		}
	}
	for _, replica := range replicas {
		if replica.table != nil {
			r.deleted, r.wasted = r.deleted+replica.table.TakeDeleted(), r.wasted+replica.table.Gaps().TakeWasted()
		}
	}
	if r.deleted >= garbage.MinBytes && time.Since(r.flushed) >= flushInterval || r.wasted >= stepsPerFlush {
		r.deleted, r.wasted, r.flushed = 0, 0, time.Now()
		n.must(n.store.state.Flush())
	}
	if inMemory(n.cfg.FS) {
		r.releaseMemory()
	}
}

// releaseMemory is for a store whose files are in Go's heap. An idle process would keep that for many minutes.
func (r *reclaimer) releaseMemory() {
	bytes := r.node.store.measure().bytes
	if r.held = max(r.held, bytes); bytes < r.held-r.held/10 {
		r.held = bytes
		debug.FreeOSMemory()
		trimC()
	}
}

// survey has the range's gaps looked for in the background, if a read or a write has asked for that.
func (r *replica) survey() {
	if r.table == nil || !r.table.Gaps().StartSurvey() {
		return
	}
	n := r.node
	if n.inUse.TryRLock() {
		go func() {
			defer n.inUse.RUnlock()
			n.must(r.table.Gaps().Survey(n.store.state))
		}()
	}
}
