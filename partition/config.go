package partition

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/prometheus/client_golang/prometheus"

	"trestle/partition/clock"
	"trestle/partition/internal/consensus"
	"trestle/partition/internal/upkeep"
	"trestle/proto/clusterpb"
)

// The defaults of Config's fields.
const (
	DefaultLogBytes     = 32 << 20
	DefaultSplitLoad    = 2500
	DefaultSnapshotRate = 64 << 20
	DefaultMemory       = 1 << 30
	DefaultScrubRate    = 16 << 20
	DefaultScrubEvery   = 24 * time.Hour

	defaultSweepInterval = 2 * time.Minute
	defaultLoadWindow    = 5 * time.Second
)

// Config describes a node's storage and its way to other nodes. A zero number or Clock stands for the default.
type Config struct {
	// ID is the node's id.
	ID   string
	FS   vfs.FS
	Path string
	Dial consensus.Dialer
	// CallLeader sends a request to the leader of a range. It may fail with clusterpb.ErrMerged.
	CallLeader func(ctx context.Context, rangeID uint64, req *clusterpb.CallRequest) (*clusterpb.CallResponse, error)
	// CallNode sends one to a node, which may be this one.
	CallNode func(ctx context.Context, node string, req *clusterpb.CallRequest) (*clusterpb.CallResponse, error)
	// Coordinator is needed once any transaction spans ranges.
	Coordinator upkeep.Coordinator
	// Clock is the wall clock, from which Timestamps come. No timeout depends on it.
	Clock func() time.Time
	// PeerClocks asks the other nodes that are up and hold data for their time. With nil, Clock is always right.
	PeerClocks func(context.Context) []clock.Peer
	// Uptime is what Clock is checked against. With nil it is the system's.
	Uptime func() clock.Uptime
	// ClusterVersion returns the version that the cluster is known to have reached. With nil, it has the latest.
	ClusterVersion func() uint32
	// Elected, if set, is told each time that one of the node's replicas becomes its range's leader. It must not wait.
	Elected func(rangeID uint64)
	// SetAside makes a folder that nothing deletes, has fill write a store in it, and returns where it is. It is for a replica that differs from the others.
	SetAside func(rangeID uint64, fill func(storePath string) error) (string, error)
	// Restart, if set, replaces the process once the store is marked as damaged. Otherwise the process exits.
	Restart func() error
	Logger  *slog.Logger
	// Metrics, if set, is given the node's metrics.
	Metrics prometheus.Registerer

	// Memory is the budget of the whole node, of which the store and the replicas take their part.
	Memory int64
	// LogBytes is how much of each range's log to keep.
	LogBytes int64
	// JournalBytes is the most that the journals of the node's replicas may take, or 0 for a part of the disk.
	JournalBytes int64
	// SplitBytes is the size above which a range should split, or 0 for one that grows with the number of replicas.
	SplitBytes int64
	// SplitLoad is the entities a second above which a range should split, if that lasts for several LoadWindows.
	SplitLoad  int
	LoadWindow time.Duration
	// SnapshotRate is the bytes a second at which the node sends snapshots, in all. It rewrites files under a new key as fast.
	SnapshotRate int64
	// ScrubRate is the bytes a second at which the node reads its data to check it, and ScrubEvery how often it checks its files.
	ScrubRate  int64
	ScrubEvery time.Duration
	// SweepInterval is the least time for which a write can be retried, and the longest between looks for expired entities.
	SweepInterval time.Duration
}

func (cfg *Config) setDefaults() {
	cfg.Memory = cmp.Or(cfg.Memory, DefaultMemory)
	cfg.LogBytes = cmp.Or(cfg.LogBytes, DefaultLogBytes)
	cfg.SplitLoad = cmp.Or(cfg.SplitLoad, DefaultSplitLoad)
	cfg.LoadWindow = cmp.Or(cfg.LoadWindow, defaultLoadWindow)
	cfg.SnapshotRate = cmp.Or(cfg.SnapshotRate, DefaultSnapshotRate)
	cfg.ScrubRate = cmp.Or(cfg.ScrubRate, DefaultScrubRate)
	cfg.ScrubEvery = cmp.Or(cfg.ScrubEvery, DefaultScrubEvery)
	cfg.SweepInterval = cmp.Or(cfg.SweepInterval, defaultSweepInterval)
	if cfg.ClusterVersion == nil {
		cfg.ClusterVersion = func() uint32 { return clusterpb.LatestVersion }
	}
	if cfg.Elected == nil {
		cfg.Elected = func(uint64) {}
	}
	if cfg.Uptime == nil {
		cfg.Uptime = clock.SystemUptime
	}
	if cfg.Clock == nil {
		cfg.Clock = time.Now
	}
}

// Lane names one of the connections between two nodes. Heartbeats and votes take the ControlLane.
type Lane = consensus.Lane

const ControlLane = consensus.ControlLane
