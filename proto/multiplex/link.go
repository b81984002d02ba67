// Package multiplex carries many calls and their replies over one stream. Calls that are made at about
// the same time share a frame, and so share most of what a gRPC call costs.
//
// Link and Serve are the two ends of the streams between nodes. The SDK's streams have a stricter protocol, with limits,
// cancellation and a graceful close, and are built from the same Workers and Gatherer.
package multiplex

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// Message is a call, or the reply with the same id.
type Message interface {
	SizeVT() int
	GetId() uint64
}

// Stream is one end of a stream of frames.
type Stream[Out, In Message] struct {
	Send func([]Out) error
	Recv func() ([]In, error)
}

var (
	// ErrNotSent is in the chain of a call's error if the call certainly never left.
	ErrNotSent = errors.New("not sent")
	errNoReply = errors.New("no reply in time")
)

// Link makes calls to one server. It opens a stream when it needs one.
type Link[Call, Reply Message] struct {
	open   func(context.Context) (Stream[Call, Reply], error)
	lastID atomic.Uint64

	mu      sync.Mutex
	current *session[Call, Reply]
}

// NewLink returns a Link whose streams come from open, and last until their context ends or they fail.
func NewLink[Call, Reply Message](open func(context.Context) (Stream[Call, Reply], error)) *Link[Call, Reply] {
	return &Link[Call, Reply]{open: open}
}

// NewID returns the id for a call.
func (l *Link[Call, Reply]) NewID() uint64 { return l.lastID.Add(1) }

// session is one stream, with the calls that await its replies.
type session[Call, Reply Message] struct {
	end    context.CancelCauseFunc
	outbox *outbox[Call]

	mu sync.Mutex
	// pending is nil once the stream has ended, when each of its channels is closed and err is set.
	pending map[uint64]chan Reply
	err     error
	// unansweredSince is when a call was sent that has been given up since the last reply, if any has.
	unansweredSince time.Time
	heardAt         time.Time
}

// await registers a call with a session that has not ended.
func (l *Link[Call, Reply]) await(id uint64, replies chan Reply) *session[Call, Reply] {
	l.mu.Lock()
	defer l.mu.Unlock()
	if s := l.current; s != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.pending != nil {
			s.pending[id] = replies
			return s
		}
	}
	ctx, end := context.WithCancelCause(context.Background())
	s := &session[Call, Reply]{end: end, outbox: newOutbox[Call](), pending: map[uint64]chan Reply{id: replies}}
	go func() { s.close(s.run(ctx, l.open)) }()
	l.current = s
	return s
}

func (s *session[Call, Reply]) run(ctx context.Context, open func(context.Context) (Stream[Call, Reply], error)) error {
	stream, err := open(ctx)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrNotSent, err)
	}
	// If sending fails, Recv gives the cause.
	go func() { _ = s.outbox.drain(ctx, stream.Send) }()
	for {
		replies, err := stream.Recv()
		if err != nil {
			return err
		}
		s.mu.Lock()
		s.unansweredSince, s.heardAt = time.Time{}, time.Now()
		for _, reply := range replies {
			if caller, ok := s.pending[reply.GetId()]; ok {
				caller <- reply
				delete(s.pending, reply.GetId())
			}
		}
		s.mu.Unlock()
	}
}

func (s *session[Call, Reply]) close(err error) {
	s.end(err)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.err = err
	for _, caller := range s.pending {
		close(caller)
	}
	s.pending = nil
}

// maxSilence is how long a stream may bring nothing while calls on it are given up.
const maxSilence = 2 * time.Second

// Call sends a call, which must not change afterwards.
func (l *Link[Call, Reply]) Call(ctx context.Context, call Call) (none Reply, err error) {
	replies, sentAt := make(chan Reply, 1), time.Now()
	s := l.await(call.GetId(), replies)
	s.outbox.put(call)
	select {
	case reply, ok := <-replies:
		if !ok {
			return none, s.err
		}
		return reply, nil
	case <-ctx.Done():
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.pending, call.GetId())
	if s.unansweredSince.IsZero() {
		s.unansweredSince = sentAt
	}
	if min(time.Since(s.unansweredSince), time.Since(s.heardAt)) >= maxSilence {
		// Drop what is queued for a server that has gone silent, rather than pile up retries.
		s.end(errNoReply)
	}
	return none, ctx.Err()
}
