package server

import (
	"cmp"
	"crypto/tls"
	"log/slog"
	"net/netip"
	"time"

	"trestle/partition"
	"trestle/router/admission"
	"trestle/server/internal/balance"
	"trestle/server/internal/monitor"
	"trestle/server/secret"
)

// A node listens on five ports, at these offsets from Config.Port. REST is on Config.Port itself.
const (
	GRPCPortOffset    = 1
	ClusterPortOffset = 2
	GossipPortOffset  = 3
	AdminPortOffset   = 4
)

// DefaultPort is where Azure's SDKs look for development storage.
const DefaultPort = 10002

// Config describes one node.
type Config struct {
	// DataDir holds the node's identity and data. If it is empty, they are kept in memory.
	DataDir string
	// EncryptionKeyFile, if set, has the keys that encrypt DataDir. The node follows changes to it.
	EncryptionKeyFile string

	// Port is the first of the node's ports. With 0, each listener takes any free port.
	Port int
	// Host is the address that REST and public gRPC listen on.
	Host string
	// ClusterHost is the address that cluster gRPC and gossip listen on.
	ClusterHost string
	// AdminHost is the address that the admin port listens on.
	AdminHost string
	// Advertise is the address at which other nodes reach this one. It defaults to ClusterHost
	// or, if that is every interface, to a private address of this machine.
	Advertise string
	// Join names other nodes, each as HOST:PORT with that node's Port.
	Join []string

	// Secrets key gossip and mutual TLS between nodes.
	Secrets secret.Ring
	// TLS secures REST and public gRPC, and the admin port for those who ask. With nil they are plain text.
	TLS *tls.Config

	// OIDC, unless it is empty, has the node take an issuer's bearer tokens.
	OIDC OIDC

	// Domain, if set, lets REST clients address an account as the host ACCOUNT.Domain.
	Domain string
	// TrustedProxies are the peers whose forwarded-for headers are believed.
	TrustedProxies []netip.Prefix

	// Development opens the console to this machine without a sign-in, and guards against web pages, which
	// know the development key. It also takes ACCOUNT.DOMAIN under any domain, and allows SetFaults.
	// "trestle serve" never sets it.
	Development bool
	// NeedsPreparing has /readyz fail until MarkPrepared, though requests are served.
	NeedsPreparing bool

	// Untraced ignores the OTEL_ variables. In another program's process they are that program's, as is OpenTelemetry's global state.
	Untraced bool
	// Profiling serves Go's profiles under /debug/pprof/ on the admin port.
	Profiling bool
	// NameConsumers puts the names of feed consumers, and of their accounts and tables, in the metrics.
	NameConsumers bool

	// Name, if set, says which node this one replaces when its disk is new. Otherwise its address does.
	Name string
	// Zone names the node's failure domain, such as a rack. A range's replicas spread over zones.
	Zone string
	// RouterOnly makes a node that serves clients but holds no replica. It needs no DataDir.
	RouterOnly bool

	// KeepDeleted is how long the tables that are deleted or truncated through this node are kept. With 0 they are not.
	KeepDeleted time.Duration

	// For each of these, 0 stands for the default below.

	// Memory is the bytes within which the node keeps.
	Memory int64
	// LogBytes is how much of each range's Raft log is kept for replicas that fall behind.
	LogBytes int64
	// SplitBytes is the size above which a range splits, or 0 for one that grows with the node's replicas.
	SplitBytes int64
	// SplitLoad is the entities a second above which a range splits, if that lasts for 20 seconds.
	SplitLoad int
	// SnapshotRate is the bytes a second at which the node sends snapshots, in all.
	SnapshotRate int64
	// DeadAfter is how long a node may be silent before its replicas are rebuilt elsewhere.
	// The value that counts is that of the node that leads the catalog.
	DeadAfter time.Duration
	// MergeAfter is how long two small neighbours must have been quiet before they merge. The same node's value counts.
	MergeAfter time.Duration
	// JournalBytes is the most disk that changes for a standby or a continuous backup may take, or 0 for a quarter of it.
	JournalBytes int64
	// ScrubRate is the bytes a second at which the node reads its data to check it.
	ScrubRate int64
	// ScrubEvery is how often all data is checked. For comparing replicas, the value that counts is that of the node that leads the catalog.
	ScrubEvery time.Duration
	// SlowQuery is how long a request may take before it is logged.
	SlowQuery time.Duration

	// SweepInterval and LoadWindow are those of partition.Config. Only tests shorten them.
	SweepInterval, LoadWindow time.Duration
	// MergeEagerly is balance.MergePolicy's Eager. Only tests set it.
	MergeEagerly bool

	// Restart, if set, starts the process again after the node has found damage, so that it is rebuilt. Otherwise the process exits.
	Restart func() error

	// Clock is the wall clock from which Timestamps come. With nil it is the system's.
	Clock  func() time.Time
	Logger *slog.Logger
}

// The defaults of Config's fields.
const (
	DefaultLogBytes     = partition.DefaultLogBytes
	DefaultSplitLoad    = partition.DefaultSplitLoad
	DefaultSnapshotRate = partition.DefaultSnapshotRate
	DefaultScrubRate    = partition.DefaultScrubRate
	DefaultScrubEvery   = partition.DefaultScrubEvery
	DefaultMemory       = partition.DefaultMemory
	DefaultDeadAfter    = balance.DefaultDeadAfter
	DefaultMergeAfter   = balance.DefaultMergeAfter
	DefaultSlowQuery    = monitor.DefaultSlowQuery
)

func (cfg Config) budget() admission.Budget {
	return admission.Budget(cmp.Or(cfg.Memory, DefaultMemory))
}
