package client

import (
	"context"
	"slices"

	"trestle/proto/tablepb"
)

// What a waiting operation and a waiting batch take besides their text, roughly.
const (
	operationOverheadBytes = 160
	batchOverheadBytes     = 512
)

// bulkOperation is kept encoded, so that its size is exact and it shares no memory with the caller.
type bulkOperation[Tag any] struct {
	rowKey string
	// encoded is a WriteRequest that holds this operation alone.
	encoded []byte
	needsID bool
	tag     Tag
}

// room returns what the operation takes of a request.
func (op bulkOperation[Tag]) room() int {
	if op.needsID {
		return len(op.encoded) + maxRoutingBytes
	}
	return len(op.encoded)
}

type bulkFailure[Tag any] struct {
	rowKey string
	tag    Tag
	err    *Error
}

// bulkBatch is operations that one request can hold.
type bulkBatch[Tag any] struct {
	partitionKey string
	rows         map[string]bool
	// room is how many more bytes the request can take, and memory how many the batch holds.
	room, memory int

	// While the batch is being sent, these belong to the goroutine that sends it.
	operations []bulkOperation[Tag]
	failures   []bulkFailure[Tag]
	err        error
}

func newBulkBatch[Tag any](partitionKey string, room int) *bulkBatch[Tag] {
	return &bulkBatch[Tag]{partitionKey: partitionKey, rows: map[string]bool{}, room: room, memory: batchOverheadBytes + len(partitionKey)}
}

func (b *bulkBatch[Tag]) canTake(op bulkOperation[Tag]) bool {
	return op.room() <= b.room && !b.rows[op.rowKey]
}

// take returns how much the batch's memory grew.
func (b *bulkBatch[Tag]) take(op bulkOperation[Tag]) int {
	memory := operationOverheadBytes + len(op.rowKey) + len(op.encoded)
	b.operations, b.rows[op.rowKey] = append(b.operations, op), true
	b.room -= op.room()
	b.memory += memory
	return memory
}

func (b *bulkBatch[Tag]) sharesAnEntityWith(other *bulkBatch[Tag]) bool {
	if b.partitionKey != other.partitionKey {
		return false
	}
	for rowKey := range b.rows {
		if other.rows[rowKey] {
			return true
		}
	}
	return false
}

// batchRoom returns how many bytes of operations a request can hold.
func (t *Table) batchRoom() int {
	return tablepb.MaxWriteBytes - (&tablepb.WriteRequest{Table: t.name}).SizeVT()
}

// encode refuses what would make a server refuse a whole request without naming the operation at fault.
func (op *bulkOperation[Tag]) encode(operation Operation, table *Table) *Error {
	if count := max(len(operation.entity.Properties)+len(operation.add), len(operation.remove)); count > MaxProperties {
		return invalid("TooManyProperties", "The entity has %d properties besides its keys and Timestamp; the limit is %d.", count, MaxProperties)
	}
	message, refusal := operation.encodeFor(table.name)
	if refusal != nil {
		return refusal
	}
	if returnsEntity(message) {
		return invalid("InvalidInput", "A bulk writer returns no entities.")
	}
	if message.Kind == tablepb.Operation_KIND_CHECK {
		return invalid("InvalidInput", "A bulk writer chooses its own batches, so a check would guard nothing.")
	}
	encoded, err := (&tablepb.WriteRequest{Operations: []*tablepb.Operation{message}}).MarshalVT()
	if err != nil {
		return invalid("InvalidInput", "The operation cannot be encoded: %v.", err)
	}
	if op.encoded, op.needsID = encoded, needsID(message); op.room() > table.batchRoom() {
		return invalid("EntityTooLarge", "The entity takes %d bytes; the limit is %d (1 MiB).", len(encoded), MaxEntityBytes)
	}
	return nil
}

func writeEncoded[Tag any](ctx context.Context, t *Table, operations []bulkOperation[Tag]) error {
	size := 0
	for _, op := range operations {
		size += len(op.encoded)
	}
	joined := make([]byte, 0, size)
	for _, op := range operations {
		joined = append(joined, op.encoded...)
	}
	// Protobuf messages merge when they are joined, and unknown fields are sent as they are.
	request := &tablepb.WriteRequest{Table: t.name}
	if slices.ContainsFunc(operations, func(op bulkOperation[Tag]) bool { return op.needsID }) {
		if err := request.UnmarshalVT(joined); err != nil {
			return err
		}
		return t.sendWithID(ctx, request, new(writeReply))
	}
	request.ProtoReflect().SetUnknown(joined)
	return t.client.write(ctx, tablepb.TableService_Write_FullMethodName, request, &tablepb.WriteResponse{})
}
