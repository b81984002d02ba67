package rpc

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"trestle/proto/tablepb"
	"trestle/router"
	"trestle/router/admission"
)

// hold is what an admitted call keeps until its answer has left: its memory, and its connection.
type hold struct {
	room *router.Room
	conn *watchedConn
	// released, if set, is closed at the end.
	released chan struct{}
}

func newHold(room *router.Room, conn *watchedConn) hold {
	conn.limited.Begin()
	return hold{room: room, conn: conn}
}

func (h hold) release() {
	if h.room != nil {
		h.room.Release()
		h.conn.limited.End()
	}
	if h.released != nil {
		close(h.released)
	}
}

func releaseAll(holds []hold) {
	for _, h := range holds {
		h.release()
	}
}

// answer is an encoded response, which the codec passes to gRPC as it is. The holds are those of one connection.
type answer struct {
	head, body []byte
	holds      []hold
}

// newAnswer makes no copy of the entities that withEntities has encoded.
func newAnswer(response any, held hold) (*answer, error) {
	message := response.(proto.Message).ProtoReflect()
	entities := message.GetUnknown()
	message.SetUnknown(nil)
	rest, err := response.(tablepb.Encodable).MarshalVT()
	if len(entities) == 0 {
		entities, rest = rest, nil
	}
	held.room.Keep(cap(entities) + len(rest))
	return &answer{head: rest, body: entities, holds: []hold{held}}, err
}

// leastTrackedBytes is the least capacity of a buffer whose freeing mem.NewBuffer reports.
var leastTrackedBytes = func() (size int) {
	for size = 64; mem.IsBelowBufferPoolingThreshold(size); {
		size += 64
	}
	return size
}()

// buffers starts the answer's delivery. gRPC queues a message without waiting for the client, and frees each
// of its buffers once it has written it.
func (a *answer) buffers() mem.BufferSlice {
	slice := make(mem.BufferSlice, 0, 2+len(a.body)/admission.StallBytes)
	if len(a.head) > 0 {
		slice = append(slice, mem.SliceBuffer(a.head))
	}
	if len(a.holds) == 0 || len(a.body) == 0 {
		releaseAll(a.holds)
		return append(slice, mem.SliceBuffer(a.body))
	}
	body := slices.Grow(a.body, max(0, leastTrackedBytes-len(a.body)))
	d := newDelivery(a.holds, &body[0])
	for len(body) > 0 {
		piece := body
		if len(body) >= 2*admission.StallBytes {
			piece = body[:admission.StallBytes]
		}
		d.pieces.Add(1)
		slice, body = append(slice, mem.NewBuffer(&piece, d)), body[len(piece):]
	}
	return slice
}

// delivery is the mem.BufferPool of one answer, and so hears of its progress. It must not refer to the answer's bytes.
type delivery struct {
	pieces atomic.Int32
	watch  *admission.Watch

	mu           sync.Mutex
	holds        []hold
	stopAwaiting func() bool
	cleanup      runtime.Cleanup
}

func newDelivery(holds []hold, data *byte) *delivery {
	d, conn := &delivery{holds: holds}, holds[0].conn
	d.mu.Lock()
	defer d.mu.Unlock()
	// gRPC has no way to take back a message, short of closing its connection.
	d.watch = holds[0].room.Watch(conn.abort)
	// It frees nothing when a connection closes, nor if a call ends just as its message is queued.
	d.stopAwaiting = context.AfterFunc(conn.closed, d.end)
	d.cleanup = runtime.AddCleanup(data, (*delivery).end, d)
	return d
}

func (d *delivery) Get(length int) *[]byte { return new(make([]byte, length)) }

func (d *delivery) Put(piece *[]byte) {
	if d.watch.Moved(len(*piece)); d.pieces.Add(-1) == 0 {
		d.end()
	}
}

func (d *delivery) end() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.watch.Stop()
	d.stopAwaiting()
	d.cleanup.Stop()
	releaseAll(d.holds)
	d.holds = nil
}
