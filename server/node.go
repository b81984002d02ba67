// Package server wires the parts of a node together and runs them.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"

	"trestle/partition"
	"trestle/partition/integrity"
	"trestle/router"
	"trestle/server/internal/activity"
	"trestle/server/internal/auth"
	"trestle/server/internal/datadir"
	"trestle/server/internal/gossip"
	"trestle/server/internal/inject"
	"trestle/server/internal/monitor"
	"trestle/server/internal/peers"
	"trestle/server/internal/rpc"
)

// Node is a running node.
type Node struct {
	cfg       Config
	listeners *listeners
	dir       *datadir.Dir
	gossip    *gossip.Gossip
	pool      *peers.Pool
	replicas  *partition.Node
	serveCall router.Handler
	router    *router.Router
	auth      *auth.Authenticator
	metrics   *prometheus.Registry
	recorder  *monitor.Recorder
	workload  *monitor.Workload
	activity  *activity.Log
	// activityFile keeps that across restarts.
	activityFile *datadir.ActivityFile
	// injector is nil unless the node is for development.
	injector *inject.Injector

	rest, admin  *http.Server
	public       *rpc.Server
	cluster      *grpc.Server
	endDiscovery func()

	// ctx ends once the node has finished its clients' requests.
	ctx        context.Context
	cancel     context.CancelFunc
	background sync.WaitGroup
	// joining is held while the node decides which cluster it belongs to.
	joining sync.Mutex
	// started is closed once the router exists, which is after the replicas have begun to run.
	started  chan struct{}
	stopping atomic.Bool
	prepared atomic.Bool
	// behind says why the node has yet to catch up, and is nil once it has.
	behind   atomic.Pointer[error]
	outdated chan error
	// setAside is the size of the damaged files in the data directory.
	setAside atomic.Int64
	// setAsideKeys has the encryption keys that those need, and keyProblem says why the key file is refused, if it is.
	setAsideKeys atomic.Pointer[[]string]
	keyProblem   atomic.Pointer[string]
	// closers undo Start, last first.
	closers []func() error
}

// Start starts a node. It doesn't wait for other nodes, or for the cluster to be made.
// Only a node whose files are damaged waits, to learn whether the others can rebuild it.
func Start(cfg Config) (*Node, error) {
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	n, err := start(cfg)
	if damage, ok := errors.AsType[*integrity.DamageError](err); ok {
		return replaceDamaged(cfg, damage)
	}
	return n, err
}

func start(cfg Config) (*Node, error) {
	cfg.DeadAfter = cmp.Or(cfg.DeadAfter, DefaultDeadAfter)
	n := &Node{cfg: cfg, metrics: prometheus.NewRegistry(), started: make(chan struct{}), outdated: make(chan error, 1)}
	n.recorder = monitor.NewRecorder(n.metrics, cfg.Logger, cfg.SlowQuery)
	n.behind.Store(&errStarting)
	if cfg.Development {
		n.injector = new(inject.Injector)
	}
	n.ctx, n.cancel = context.WithCancel(context.Background())
	for _, step := range []func() error{n.openDir, n.startTracing, n.watchSetAside, n.listen, n.startGossip, n.openActivity, n.openReplicas, n.watchEncryption, n.serveCluster, n.trustIssuer, n.serveClients} {
		if err := step(); err != nil {
			return nil, errors.Join(err, n.close())
		}
	}
	n.background.Go(n.greetPeers)
	n.keepActivity()
	return n, nil
}

func (n *Node) onClose(closer func() error) { n.closers = append(n.closers, closer) }

func (n *Node) openDir() (err error) {
	if n.cfg.DataDir == "" || n.cfg.RouterOnly {
		n.dir = datadir.InMemory()
	} else if n.dir, err = datadir.Open(n.cfg.DataDir); err != nil {
		return err
	}
	n.onClose(n.dir.Close)
	if err := checkKnows(n.dir.ClusterVersion()); err != nil {
		return err
	}
	return cmp.Or(n.decryptDir(), n.dir.CheckStores())
}

func (n *Node) listen() (err error) {
	if n.listeners, err = listen(n.cfg); err == nil {
		n.onClose(n.listeners.close)
	}
	return err
}

func (n *Node) startGossip() error {
	cfg := gossip.Config{
		Node: n.dir.Node(), Cluster: n.dir.Cluster(), BindHost: n.cfg.ClusterHost, AdvertiseHost: n.cfg.Advertise,
		Port: n.cfg.port(GossipPortOffset), ClusterPort: n.listeners.cluster.Addr().(*net.TCPAddr).Port,
		Keys: n.cfg.Secrets.GossipKeys(), Admit: n.listeners.admitGossip, Logger: n.cfg.Logger,
	}
	var err error
	if cfg.Join, err = gossipAddresses(n.cfg.Join); err != nil {
		return err
	}
	if cfg.Remembered, err = gossipAddresses(n.dir.Peers()); err != nil {
		return err
	}
	if n.gossip, err = gossip.Start(cfg); err == nil {
		n.onClose(n.gossip.Close)
	} else if errors.Is(err, gossip.ErrPort) {
		return fmt.Errorf("%w: %w", ErrCannotListen, err)
	}
	return err
}

// RESTAddr returns the address that REST listens on.
func (n *Node) RESTAddr() string { return n.listeners.rest.Addr().String() }

// GRPCAddr returns the address that public gRPC listens on.
func (n *Node) GRPCAddr() string { return n.listeners.public.Addr().String() }

// Initialized reports whether the node belongs to a cluster.
func (n *Node) Initialized() bool { return n.dir.Cluster() != "" }

// SetFaults has a development node inject faults into its clients' requests. Any other node ignores it.
func (n *Node) SetFaults(faults inject.Faults) { n.injector.Set(faults) }

// MarkPrepared ends the wait that Config.NeedsPreparing asks for.
func (n *Node) MarkPrepared() { n.prepared.Store(true) }

// WaitReady waits until the node can serve requests.
func (n *Node) WaitReady(ctx context.Context) error {
	for {
		changed := n.gossip.Changed()
		if n.Initialized() {
			return n.router.WaitReady(ctx)
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Drain takes no more requests, and finishes those in flight unless ctx ends first. The node goes on replicating.
func (n *Node) Drain(ctx context.Context) error {
	defer context.AfterFunc(ctx, n.public.Stop)()
	n.endDiscovery()
	n.injector.Set(inject.Faults{})
	var draining sync.WaitGroup
	draining.Go(n.public.GracefulStop)
	err := n.rest.Shutdown(ctx)
	draining.Wait()
	return errors.Join(err, n.rest.Close())
}

// shutdownTimeout lets the slowest request finish.
const shutdownTimeout = router.MaxTimeout + 5*time.Second

// Run logs the node's progress until ctx ends or the node is outdated, and then shuts it down.
func (n *Node) Run(ctx context.Context) error {
	if !n.Initialized() {
		n.cfg.Logger.Info(`not in a cluster yet: waiting for "trestle init", or to find one through --join`)
	}
	if n.WaitReady(ctx) == nil {
		n.cfg.Logger.Info("ready")
	}
	var outdated error
	select {
	case outdated = <-n.Outdated():
	case <-ctx.Done():
		n.cfg.Logger.Info("stopping once the requests in flight have finished")
	}
	ctx, cancel := context.WithTimeout(context.Background(), shutdownTimeout)
	defer cancel()
	if err := n.Shutdown(ctx); err != nil {
		return errors.Join(outdated, fmt.Errorf("stop the node: %w", err))
	}
	return outdated
}

// handOverTimeout is how long a stopping node tries to find new leaders. Any that it fails to find are elected.
const handOverTimeout = 3 * time.Second

const auditFlushTimeout = time.Second

// Shutdown hands over the node's leaderships, drains it and stops it.
func (n *Node) Shutdown(ctx context.Context) error {
	n.stopping.Store(true)
	n.activity.Note("node", n.dir.Node(), "Was asked to stop")
	handingOver, cancel := context.WithTimeout(ctx, handOverTimeout)
	defer cancel()
	n.replicas.HandOver(handingOver)
	err := n.Drain(ctx)
	flushing, cancel := context.WithTimeout(ctx, auditFlushTimeout)
	defer cancel()
	_ = n.router.Trail().Flush(flushing) // What it can't store is in the log, and none of that is a change's only record.
	return errors.Join(err, n.close())
}

func (n *Node) close() error {
	n.cancel()
	n.background.Wait()
	var errs []error
	for _, closer := range slices.Backward(n.closers) {
		errs = append(errs, closer())
	}
	n.closers = nil
	return errors.Join(errs...)
}
