package rpc

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"trestle/proto/multiplex"
	"trestle/proto/tablepb"
	"trestle/router"
)

const (
	// A stream takes calls for this long. So an idle client, or one whose key is revoked, gives up its stream.
	streamLifetime = time.Minute
	// After that its calls have their time, and the client a little more to take the replies.
	streamClosingTime = router.MaxTimeout + 5*time.Second
	// While this much waits for the client to take it, the responses to reads are dropped. Other replies are small.
	maxUnsentBytes = 1 << 20
)

// idleWorkers is shared by all streams, since clients choose how many streams there are.
var idleWorkers = multiplex.IdleLimit{Max: 256}

// callStream runs the calls of one stream, all at once, and gathers their replies into frames.
//
// It closes as HTTP/2 does: it names the last call that it took, and answers those up to it. So the client
// knows that later ones had no effect, and the server need not wait for the client to agree.
type callStream struct {
	answer answerFunc
	// room has a token for each call from when it is read until its reply is sent.
	room   chan struct{}
	frames multiplex.Gatherer

	mu             sync.Mutex
	running        map[uint64]context.CancelFunc
	replies        []*tablepb.Reply
	holds          []hold
	unsentBytes    int
	lastTaken      uint64
	closing, ended bool
}

// answerFunc returns a call's response, and what must be held until that has left. sendFunc takes the holds over.
type (
	answerFunc func(context.Context, *tablepb.Call) ([]byte, hold, error)
	sendFunc   func(*tablepb.MultiplexResponse, []hold) error
)

func newCallStream(answer answerFunc) *callStream {
	return &callStream{
		answer: answer, running: map[uint64]context.CancelFunc{},
		room: make(chan struct{}, tablepb.MaxUnansweredCalls), frames: multiplex.NewGatherer(),
	}
}

// serve returns when the stream has closed or failed. The caller must then end it, which interrupts receive and send.
func (s *callStream) serve(ctx, stopping context.Context, receive func() (*tablepb.MultiplexRequest, error), send sendFunc) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer s.end()
	open, stopTaking := context.WithTimeout(stopping, streamLifetime)
	defer stopTaking()
	ended := make(chan error, 2)
	go func() { ended <- s.sendReplies(ctx, send) }()
	go func() {
		if err := s.takeCalls(ctx, receive); errors.Is(err, io.EOF) {
			stopTaking()
		} else {
			ended <- err
		}
	}()
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-open.Done():
	}

	s.mu.Lock()
	s.closing = true
	s.mu.Unlock()
	s.frames.Flush()
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(streamClosingTime):
		return status.Error(codes.DeadlineExceeded, "The client did not take the stream's replies in time.")
	}
}

// end gives up the replies that will never be sent.
func (s *callStream) end() {
	s.mu.Lock()
	defer s.mu.Unlock()
	releaseAll(s.holds)
	s.holds, s.ended = nil, true
}

func (s *callStream) takeCalls(ctx context.Context, receive func() (*tablepb.MultiplexRequest, error)) error {
	workers := multiplex.NewWorkers(&idleWorkers, s.run)
	defer workers.Close()
	for {
		frame, err := receive()
		if err != nil {
			return err
		}
		for _, call := range frame.Calls {
			taken, err := s.take(ctx, call)
			if err != nil {
				return err
			}
			if taken.Call == nil {
				break
			}
			workers.Go(taken)
		}
		s.cancel(frame.Cancelled)
	}
}

type takenCall struct {
	*tablepb.Call
	ctx context.Context
}

// take waits until there is room for a call. It returns none if the stream is closing.
func (s *callStream) take(ctx context.Context, call *tablepb.Call) (none takenCall, err error) {
	select {
	case s.room <- struct{}{}:
	case <-ctx.Done():
		return none, ctx.Err()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closing {
		<-s.room
		return none, nil
	}
	if call.Id <= s.lastTaken {
		return none, brokenRule("the call %d came after the call %d", call.Id, s.lastTaken)
	}
	s.lastTaken = call.Id
	timeout := min(cmp.Or(time.Duration(call.TimeoutNanos), router.MaxTimeout), router.MaxTimeout)
	ctx, s.running[call.Id] = context.WithTimeout(ctx, timeout)
	return takenCall{call, ctx}, nil
}

func (s *callStream) cancel(ids []uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, id := range ids {
		if cancel, ok := s.running[id]; ok {
			cancel()
		}
	}
}

func (s *callStream) run(call takenCall) {
	response, held, err := s.answer(call.ctx, call.Call)
	reply := &tablepb.Reply{Id: call.Id, Response: response}
	if err != nil {
		reply.Failure = tablepb.FailureOf(err)
	}
	s.mu.Lock()
	if s.unsentBytes >= maxUnsentBytes && isRead(call.Method) && err == nil {
		reply.Response, reply.Dropped = nil, true
	}
	if reply.Dropped || s.ended {
		held.release()
	} else if err == nil {
		s.holds = append(s.holds, held)
	}
	s.replies, s.unsentBytes = append(s.replies, reply), s.unsentBytes+len(reply.Response)
	cancel := s.running[call.Id]
	delete(s.running, call.Id)
	s.mu.Unlock()
	s.frames.Flush()
	cancel()
}

func isRead(method string) bool {
	return method == tablepb.TableService_GetEntity_FullMethodName || method == tablepb.TableService_ReadTransaction_FullMethodName
}

// sendReplies begins with a frame of no replies, and returns nil once the stream is closing and every call is answered.
func (s *callStream) sendReplies(ctx context.Context, send sendFunc) error {
	for first := true; ; first = false {
		s.mu.Lock()
		frame, bytes, last := &tablepb.MultiplexResponse{Replies: s.replies, Transactions: first}, s.unsentBytes, s.closing && len(s.running) == 0
		holds := s.holds
		if s.replies, s.holds = nil, nil; s.closing {
			frame.LastTaken = new(s.lastTaken)
		}
		s.frames.Taken()
		s.mu.Unlock()
		if err := send(frame, holds); err != nil || last {
			return err
		}
		s.mu.Lock()
		s.unsentBytes -= bytes
		s.mu.Unlock()
		for range frame.Replies {
			<-s.room
		}
		if !s.frames.Wait(ctx.Done()) {
			return ctx.Err()
		}
	}
}
