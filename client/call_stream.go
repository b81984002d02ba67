package client

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"trestle/proto/multiplex"
	"trestle/proto/tablepb"
)

// errNotTaken means that a call has had no effect, and should be made outside the stream.
var errNotTaken = errors.New("the stream did not take the call")

// maxQueuedBytes leaves room in a frame for each call's id, tag and length, and for as many cancellations.
const maxQueuedBytes = tablepb.MaxMultiplexBytes - 32*tablepb.MaxUnansweredCalls

// callStream is one stream of MultiplexService. Calls that are made at about the same time share a frame.
type callStream struct {
	frames multiplex.Gatherer
	// transactions says that the server takes those too.
	transactions bool
	// bearer is the credentials that opened the stream, if they are a token's. A call that has the same leaves them out.
	bearer credentialsFunc

	mu sync.Mutex
	// unanswered has each call from when it is queued until its outcome is known, even if its caller has gone.
	unanswered  map[uint64]chan outcome
	queued      tablepb.MultiplexRequest
	queuedBytes int
	lastID      uint64
	// No call above lastSent has left the queue.
	lastSent uint64
	closed   bool
}

type outcome struct {
	response []byte
	err      error
}

func newCallStream() *callStream {
	return &callStream{frames: multiplex.NewGatherer(), unanswered: map[uint64]chan outcome{}}
}

func (s *callStream) isOpen() bool {
	if s == nil {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.closed
}

// call returns errNotTaken, or else what gRPC would for a call that it had sent.
func (s *callStream) call(ctx context.Context, call *call, credentials []string) error {
	if s.bearer != nil && slices.Equal(credentials, s.bearer("", "")) {
		credentials = nil
	}
	request, err := call.request.MarshalVT()
	message := &tablepb.Call{Method: call.method, Metadata: credentials, Request: request, Trace: call.trace}
	if deadline, limited := ctx.Deadline(); limited {
		message.TimeoutNanos = max(1, int64(time.Until(deadline)))
	}
	result := make(chan outcome, 1)
	if err != nil || contextError(ctx) != nil || !s.queue(message, result) {
		return errNotTaken
	}
	var o outcome
	select {
	case o = <-result:
	case <-ctx.Done():
		o = s.withdraw(message, result, ctx.Err())
	}
	if o.err != nil {
		return o.err
	}
	call.reply.Reset()
	if err := call.reply.UnmarshalVT(o.response); err != nil {
		return status.Errorf(codes.Internal, "reading the response: %v", err)
	}
	return nil
}

func (s *callStream) queue(message *tablepb.Call, result chan outcome) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	message.Id = s.lastID + 1
	size := message.SizeVT()
	if s.closed || size > tablepb.MaxCallBytes || s.queuedBytes+size > maxQueuedBytes || len(s.unanswered) == tablepb.MaxUnansweredCalls {
		return false
	}
	s.lastID, s.unanswered[message.Id] = message.Id, result
	s.queued.Calls, s.queuedBytes = append(s.queued.Calls, message), s.queuedBytes+size
	s.frames.Flush()
	return true
}

// withdraw takes a call out of the queue. If it is too late for that, it tells the server to give the call up.
func (s *callStream) withdraw(message *tablepb.Call, result chan outcome, cause error) outcome {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.Index(s.queued.Calls, message); i >= 0 {
		s.queued.Calls, s.queuedBytes = slices.Delete(s.queued.Calls, i, i+1), s.queuedBytes-message.SizeVT()
		s.finish(message.Id, outcome{err: errNotTaken})
	}
	if s.unanswered[message.Id] == nil {
		return <-result
	}
	// Those that have been answered meanwhile go, which keeps the list within a frame's limit.
	s.queued.Cancelled = slices.DeleteFunc(append(s.queued.Cancelled, message.Id), func(id uint64) bool { return s.unanswered[id] == nil })
	s.frames.Flush()
	return outcome{err: status.FromContextError(cause).Err()}
}

// run returns when the stream has ended, and every call has its outcome. end must interrupt a send.
func (s *callStream) run(frames tablepb.MultiplexService_MultiplexClient, end context.CancelFunc) {
	var sender sync.WaitGroup
	ended := make(chan struct{})
	sender.Go(func() { s.sendCalls(frames.Send, ended) })
	frame, err := frames.Recv()
	for ; err == nil; frame, err = frames.Recv() {
		s.deliver(frame)
	}
	// Only once the sender has stopped is it certain which calls left.
	close(ended)
	end()
	sender.Wait()

	s.mu.Lock()
	defer s.mu.Unlock()
	s.closeAfter(s.lastSent)
	// Whatever the stream's status says, it is not the answer to any call.
	broken := status.Errorf(codes.Unavailable, "the stream ended before the reply: %v", err)
	for id := range s.unanswered {
		s.finish(id, outcome{err: broken})
	}
}

func (s *callStream) sendCalls(send func(*tablepb.MultiplexRequest) error, ended <-chan struct{}) {
	for s.frames.Wait(ended) {
		s.mu.Lock()
		frame, sentBefore := &tablepb.MultiplexRequest{Calls: s.queued.Calls, Cancelled: s.queued.Cancelled}, s.lastSent
		s.queued.Calls, s.queued.Cancelled, s.queuedBytes, s.lastSent = nil, nil, 0, s.lastID
		s.mu.Unlock()
		if len(frame.Calls)+len(frame.Cancelled) > 0 && send(frame) != nil {
			// gRPC fails a send only if it took none of the frame.
			s.mu.Lock()
			s.closeAfter(sentBefore)
			s.mu.Unlock()
			return
		}
	}
}

func (s *callStream) deliver(frame *tablepb.MultiplexResponse) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, reply := range frame.Replies {
		o := outcome{response: reply.Response}
		if reply.Failure != nil {
			o.err = reply.Failure.Err()
		} else if reply.Dropped {
			o.err = errNotTaken
		}
		s.finish(reply.Id, o)
	}
	if frame.LastTaken != nil {
		s.closeAfter(*frame.LastTaken)
	}
}

// closeAfter takes no more calls, and hands back those above an id, which the server will never act on.
func (s *callStream) closeAfter(last uint64) {
	s.closed, s.queued.Calls = true, nil
	for id := range s.unanswered {
		if id > last {
			s.finish(id, outcome{err: errNotTaken})
		}
	}
}

func (s *callStream) finish(id uint64, o outcome) {
	if result, ok := s.unanswered[id]; ok {
		result <- o
		delete(s.unanswered, id)
	}
}
