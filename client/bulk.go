package client

import (
	"cmp"
	"container/list"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// The defaults of [BulkOptions].
const (
	DefaultBulkParallel    = 32
	DefaultBulkBufferBytes = 16 << 20
)

// BulkOptions configures a [BulkWriter]. The zero value is ready to use.
type BulkOptions[Tag any] struct {
	// Parallel is the most batches on their way at once.
	Parallel int
	// BufferBytes bounds the operations that wait for a batch to fill, and again those that are on their way.
	BufferBytes int
	// OnFailure is told of each operation that fails by its own fault, such as with [ErrEntityExists].
	// If it returns nil the writer carries on; if it returns an error, or is not set, the writer stops.
	// It is called from within Add and Flush, one call at a time, and must not call either.
	OnFailure func(tag Tag, err error) error
}

// BulkWriter gathers operations, in any order, into batches by partition, and sends those in parallel.
// Writes to one entity keep their order; others do not, and no two are sure to be atomic.
// Each operation has a tag of the caller's, such as a line number, by which its failure is reported.
//
// Once the writer has stopped it starts no more batches, and Add and Flush return the cause.
// It is safe for concurrent use.
type BulkWriter[Tag any] struct {
	ctx     context.Context
	table   *Table
	options BulkOptions[Tag]
	written atomic.Int64
	// finished has room for every batch that is being sent.
	finished chan *bulkBatch[Tag]

	mu sync.Mutex
	// filling has a batch for each partition with operations that wait. byAge has the same ones, oldest first.
	filling                    map[string]*list.Element
	byAge                      list.List
	sending                    []*bulkBatch[Tag]
	fillingBytes, sendingBytes int
	stopped                    error
}

// NewBulkWriter returns a writer that works until ctx ends. Finish with [BulkWriter.Flush].
func NewBulkWriter[Tag any](ctx context.Context, table *Table, options BulkOptions[Tag]) *BulkWriter[Tag] {
	options.Parallel = cmp.Or(options.Parallel, DefaultBulkParallel)
	options.BufferBytes = cmp.Or(options.BufferBytes, DefaultBulkBufferBytes)
	w := &BulkWriter[Tag]{
		ctx: ctx, table: table, options: options,
		finished: make(chan *bulkBatch[Tag], max(options.Parallel, 0)), filling: map[string]*list.Element{},
	}
	if err := checkText("table name", table.name); err != nil {
		w.stop(err)
	}
	if options.Parallel < 0 || options.BufferBytes < 0 {
		w.stop(invalid("InvalidInput", "A bulk writer's Parallel and BufferBytes cannot be negative."))
	}
	return w
}

// Add takes a copy of an operation, and waits if the writer is full. The operation may not be sent before Flush.
// An error is why the writer has stopped, and may concern an earlier operation.
func (w *BulkWriter[Tag]) Add(operation Operation, tag Tag) error {
	partitionKey := operation.entity.PartitionKey
	// A key may be part of a much larger string, which would be kept with it.
	op := bulkOperation[Tag]{rowKey: strings.Clone(operation.entity.RowKey), tag: tag}
	unsendable := op.encode(operation, w.table)

	w.mu.Lock()
	defer w.mu.Unlock()
	for len(w.finished) > 0 {
		w.awaitOne()
	}
	if err := w.ctx.Err(); err != nil {
		w.stop(err)
	}
	switch {
	case w.stopped != nil:
	case unsendable != nil:
		w.report(partitionKey, bulkFailure[Tag]{op.rowKey, tag, unsendable})
	default:
		w.enqueue(partitionKey, op)
	}
	return w.stopped
}

// Flush sends all that waits, and returns once nothing is on its way, even if the writer has stopped.
// If it returns nil, every operation so far has been written or given to OnFailure, and more may be added.
func (w *BulkWriter[Tag]) Flush() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.byAge.Len() > 0 {
		w.dispatch(w.byAge.Front())
	}
	for len(w.sending) > 0 {
		w.awaitOne()
	}
	return w.stopped
}

// Written returns how many operations are known to have taken effect. It never waits.
func (w *BulkWriter[Tag]) Written() int64 { return w.written.Load() }

func (w *BulkWriter[Tag]) enqueue(partitionKey string, op bulkOperation[Tag]) {
	if open := w.filling[partitionKey]; open != nil && !open.Value.(*bulkBatch[Tag]).canTake(op) {
		w.dispatch(open)
	}
	open := w.filling[partitionKey]
	if open == nil {
		batch := newBulkBatch[Tag](strings.Clone(partitionKey), w.table.batchRoom())
		open = w.byAge.PushBack(batch)
		w.filling[batch.partitionKey] = open
		w.fillingBytes += batch.memory
	}
	batch := open.Value.(*bulkBatch[Tag])
	w.fillingBytes += batch.take(op)
	if len(batch.operations) == MaxBatchOperations {
		w.dispatch(open)
	}
	for w.fillingBytes > w.options.BufferBytes {
		w.dispatch(w.byAge.Front())
	}
}

// dispatch starts to send a batch that was filling, as soon as it may. A writer that has stopped drops it.
func (w *BulkWriter[Tag]) dispatch(open *list.Element) {
	batch := w.byAge.Remove(open).(*bulkBatch[Tag])
	delete(w.filling, batch.partitionKey)
	w.fillingBytes -= batch.memory
	for w.stopped == nil && w.mustWait(batch) {
		w.awaitOne()
	}
	if w.stopped != nil {
		return
	}
	w.sending = append(w.sending, batch)
	w.sendingBytes += batch.memory
	go func() {
		batch.err = w.send(batch, batch.operations)
		w.finished <- batch
	}()
}

func (w *BulkWriter[Tag]) mustWait(batch *bulkBatch[Tag]) bool {
	return len(w.sending) == w.options.Parallel ||
		len(w.sending) > 0 && w.sendingBytes+batch.memory > w.options.BufferBytes ||
		slices.ContainsFunc(w.sending, batch.sharesAnEntityWith)
}

func (w *BulkWriter[Tag]) awaitOne() {
	batch := <-w.finished
	w.sending = slices.DeleteFunc(w.sending, func(b *bulkBatch[Tag]) bool { return b == batch })
	w.sendingBytes -= batch.memory
	for _, failure := range batch.failures {
		w.report(batch.partitionKey, failure)
	}
	if batch.err != nil {
		w.stop(batch.err)
	}
}

func (w *BulkWriter[Tag]) report(partitionKey string, failure bulkFailure[Tag]) {
	if w.stopped != nil {
		return
	}
	// The caller never saw the batch, so an index into it would mean nothing.
	failure.err.Operation = NoOperation
	failure.err.nameMissing(TableKey{w.table.name, partitionKey, failure.rowKey})
	switch {
	case w.options.OnFailure != nil:
		if err := w.options.OnFailure(failure.tag, failure.err); err != nil {
			w.stop(err)
		}
	case errors.Is(failure.err, ErrEntityNotFound):
		w.stop(failure.err)
	default:
		w.stop(fmt.Errorf("%s: %w", nameEntity(partitionKey, failure.rowKey), failure.err))
	}
}

// stop keeps the first cause, but never hides that a write is in doubt.
func (w *BulkWriter[Tag]) stop(cause error) {
	switch inDoubt := errors.Is(cause, ErrOutcomeUnknown); {
	case w.stopped == nil, inDoubt && errors.Is(w.stopped, ErrUnavailable):
		w.stopped = cause
	case inDoubt && !errors.Is(w.stopped, ErrOutcomeUnknown):
		w.stopped = errors.Join(w.stopped, cause)
	}
}

// send writes some of a batch's operations, less those that the server refuses.
func (w *BulkWriter[Tag]) send(batch *bulkBatch[Tag], operations []bulkOperation[Tag]) error {
	if len(operations) == 0 {
		return nil
	}
	err := writeEncoded(w.ctx, w.table, operations)
	if err == nil {
		w.written.Add(int64(len(operations)))
		return nil
	}
	refusal, ok := errors.AsType[*Error](err)
	if !ok || !blamesOneOf(refusal, len(operations)) {
		return err
	}
	i := refusal.Operation
	batch.failures = append(batch.failures, bulkFailure[Tag]{operations[i].rowKey, operations[i].tag, refusal})
	// A server names only the first fault. Were the rest sent whole, a batch of faults would be sent 50 times over.
	rest := slices.Delete(operations, i, i+1)
	if err := w.send(batch, rest[:len(rest)/2]); err != nil {
		return err
	}
	return w.send(batch, rest[len(rest)/2:])
}

func blamesOneOf(refusal *Error, operations int) bool {
	return 0 <= refusal.Operation && refusal.Operation < operations &&
		(errors.Is(refusal, ErrInvalid) || slices.Contains(rangeVerdicts, refusal.kind))
}

func nameEntity(partitionKey, rowKey string) string {
	return fmt.Sprintf("entity (%.80q, %.80q)", partitionKey, rowKey)
}
