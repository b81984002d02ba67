package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"trestle/proto/tablepb"
	"trestle/proto/wait"
)

const (
	// readTimeout is how long a call that is safe to repeat waits for one endpoint while others are untried. A page takes up to 5 s.
	readTimeout = 8 * time.Second
	// leaderTimeout is how long a call waits for its leader before it goes to another node, which finds out if that has been replaced.
	leaderTimeout = 600 * time.Millisecond
)

// call is one request, on its way through however many attempts it takes.
type call struct {
	method  string
	request tablepb.Encodable
	reply   tablepb.Decodable
	writes  bool
	trace   *tablepb.TraceContext
	// waits is how long the server may hold the call for want of anything to say.
	waits time.Duration
	// largeReply keeps a write out of a stream of small calls, which can drop only the reply to a read.
	largeReply bool
	// size is that of the encoded request.
	size int
	// first, if set, is the node to try before any other. If leads is set too, it is the partition's leader.
	first *link
	leads bool
	// locks is set for a call that may wait long for locks, and would leave its own behind if it were cut short.
	locks bool
	// beforeRepeat is set for a write that has an id or a token, and so is safe to repeat. It marks the request as tried.
	beforeRepeat func(doubted bool)
	// forgotten, if set, is when the servers may no longer recognize the write.
	forgotten time.Time
	// doubted is set once a try at a write may have happened.
	doubted bool
	// renewed is set once the call has been repeated with a new token. A refusal of the old one had no effect.
	renewed bool
	// searched is set once the call has looked for more nodes, because TLS failed at all that were known.
	searched bool
}

func (c *call) repeatable() bool { return !c.writes || c.beforeRepeat != nil }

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
	return c.invoke(ctx, &call{method: method, request: request, reply: reply, first: c.nodes.any()})
}

func (c *Client) write(ctx context.Context, method string, request tablepb.Encodable, reply tablepb.Decodable) error {
	return c.invoke(ctx, &call{method: method, request: request, reply: reply, writes: true})
}

// invoke tries the endpoints in rounds, with a growing pause between one round and the next.
func (c *Client) invoke(ctx context.Context, call *call) error {
	if call.size = call.request.SizeVT(); call.size > tablepb.MaxWriteBytes {
		return invalid("RequestBodyTooLarge", "The request takes %d bytes; the limit is %d (4 MiB).", call.size, tablepb.MaxWriteBytes)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if c.traceOf != nil {
		call.trace = c.traceOf(ctx)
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

// round tries each link once at most. If it fails, it says whether another round is worth trying.
func (c *Client) round(ctx context.Context, call *call) (again bool, err error) {
	links, first := c.nodes.known.Load().links, call.first
	// An endpoint at which TLS fails says nothing of the others, so that ends the call only if all are so.
	var outage, mismatch error
	try := func(l *link, last bool) bool {
		if again, err = c.attempt(ctx, links, l, call, last); errors.Is(err, ErrTLS) {
			mismatch = err
		} else {
			outage = err
		}
		return again
	}
	if call.first = nil; first != nil {
		if !try(first, false) {
			return false, err
		}
		call.leads = false
	}
	for i, from := 0, int(c.preferred.Load()); i < len(links); i++ {
		if l := links[(from+i)%len(links)]; l != first && !try(l, i == len(links)-1) {
			return false, err
		}
	}
	switch {
	case mismatch == nil:
		return true, outage
	case outage != nil:
		return true, fmt.Errorf("%w; also, %s", outage, strings.TrimPrefix(mismatch.Error(), "trestle: "))
	case call.searched:
		return false, mismatch
	}
	// A name may have other addresses than the one that it has led to.
	call.searched = true
	if c.nodes.refresh(ctx); slices.Equal(c.nodes.known.Load().links, links) {
		return false, mismatch
	}
	return c.round(ctx, call)
}

// attempt tries one of the links. If it fails, it says whether the call should go on to another.
func (c *Client) attempt(ctx context.Context, links []*link, l *link, call *call, last bool) (again bool, err error) {
	if c.closed.Load() {
		return false, call.failed(ErrClosed, ErrClosed)
	}
	started := time.Now()
	if call.doubted && !call.forgotten.IsZero() && started.After(call.forgotten) {
		return false, fmt.Errorf("%w: it is too late to repeat it safely", ErrOutcomeUnknown)
	}
	token, err := c.tokens.ready(ctx)
	if err != nil {
		return false, call.failed(ErrUnavailable, err)
	}
	outcome, err := c.send(ctx, l, call, last)
	if outcome == final {
		if token != nil && !call.renewed && isTokenRefusal(err) && c.tokens.replace(ctx, token) {
			call.renewed = true
			return c.attempt(ctx, links, l, call, last)
		}
		return false, call.ended(err)
	}
	ended := contextError(ctx)
	// A server that answers, if only that it is busy, is still the best way to its own ranges.
	if _, answered := errors.AsType[*Error](err); !answered && ended == nil {
		c.nodes.avoid(l)
	}
	if at := c.preferred.Load(); links[int(at)%len(links)] == l {
		c.preferred.CompareAndSwap(at, (at+1)%int32(len(links)))
	}

	switch {
	case outcome == inDoubt:
		err, call.doubted = fmt.Errorf("%w: %w", ErrOutcomeUnknown, err), true
	case errors.Is(err, ErrTLS):
		err = call.failed(ErrTLS, err)
	default:
		err = call.failed(ErrUnavailable, err)
	}
	if call.beforeRepeat != nil {
		call.beforeRepeat(call.doubted)
	}
	if ended != nil {
		return false, fmt.Errorf("%w (%w)", err, ended)
	}
	return (outcome != inDoubt || call.repeatable()) && (!call.writes || !wasRefusedLate(ctx, err, time.Since(started))), err
}

// failed returns the error of an attempt that had no effect. An earlier one may have had.
func (c *call) failed(kind, err error) error {
	switch {
	case c.doubted:
		// The cause is not wrapped, or the error would also pass for one that had no effect.
		return fmt.Errorf("%w: %s", ErrOutcomeUnknown, err.Error())
	case errors.Is(err, kind):
		return err
	default:
		return fmt.Errorf("%w: %w", kind, err)
	}
}

var rangeVerdicts = []error{ErrEntityExists, ErrEntityNotFound, ErrETagMismatch, ErrConditionFailed, ErrOverflow, ErrTypeMismatch, ErrTokenReused}

func isRangeVerdict(err error) bool {
	return slices.ContainsFunc(rangeVerdicts, func(verdict error) bool { return errors.Is(err, verdict) })
}

// ended returns what a final answer means. After a try that is in doubt, only the range's own verdict on the write ends the doubt.
func (c *call) ended(err error) error {
	if err == nil || isRangeVerdict(err) {
		return err
	}
	return c.failed(err, err)
}

func (c *Client) send(ctx context.Context, l *link, call *call, last bool) (verdict, error) {
	var cancel context.CancelFunc
	switch {
	case call.leads && call.locks:
		ctx, cancel = context.WithTimeout(ctx, c.readTimeout)
		defer cancel()
		defer time.AfterFunc(c.leaderTimeout, c.cancelOnceSilent(ctx, cancel, l)).Stop()
	case call.leads:
		// This is no deadline, which the server would hold the call to.
		ctx, cancel = context.WithCancel(ctx)
		defer cancel()
		defer time.AfterFunc(c.leaderTimeout, cancel).Stop()
	case call.repeatable() && !last:
		ctx, cancel = context.WithTimeout(ctx, c.readTimeout+call.waits)
		defer cancel()
	}
	sent, err := l.send(ctx, call)
	if err == nil {
		return final, nil
	}
	if cause := l.tls.cause(err); cause != nil && !sent {
		return harmless, cause
	}
	return judge(status.Convert(err), call.writes && sent)
}

// cancelOnceSilent returns a function that tells a node that is slow with a call from one that has stopped.
func (c *Client) cancelOnceSilent(ctx context.Context, cancel context.CancelFunc, l *link) func() {
	return func() {
		defer cancel()
		for l.identify() != "" {
			if !wait.Pause(ctx, c.leaderTimeout) {
				return
			}
		}
	}
}

// judge decides what a failure means. sentWrite says that the request is a write, and may have reached a server.
func judge(s *status.Status, sentWrite bool) (verdict, error) {
	answer := serverError(s)
	if answer == nil {
		switch code := s.Code(); {
		case sentWrite && code != codes.Unimplemented:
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
