package partition

import (
	"context"
	"errors"
	"os"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"trestle/partition/clock"
	"trestle/partition/integrity"
	"trestle/partition/internal/consensus"
	"trestle/partition/internal/datarange"
	"trestle/partition/internal/records"
	"trestle/partition/internal/replica"
	"trestle/partition/internal/store"
	"trestle/partition/internal/upkeep"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
	"trestle/proto/wait"
)

const (
	handOverTries = 5
	handOverPause = 50 * time.Millisecond
)

// Node holds a node's replicas.
type Node struct {
	cfg        Config
	store      *store.Store
	shared     *replica.Node
	dataRanges *datarange.Shared
	lineage    *consensus.Lineage
	transport  *consensus.Transport
	clock      *clock.Clock
	metrics    metrics

	// ctx ends when the node starts to close.
	ctx        context.Context
	cancel     context.CancelFunc
	background sync.WaitGroup

	mu    sync.RWMutex
	slots map[uint64]*replicaSlot
	// failing is taken for good by the first call of fail.
	failing sync.Mutex
	// opened is raised whenever a replica starts.
	opened wait.Signal
}

// Open opens a node's store and starts the replicas in it. If the store is damaged, integrity.IsDamage says so of the error.
func Open(cfg Config) (*Node, error) {
	cfg.setDefaults()
	n := &Node{cfg: cfg, slots: make(map[uint64]*replicaSlot), metrics: newMetrics(cfg.Metrics)}
	var err error
	n.store, err = store.Open(store.Config{
		FS: cfg.FS, Path: cfg.Path, Logger: cfg.Logger, Fail: n.fail, Metrics: cfg.Metrics, Memory: cfg.Memory, ScrubRate: cfg.ScrubRate, ScrubEvery: cfg.ScrubEvery,
		RewriteRate: cfg.SnapshotRate,
	})
	if err != nil {
		return nil, err
	}
	if n.lineage, err = consensus.OpenLineage(cfg.ID, n.store.Log, n.fail); err != nil {
		return nil, errors.Join(err, n.store.Close())
	}
	n.ctx, n.cancel = context.WithCancel(context.Background())
	n.transport = consensus.NewTransport(n.ctx, consensus.TransportConfig{Dial: cfg.Dial, Lineage: n.lineage, Room: n.store.Room, SnapshotRate: cfg.SnapshotRate})
	n.shared = &replica.Node{Store: n.store, Ctx: n.ctx, WallTime: func() entity.Ticks { return entity.TicksOf(cfg.Clock()) }, Split: n.applySplit, Merge: n.applyMerge}
	n.startClock()
	n.dataRanges = datarange.NewShared(datarange.Config{
		Clock: n.clock, ClusterVersion: cfg.ClusterVersion, CallLeader: cfg.CallLeader, Memory: cfg.Memory, Metrics: cfg.Metrics,
	})
	if err := n.openStored(); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	n.registerGauges()
	n.background.Go(func() { n.store.Run(n.ctx, n.checkCatalogLog) })
	n.background.Go(func() { n.lineage.Keep(n.ctx) })
	tables := upkeep.Upkeep{
		Led: n.ledDataRanges, Due: &n.dataRanges.UpkeepDue, Locked: &n.dataRanges.Locked, Coordinator: cfg.Coordinator,
		Abandoned: n.metrics.abandoned, Clock: n.clock, SweepInterval: cfg.SweepInterval,
	}
	n.background.Go(func() { tables.Run(n.ctx) })
	n.background.Go(func() { tables.WhileDue(n.ctx, n.cancelMerges) })
	n.background.Go(n.sweepOutcomes)
	n.background.Go(n.measureLoad)
	n.background.Go(n.limitJournal)
	return n, nil
}

func (n *Node) checkCatalogLog() error {
	if r := n.replica(keys.CatalogID); r != nil {
		return r.Group.CheckLog()
	}
	return nil
}

// openStored fills in every slot before it starts a replica, since one that runs may split or merge.
func (n *Node) openStored() error {
	err := records.Each(n.store.State, keys.Replicas(), func(key, value []byte) error {
		s := n.slot(keys.TrailingID(key))
		s.record = new(clusterpb.ReplicaRecord)
		err := proto.Unmarshal(value, s.record)
		if s.merged.Store(s.record.Merged); !s.record.Removed {
			s.span = keys.SpanOf(n.storedState(s.rangeID).GetRange().GetSpan())
		}
		return err
	})
	for _, s := range n.allSlots() {
		s.mu.Lock()
		switch {
		case err != nil || s.replica.Load() != nil:
		case s.record.Removed:
			err = n.store.DropLog(s.rangeID, s.record.Replica)
		default:
			err = n.open(s)
		}
		s.mu.Unlock()
	}
	return err
}

// Register serves the calls of other nodes' replicas.
func (n *Node) Register(server grpc.ServiceRegistrar) {
	consensus.Register(server, host{n}, n.transport)
}

// Close stops the replicas, waits for calls in progress, and closes the store.
func (n *Node) Close() error {
	n.cancel()
	n.background.Wait()
	err := n.stopAll()
	n.shared.InUse.Lock()
	// A call that was in progress may have started another.
	return errors.Join(err, n.stopAll(), n.store.Close())
}

func (n *Node) stopAll() error {
	var errs []error
	// A replica that splits as it stops leaves another running.
	for again := true; again; again = len(n.replicas()) > 0 {
		for _, s := range n.allSlots() {
			s.mu.Lock()
			errs = append(errs, s.stop())
			s.mu.Unlock()
		}
	}
	return errors.Join(errs...)
}

// Greet has this node and another check and note each other's lineage.
func (n *Node) Greet(ctx context.Context, node string) { n.transport.Ping(ctx, node) }

// NodeGone tells the replicas that another node refuses connections, and so leads nothing.
func (n *Node) NodeGone(node string) {
	for _, r := range n.replicas() {
		r.Group.LeaderGone(node)
	}
}

// HandOver gives away the node's leaderships, and keeps it from being handed more.
// It soon gives up on a range whose other voters are down, or are stopping too.
func (n *Node) HandOver(ctx context.Context) {
	var handovers sync.WaitGroup
	for _, r := range n.replicas() {
		handovers.Go(func() {
			for range handOverTries {
				if r.Group.Retire(ctx) || !wait.Pause(ctx, handOverPause) {
					return
				}
			}
		})
	}
	handovers.Wait()
}

// fail ends the process. After a failed write or sync, what is on the disk is unknown, and going on could acknowledge
// what is not there. Damage is first marked in the store, so that the next run deals with it rather than serve from it.
func (n *Node) fail(err error) {
	if !integrity.IsDamage(err) {
		store.ExitOnError(n.cfg.Logger)(err)
	}
	n.failing.Lock()
	n.cfg.Logger.Error("stopping after finding damage", "error", err)
	if err = integrity.Mark(n.cfg.FS, n.cfg.Path, err); err == nil && n.cfg.Restart != nil {
		err = n.cfg.Restart()
	}
	if err != nil {
		n.cfg.Logger.Error("cannot start again to deal with the damage", "error", err)
	}
	os.Exit(1)
}

func (n *Node) must(err error) { n.store.Must(err) }
