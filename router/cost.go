package router

import (
	"trestle/proto/entity"
	"trestle/proto/keys"
)

// What requests cost, in bytes of memory at their peak.
const (
	// requestOverhead is a goroutine's stack, a request's state, and smallAnswer.
	requestOverhead = 32 << 10
	smallAnswer     = 16 << 10
	// A request is there as it came, as text, as values, as a command, and in an answer or on its way to the leader.
	requestCopies = 5
	// A property takes this much besides its text, once decoded from a request, and from a row with its encoding.
	writtenPropertyCost, readPropertyCost = 200, 72
	readEntityCost                        = 256
	// A query's span is in its plan, in the request for a chunk, and at the range.
	spanCopies, spanOverhead = 3, 100
	// A table takes this much of a listing in the fullest JSON.
	listedTableCost = 1 << 10
	// The smallest property, or term of a filter, takes this many bytes of a request.
	minPropertyBytes = 8
	maxDecodedCost   = entity.MaxBatchOps * entity.MaxProperties * writtenPropertyCost
	// JSON may take six bytes for a character, which counts as two towards an entity's limit.
	jsonGrowth, maxJSONBytes = 6, 13 * entity.MaxEntityBytes / 4
)

// requestCost assumes the worst of a request that has not been decoded.
func requestCost(bytes int64) int64 {
	return requestOverhead + requestCopies*bytes + min(bytes/minPropertyBytes*writtenPropertyCost, maxDecodedCost)
}

func writeCost(bytes int64, ops []entity.Op) int64 {
	cost := requestOverhead + requestCopies*bytes
	for i := range ops {
		cost += readEntityCost + int64(len(ops[i].Entity.Properties)+len(ops[i].Add)+len(ops[i].Remove))*writtenPropertyCost
	}
	return cost
}

func spansCost(spans keys.Spans) (cost int64) {
	for _, span := range spans {
		cost += spanCopies * int64(spanOverhead+len(span.Start)+len(span.End))
	}
	return cost
}

// waitingCost is for a request that is in a queue, and has decoded nothing.
func waitingCost(bytes int64) int64 { return 8<<10 + bytes }

// answerSize adds up the entities that a read returns.
type answerSize struct{ stored, decoded, largest int64 }

func (a *answerSize) add(row entity.Row, e *entity.Entity) {
	size := int64(len(row.Position) + len(row.Value))
	a.stored, a.largest = a.stored+size, max(a.largest, size)
	a.decoded += readEntityCost + int64(len(e.Properties))*readPropertyCost
}

// streamed allows for the entities, and for the JSON of one at a time.
func (a answerSize) streamed() int64 {
	return a.stored + a.decoded + min(jsonGrowth*a.largest, maxJSONBytes)
}

// cost allows for that, or for all of them as protobuf.
func (a answerSize) cost() int64 { return max(a.streamed(), 2*a.stored+a.decoded) }
