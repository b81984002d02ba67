// Package datarange is the replica.Machine of a range of entities. It is all that lies between a router's request and
// package table: the leader's time, the memory that writes take, and the steps that make a read linearizable.
package datarange

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"trestle/partition/clock"
	"trestle/partition/internal/replica"
	"trestle/partition/internal/table"
	"trestle/proto/clusterpb"
	"trestle/proto/keys"
	"trestle/proto/wait"
)

// Config is what data ranges need of their node.
type Config struct {
	// Clock is the only source of the times that go into a log.
	Clock          *clock.Clock
	ClusterVersion func() uint32
	CallLeader     func(ctx context.Context, rangeID uint64, req *clusterpb.CallRequest) (*clusterpb.CallResponse, error)
	Memory         int64
	Metrics        prometheus.Registerer
}

// Shared is what a node's data ranges have in common.
type Shared struct {
	Config
	// UpkeepDue is raised whenever a leader may have been given background work.
	UpkeepDue wait.Signal
	// Locked is raised whenever a leader may have been given locks.
	Locked wait.Signal

	budget    *budget
	scanTurns *scanTurns
	closes    prometheus.Counter
	lockWaits prometheus.Counter
}

// NewShared is called once for each node.
func NewShared(cfg Config) *Shared {
	closes := promauto.With(cfg.Metrics).NewCounter(prometheus.CounterOpts{
		Name: "trestle_range_closes_total", Help: "Log entries that this node wrote so that a read could hide an entity that had just expired, or have all changes up to a time.",
	})
	lockWaits := promauto.With(cfg.Metrics).NewCounter(prometheus.CounterOpts{
		Name: "trestle_lock_waits_total", Help: "Requests that waited for a transaction's lock in a range that this node leads.",
	})
	return &Shared{
		Config: cfg, budget: newBudget(cfg.Memory, cfg.Metrics), scanTurns: newScanTurns(runtime.GOMAXPROCS(0), cfg.Memory),
		closes: closes, lockWaits: lockWaits,
	}
}

// Range is the Machine of one replica.
type Range struct {
	*replica.Replica
	Tables *table.Machine
	Pins   Pins

	shared *Shared
	closer closer
	staged stagedWrites
	queue  lockQueue
	// applied is raised after each batch.
	applied wait.Signal
	// absorptions rises before the range absorbs another, and again afterwards.
	absorptions atomic.Uint64
	// These are set once the batch being applied is among the node's large ones, and once it is its one huge one.
	large, huge bool
	// makesWork is set if it has a command that may leave work for the background.
	makesWork bool
}

// Open returns the Machine of a replica, from what is in the store. Only a split's child may have an inheritance.
func (s *Shared) Open(of *replica.Replica, inheritance *table.Inheritance) (*Range, error) {
	tables, err := table.Open(of.Store.State, of.RangeID)
	if err != nil {
		return nil, err
	}
	r := &Range{Replica: of, Tables: tables, shared: s}
	tables.OnLarge, tables.OnHuge = r.growLarge, r.growHuge
	return r, r.inherit(inheritance)
}

// An inheritance keeps the store from giving space back, so it lasts only so long.
const maxInheritance, inheritanceCheck = 90 * time.Second, 250 * time.Millisecond

func (r *Range) inherit(from *table.Inheritance) error {
	if from == nil {
		return nil
	}
	end := r.Tables.Inherit(from)
	started := r.Go(func() {
		ctx, cancel := context.WithTimeout(r.Ctx, maxInheritance)
		defer cancel()
		for needed := true; needed; {
			needed = wait.Pause(ctx, inheritanceCheck) && r.Tables.IsBuilding() && !r.Stopped() && !r.Store.Low()
		}
		r.Store.Must(end())
	})
	if !started {
		return end()
	}
	return nil
}

func (r *Range) Serve(ctx context.Context, req *clusterpb.CallRequest, resp *clusterpb.CallResponse) error {
	before := r.absorptions.Load()
	err := r.read(ctx, req, resp)
	// A read that overlaps a merge may have seen the new keys as they were before it, or without their tables' settings.
	if before%2 == 1 || r.absorptions.Load() != before {
		return replica.RefusedError(clusterpb.Refusal_REFUSAL_MERGING)
	}
	return err
}

func (r *Range) read(ctx context.Context, req *clusterpb.CallRequest, resp *clusterpb.CallResponse) error {
	switch kind := req.Kind.(type) {
	case *clusterpb.CallRequest_Get:
		found, err := r.get(ctx, kind.Get)
		resp.Kind = &clusterpb.CallResponse_Get{Get: found}
		return err
	case *clusterpb.CallRequest_GetEach:
		found, err := r.getEach(ctx, kind.GetEach)
		resp.Kind = &clusterpb.CallResponse_GetEach{GetEach: found}
		return err
	case *clusterpb.CallRequest_Scan:
		chunk, err := r.scan(ctx, kind.Scan, req.FollowerRead)
		resp.Kind = &clusterpb.CallResponse_Scan{Scan: chunk}
		return err
	case *clusterpb.CallRequest_ReadIndex:
		index, err := r.giveReadIndex(ctx, kind.ReadIndex)
		resp.Kind = &clusterpb.CallResponse_ReadIndex{ReadIndex: index}
		return err
	case *clusterpb.CallRequest_History:
		history, err := r.history(ctx, kind.History)
		resp.Kind = &clusterpb.CallResponse_History{History: history}
		return err
	case *clusterpb.CallRequest_AwaitChange:
		changed, err := r.awaitChange(ctx, kind.AwaitChange)
		resp.Kind = &clusterpb.CallResponse_Changed{Changed: changed}
		return err
	case *clusterpb.CallRequest_Journal:
		chunk, err := r.readJournal(ctx, kind.Journal)
		resp.Kind = &clusterpb.CallResponse_Journal{Journal: chunk}
		return err
	case *clusterpb.CallRequest_Decision:
		decision, err := r.decision(ctx, kind.Decision)
		resp.Kind = &clusterpb.CallResponse_Decision{Decision: decision}
		return err
	case *clusterpb.CallRequest_OldestLock:
		err := r.Group.Read(ctx)
		resp.Kind = &clusterpb.CallResponse_OldestLock{OldestLock: int64(r.Tables.OldestLock())}
		return err
	case *clusterpb.CallRequest_TableState:
		// Resolving a lock may move the time of the table's fence. Even a check must not outlast the table that it has read.
		all := table.Claim{Within: table.InTable(kind.TableState, keys.AllEntities()), Changes: true}
		err := cmp.Or(r.Group.Read(ctx), r.awaitEarlierLocks(ctx, all))
		// The fast encoder garbles a nil message in a oneof.
		resp.Kind = &clusterpb.CallResponse_TableState{TableState: cmp.Or(r.Tables.State(kind.TableState).TableState, new(clusterpb.TableState))}
		return err
	default:
		return fmt.Errorf("a data range does not serve %T", kind)
	}
}
