package datarange

import (
	"math/rand/v2"
	"sync"

	"trestle/partition/internal/records"
	"trestle/partition/internal/table"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
)

const (
	// stepCost is charged for a command that visits a bounded number of entities.
	stepCost = 2 << 20
	// Looking up every entity twice would slow all writes, so a leader looks up one in this many.
	opsPerSample = 32
	// A table whose entities are larger than this is sampled at every write.
	largeEntityBytes = 16 << 10
	// An estimate rises at once, and falls by this part of itself with each smaller sample.
	estimateDecay  = 8
	maxSizedTables = 4096
)

// storedSizes estimates, by table, the size of the entities that writes are meeting. Only the order of commands
// depends on it: apply bounds its memory by what it finds.
type storedSizes struct {
	mu      sync.RWMutex
	byTable map[uint64]int
}

func (s *storedSizes) of(tableID uint64) int {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.byTable[tableID]
}

func (s *storedSizes) note(tableID uint64, sample int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byTable == nil || len(s.byTable) > maxSizedTables {
		s.byTable = make(map[uint64]int)
	}
	s.byTable[tableID] = max(sample, s.byTable[tableID]-s.byTable[tableID]/estimateDecay)
	return s.byTable[tableID]
}

// costOf estimates what applying a command will take.
func (r *Range) costOf(cmd *clusterpb.Command) (cost table.Cost) {
	if isStep(cmd) {
		return table.Cost{Effects: stepCost}
	}
	if resolve := cmd.GetResolve(); resolve.GetTime() != 0 {
		return r.Tables.ResolveCost(resolve.Attempt)
	}
	for _, write := range cmd.Writes() {
		s, stored := r.Tables.State(write.TableId), r.storedSize(write)
		for _, op := range write.Ops {
			if entity.OpKind(op.Kind) == entity.Insert {
				cost.Add(s.OpCost(op, 0))
			} else {
				cost.Add(s.OpCost(op, stored))
			}
		}
	}
	return cost
}

// isStep reports whether a command visits as many entities as one may.
func isStep(cmd *clusterpb.Command) bool {
	switch cmd.Kind.(type) {
	case *clusterpb.Command_BuildIndexes, *clusterpb.Command_Expire, *clusterpb.Command_Clear,
		*clusterpb.Command_ConfigureTable, *clusterpb.Command_ContinueWrite, *clusterpb.Command_SweepHistory,
		*clusterpb.Command_ForgetDecisions:
		return true
	default:
		return false
	}
}

func (r *Range) storedSize(write *clusterpb.Write) int {
	sizes := &r.shared.budget.sizes
	size := sizes.of(write.TableId)
	if len(write.Ops) == 0 || size <= largeEntityBytes && rand.IntN(opsPerSample) >= len(write.Ops) {
		return size
	}
	if op := write.Ops[rand.IntN(len(write.Ops))]; entity.OpKind(op.Kind) != entity.Insert {
		r.Store.Must(records.Peek(r.Store.State, op.Key, func(value []byte, _ bool) error {
			size = sizes.note(write.TableId, len(value))
			return nil
		}))
	}
	return size
}
