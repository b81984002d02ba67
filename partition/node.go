// Package partition runs the replicas that one node holds: it opens them, serves routers' calls
// to them, splits them, replaces their state with snapshots, and removes them.
package partition

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"trestle/partition/internal/consensus"
	"trestle/partition/internal/records"
	"trestle/proto/clusterpb"
	"trestle/proto/keys"
	"trestle/proto/wait"
)

const (
	handOverTries = 5
	handOverPause = 50 * time.Millisecond
)

var errClosed = errors.New("the node is shutting down")

// Node holds a node's replicas.
type Node struct {
	cfg       Config
	store     *store
	lineage   *consensus.Lineage
	transport *consensus.Transport
	scrubRate *rate.Limiter
	disk      disk
	scanTurns scanTurns
	pacer     *pacer
	budget    *budget
	clock     clockCheck
	metrics   metrics

	// ctx ends when the node starts to close.
	ctx        context.Context
	cancel     context.CancelFunc
	background sync.WaitGroup
	// inUse is held for reading by each call that touches the store, and taken for good by Close.
	inUse sync.RWMutex

	mu    sync.RWMutex
	seats map[uint64]*seat
	// failing is taken for good by the first call of fail.
	failing sync.Mutex
	// opened is raised whenever a replica starts.
	opened wait.Signal
}

// seat is a node's place for one range. It outlives the replicas that occupy it.
type seat struct {
	rangeID uint64
	// span is the entities in the store that are this range's. No two seats' spans overlap.
	// Node.mu guards it.
	span keys.Span

	// mu is held while the replica is made, replaced or stopped.
	mu      sync.Mutex
	record  *clusterpb.ReplicaRecord
	replica atomic.Pointer[replica]
}

// Open opens a node's store and starts the replicas in it. If the store is damaged, integrity.IsDamage says so of the error.
func Open(cfg Config) (*Node, error) {
	cfg.setDefaults()
	n := &Node{
		cfg: cfg, scrubRate: rate.NewLimiter(rate.Limit(cfg.ScrubRate), scrubStepBytes), seats: make(map[uint64]*seat),
		scanTurns: newScanTurns(), pacer: newPacer(cfg.Metrics), budget: newBudget(&cfg), metrics: newMetrics(cfg.Metrics),
	}
	var err error
	if n.store, err = openStore(&cfg, n.fail); err != nil {
		return nil, err
	}
	if n.lineage, err = consensus.OpenLineage(cfg.ID, n.store.log, n.fail); err != nil {
		return nil, errors.Join(err, n.store.close())
	}
	n.transport = consensus.NewTransport(cfg.Dial, n.lineage, cfg.SnapshotRate)
	n.ctx, n.cancel = context.WithCancel(context.Background())
	n.startClock()
	n.checkDisk()
	if err := n.openStored(); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	n.registerGauges()
	n.background.Go(n.sweepOutcomes)
	n.background.Go(n.watchDisk)
	n.background.Go(n.watchFiles)
	n.background.Go(n.scrubFiles)
	n.background.Go(n.copyCatalog)
	n.background.Go(func() { n.lineage.Keep(n.ctx) })
	n.background.Go(n.paceWrites)
	n.background.Go(n.reclaimSpace)
	n.background.Go(n.correctSizes)
	n.background.Go(n.tendReplicas)
	n.background.Go(n.measureLoad)
	n.background.Go(n.tendIndexes)
	n.background.Go(n.sweepExpired)
	return n, nil
}

// openStored fills in every seat before it starts a replica, since one that runs may split.
func (n *Node) openStored() error {
	err := records.Each(n.store.state, keys.Replicas(), func(key, value []byte) error {
		s := n.seat(keys.TrailingID(key))
		s.record = new(clusterpb.ReplicaRecord)
		return proto.Unmarshal(value, s.record)
	})
	for _, s := range n.allSeats() {
		s.mu.Lock()
		switch {
		case err != nil || s.replica.Load() != nil:
		case s.record.Removed:
			err = n.store.dropLog(s.rangeID, s.record.Replica)
		default:
			err = n.open(s)
		}
		s.mu.Unlock()
	}
	return err
}

// Register serves the calls of other nodes' replicas.
func (n *Node) Register(server grpc.ServiceRegistrar) {
	consensus.Register(server, host{n}, n.lineage)
}

// Close stops the replicas, waits for calls in progress, and closes the store.
func (n *Node) Close() error {
	n.cancel()
	n.background.Wait()
	err := n.stopAll()
	n.inUse.Lock()
	// A call that was in progress may have started another.
	return errors.Join(err, n.stopAll(), n.store.close())
}

func (n *Node) stopAll() error {
	var errs []error
	// A replica that splits as it stops leaves another running.
	for again := true; again; again = len(n.replicas()) > 0 {
		for _, s := range n.allSeats() {
			s.mu.Lock()
			errs = append(errs, s.stop())
			s.mu.Unlock()
		}
	}
	return errors.Join(errs...)
}

// enter keeps the store open until leave is called. The context that it returns ends early if the node closes.
func (n *Node) enter(ctx context.Context) (_ context.Context, leave func(), err error) {
	if !n.inUse.TryRLock() {
		return nil, nil, errClosed
	}
	ctx, cancel := context.WithCancel(ctx)
	release := context.AfterFunc(n.ctx, cancel)
	return ctx, func() {
		release()
		cancel()
		n.inUse.RUnlock()
	}, nil
}

// seat returns the seat of a range, and makes it if need be.
func (n *Node) seat(rangeID uint64) *seat {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.seats[rangeID] == nil {
		n.seats[rangeID] = &seat{rangeID: rangeID}
	}
	return n.seats[rangeID]
}

func (n *Node) allSeats() []*seat {
	n.mu.RLock()
	defer n.mu.RUnlock()
	seats := make([]*seat, 0, len(n.seats))
	for _, s := range n.seats {
		seats = append(seats, s)
	}
	return seats
}

// replica returns the running replica of a range, or nil.
func (n *Node) replica(rangeID uint64) *replica {
	n.mu.RLock()
	defer n.mu.RUnlock()
	if s := n.seats[rangeID]; s != nil {
		return s.replica.Load()
	}
	return nil
}

func (n *Node) replicas() []*replica {
	var running []*replica
	for _, s := range n.allSeats() {
		if r := s.replica.Load(); r != nil {
			running = append(running, r)
		}
	}
	return running
}

// claim gives a seat a span of entities, unless another seat has part of it.
func (n *Node) claim(s *seat, span keys.Span) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if err := n.checkFree(s, span); err != nil {
		return err
	}
	s.span = span
	return nil
}

// checkFree needs n.mu.
func (n *Node) checkFree(s *seat, span keys.Span) error {
	for _, other := range n.seats {
		if other != s && other.span.Overlaps(span) {
			return fmt.Errorf("range %d overlaps this node's replica of range %d", s.rangeID, other.rangeID)
		}
	}
	return nil
}

// Greet has this node and another check and note each other's lineage.
func (n *Node) Greet(ctx context.Context, node string) { n.transport.Greet(ctx, node) }

// NodeGone tells the replicas that another node refuses connections, and so leads nothing.
func (n *Node) NodeGone(node string) {
	for _, r := range n.replicas() {
		r.group.LeaderGone(node)
	}
}

// HandOver gives away the node's leaderships, and keeps it from being handed more.
// It soon gives up on a range whose other voters are down, or are stopping too.
func (n *Node) HandOver(ctx context.Context) {
	var handovers sync.WaitGroup
	for _, r := range n.replicas() {
		handovers.Go(func() {
			for range handOverTries {
				if r.group.Retire(ctx) || !wait.Pause(ctx, handOverPause) {
					return
				}
			}
		})
	}
	handovers.Wait()
}
