package console

import (
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"trestle/proto/entity"
	"trestle/proto/errcode"
)

const (
	// roundBytes is how much a batcher gathers before it writes. With one more entity, it is less than a write may hold.
	roundBytes = 2 << 20
	// fieldBytes is about what an operation, or a property, takes besides its text.
	fieldBytes      = 64
	parallelBatches = 32
)

// batcher writes operations on different entities, in batches by partition. It is the SDK's BulkWriter for a router.
type batcher struct {
	write func([]entity.Op) error
	// onRefused is told of each operation that fails by its own fault, one at a time.
	onRefused func(op *entity.Op, line int, cause *errcode.Error)

	waiting map[string][]numberedOp
	bytes   int

	mu      sync.Mutex
	written int
}

type numberedOp struct {
	entity.Op
	line int
}

func (b *batcher) add(op entity.Op, line int) error {
	if b.waiting == nil {
		b.waiting = map[string][]numberedOp{}
	}
	b.waiting[op.Entity.PartitionKey] = append(b.waiting[op.Entity.PartitionKey], numberedOp{op, line})
	if b.bytes += op.Entity.Size() + fieldBytes*(1+len(op.Entity.Properties)); b.bytes < roundBytes {
		return nil
	}
	return b.flush()
}

// flush starts no batch after a failure, but waits for those on their way, so that the count is as exact as it can be.
func (b *batcher) flush() error {
	var sending errgroup.Group
	var failed atomic.Bool
	sending.SetLimit(parallelBatches)
	for _, ops := range b.waiting {
		for batch := range slices.Chunk(ops, entity.MaxBatchOps) {
			sending.Go(func() (err error) {
				if !failed.Load() {
					err = b.send(batch)
					failed.CompareAndSwap(false, err != nil)
				}
				return err
			})
		}
	}
	b.waiting, b.bytes = nil, 0
	return sending.Wait()
}

// ownFaults are the codes with which a table refuses one entity of a file that has been checked.
var ownFaults = []errcode.Code{errcode.EntityAlreadyExists, errcode.EntityTooLarge, errcode.TooManyProperties}

func (b *batcher) send(batch []numberedOp) error {
	if len(batch) == 0 {
		return nil
	}
	ops := make([]entity.Op, len(batch))
	for i := range batch {
		ops[i] = batch[i].Op
	}
	err := b.write(ops)
	if err == nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.written += len(ops)
		return nil
	}
	cause := errcode.From(err)
	if !slices.Contains(ownFaults, cause.Code) || cause.Op < 0 || cause.Op >= len(ops) {
		return err
	}
	b.mu.Lock()
	b.onRefused(&ops[cause.Op], batch[cause.Op].line, cause)
	b.mu.Unlock()
	// A write names only its first fault. Were the rest sent whole, a batch of faults would be sent 50 times over.
	rest := slices.Delete(batch, cause.Op, cause.Op+1)
	if err := b.send(rest[:len(rest)/2]); err != nil {
		return err
	}
	return b.send(rest[len(rest)/2:])
}
