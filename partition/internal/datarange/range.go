// Package datarange is the replica.Machine of a range of entities. It is all that lies between a router's request and
// package table: the leader's time, the memory that writes take, and the steps that make a read linearizable.
package datarange

import (
	"context"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"trestle/partition/clock"
	"trestle/partition/internal/replica"
	"trestle/partition/internal/table"
	"trestle/proto/clusterpb"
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
	budget    *budget
	scanTurns scanTurns
	closes    prometheus.Counter
}

// NewShared is called once for each node.
func NewShared(cfg Config) *Shared {
	closes := promauto.With(cfg.Metrics).NewCounter(prometheus.CounterOpts{
		Name: "trestle_range_closes_total", Help: "Log entries that this node wrote so that a read could hide an entity that had just expired.",
	})
	return &Shared{Config: cfg, budget: newBudget(cfg.Memory, cfg.Metrics), scanTurns: newScanTurns(cfg.Memory), closes: closes}
}

// Range is the Machine of one replica.
type Range struct {
	*replica.Replica
	Tables *table.Machine

	shared *Shared
	closer closer
	staged stagedWrites
	// These are set once the batch being applied is among the node's large ones, and once it is its one huge one.
	large, huge bool
}

// Open returns the Machine of a replica, from what is in the store.
func (s *Shared) Open(of *replica.Replica) (*Range, error) {
	tables, err := table.Open(of.Store.State, of.RangeID)
	if err != nil {
		return nil, err
	}
	r := &Range{Replica: of, Tables: tables, shared: s}
	tables.OnLarge, tables.OnHuge = r.growLarge, r.growHuge
	return r, nil
}

func (r *Range) Serve(ctx context.Context, req *clusterpb.CallRequest, resp *clusterpb.CallResponse) error {
	switch kind := req.Kind.(type) {
	case *clusterpb.CallRequest_Get:
		found, err := r.get(ctx, kind.Get)
		resp.Kind = &clusterpb.CallResponse_Get{Get: found}
		return err
	case *clusterpb.CallRequest_Scan:
		chunk, err := r.scan(ctx, kind.Scan, req.FollowerRead)
		resp.Kind = &clusterpb.CallResponse_Scan{Scan: chunk}
		return err
	case *clusterpb.CallRequest_ReadIndex:
		index, err := r.giveReadIndex(ctx, kind.ReadIndex)
		resp.Kind = &clusterpb.CallResponse_ReadIndex{ReadIndex: index}
		return err
	case *clusterpb.CallRequest_TableState:
		err := r.Group.Read(ctx)
		resp.Kind = &clusterpb.CallResponse_TableState{TableState: r.Tables.State(kind.TableState).TableState}
		return err
	default:
		return fmt.Errorf("a data range does not serve %T", kind)
	}
}
