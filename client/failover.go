package client

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"trestle/proto/tablepb"
	"trestle/proto/wait"
)

// readTimeout is how long a read waits for one endpoint while others are untried. A page takes up to 5 s.
const readTimeout = 8 * time.Second

// call is one request, on its way through however many attempts it takes.
type call struct {
	method  string
	request tablepb.Encodable
	reply   tablepb.Decodable
	writes  bool
	// size is that of the encoded request.
	size int
}

// verdict is what a failed attempt means for its call.
type verdict int

const (
	// final is an answer that any other endpoint would give too.
	final verdict = iota
	// harmless is a failure of the endpoint after which the request can safely be sent again.
	harmless
	// inDoubt is a failure of the endpoint after which a write may have happened.
	inDoubt
)

func (c *Client) read(ctx context.Context, method string, request tablepb.Encodable, reply tablepb.Decodable) error {
	return c.invoke(ctx, call{method: method, request: request, reply: reply})
}

func (c *Client) write(ctx context.Context, method string, request tablepb.Encodable, reply tablepb.Decodable) error {
	return c.invoke(ctx, call{method: method, request: request, reply: reply, writes: true})
}

// invoke tries the endpoints in rounds, with a growing pause between one round and the next.
func (c *Client) invoke(ctx context.Context, call call) error {
	if call.size = call.request.SizeVT(); call.size > tablepb.MaxWriteBytes {
		return invalid("RequestBodyTooLarge", "The request takes %d bytes; the limit is %d (4 MiB).", call.size, tablepb.MaxWriteBytes)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	giveUp := time.Now().Add(c.retryTime)
	backoff := wait.Backoff{First: 25 * time.Millisecond, Longest: time.Second, Jitter: 0.5}
	for {
		again, err := c.round(ctx, call)
		if !again || !time.Now().Before(giveUp) {
			return err
		}
		if !wait.Pause(ctx, min(backoff.Next(), time.Until(giveUp))) {
			return fmt.Errorf("%w (%w)", err, ctx.Err())
		}
	}
}

// round tries each endpoint once at most. If it fails, it says whether another round is worth trying.
func (c *Client) round(ctx context.Context, call call) (again bool, err error) {
	first, count := int(c.preferred.Load()), len(c.endpoints)
	for i := range count {
		if c.closed.Load() {
			return false, ErrClosed
		}
		index, started := (first+i)%count, time.Now()
		var outcome verdict
		if outcome, err = c.attempt(ctx, c.endpoints[index], call, i == count-1); outcome == final {
			return false, err
		}
		c.preferred.CompareAndSwap(int32(index), int32((index+1)%count))

		kind := ErrUnavailable
		if outcome == inDoubt {
			kind = ErrOutcomeUnknown
		}
		err = fmt.Errorf("%w: %w", kind, err)
		if ended := contextError(ctx); ended != nil {
			return false, fmt.Errorf("%w (%w)", err, ended)
		}
		if outcome == inDoubt || call.writes && wasRefusedLate(ctx, err, time.Since(started)) {
			return false, err
		}
	}
	return true, err
}

func (c *Client) attempt(ctx context.Context, conn *link, call call, last bool) (verdict, error) {
	if !call.writes && !last {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.readTimeout)
		defer cancel()
	}
	sent, err := conn.send(ctx, call)
	if err == nil {
		return final, nil
	}
	return judge(status.Convert(err), call.writes && sent)
}

// judge decides what a failure means. sentWrite says that the request is a write, and may have reached a server.
func judge(s *status.Status, sentWrite bool) (verdict, error) {
	answer := serverError(s)
	if answer == nil {
		switch code := s.Code(); {
		case sentWrite:
			return inDoubt, s.Err()
		case code == codes.Unavailable || code == codes.DeadlineExceeded || code == codes.Canceled || code == codes.Internal:
			return harmless, s.Err()
		default:
			return final, fmt.Errorf("trestle: %w", s.Err())
		}
	}
	switch {
	case sentWrite && (answer.Code == codeTimedOut || answer.Code == codeInternalError):
		return inDoubt, answer
	case answer.Code == codeServerBusy || answer.Code == codeTimedOut:
		return harmless, answer
	default:
		return final, answer
	}
}

// contextError is ctx.Err, except that it does not lag behind the deadline, which a server may act on first.
func contextError(ctx context.Context) error {
	if deadline, ok := ctx.Deadline(); ok && ctx.Err() == nil && !time.Now().Before(deadline) {
		return context.DeadlineExceeded
	}
	return ctx.Err()
}

// wasRefusedLate reports whether a server's refusal took longer than the time that is left. Another attempt
// would then likely be cut short, and turn a certain failure into an unknown outcome.
func wasRefusedLate(ctx context.Context, err error, took time.Duration) bool {
	_, refused := errors.AsType[*Error](err)
	deadline, limited := ctx.Deadline()
	return refused && limited && time.Until(deadline) < took
}
