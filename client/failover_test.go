package client

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

func get(ctx context.Context, c *Client) error {
	_, err := c.Table("things").Get(ctx, "p", "r")
	return err
}

func insert(ctx context.Context, c *Client) error {
	_, err := c.Table("things").Insert(ctx, Entity{})
	return err
}

var writes = map[string]func(context.Context, *Client) error{
	"insert":       insert,
	"create table": func(ctx context.Context, c *Client) error { return c.CreateTable(ctx, "things") },
	"delete table": func(ctx context.Context, c *Client) error { return c.DeleteTable(ctx, "things") },
}

func expectError(t *testing.T, err error, want ...error) {
	t.Helper()
	for _, kind := range want {
		if !errors.Is(err, kind) {
			t.Errorf("error = %v, want %v", err, kind)
		}
	}
	if errors.Is(err, ErrUnavailable) && errors.Is(err, ErrOutcomeUnknown) {
		t.Errorf("error = %v, which claims both that nothing happened and that something may have", err)
	}
}

func TestCallsPassOverAClosedPort(t *testing.T) {
	for _, call := range []func(context.Context, *Client) error{get, insert} {
		second := healthy(t)
		expectError(t, call(t.Context(), connect(t, []string{closedPort(t), second.address})), nil)
		second.expectCalls(t, 1)
	}
}

func TestWhatFollowsAFailedAttempt(t *testing.T) { bothWays(t, whatFollowsAFailedAttempt) }

func whatFollowsAFailedAttempt(t *testing.T, connect connectFunc) {
	for name, test := range map[string]struct {
		first       func(*testing.T) *stub
		read, write error // With nil, the second endpoint serves the call.
	}{
		"reply cut":  {cuttingReplies, nil, ErrOutcomeUnknown},
		"busy":       {func(t *testing.T) *stub { return refusing(t, codes.Unavailable, "ServerBusy") }, nil, nil},
		"timed out":  {func(t *testing.T) *stub { return refusing(t, codes.DeadlineExceeded, "OperationTimedOut") }, nil, ErrOutcomeUnknown},
		"no table":   {func(t *testing.T) *stub { return refusing(t, codes.NotFound, "TableNotFound") }, ErrTableNotFound, ErrTableNotFound},
		"wrong key":  {func(t *testing.T) *stub { return refusing(t, codes.Unauthenticated, "AuthenticationFailed") }, ErrUnauthenticated, ErrUnauthenticated},
		"newer code": {func(t *testing.T) *stub { return refusing(t, codes.InvalidArgument, "NotYetInvented") }, ErrInvalid, ErrInvalid},
		// Without Trestle's detail, Unavailable may come from a proxy that has already passed the write on.
		"a proxy's 503": {func(t *testing.T) *stub {
			return answering(t, func(context.Context) error { return status.Error(codes.Unavailable, "upstream reset") })
		}, nil, ErrOutcomeUnknown},
	} {
		check := func(kind string, call func(context.Context, *Client) error, want error) {
			t.Run(name+"/"+kind, func(t *testing.T) {
				first, second := test.first(t), healthy(t)
				expectError(t, call(t.Context(), connect(t, []string{first.address, second.address}, WithRetryTime(time.Minute))), want)
				first.expectCalls(t, 1)
				if want == nil {
					second.expectCalls(t, 1)
				} else {
					second.expectCalls(t, 0)
				}
			})
		}
		check("read", get, test.read)
		for kind, write := range writes {
			check(kind, write, test.write)
		}
	}
}

func TestAnInternalErrorLeavesAWriteInDoubt(t *testing.T) {
	bothWays(t, anInternalErrorLeavesAWriteInDoubt)
}

func anInternalErrorLeavesAWriteInDoubt(t *testing.T, connect connectFunc) {
	err := insert(t.Context(), connect(t, []string{refusing(t, codes.Internal, "InternalError").address}))
	expectError(t, err, ErrOutcomeUnknown)
	if answer, ok := errors.AsType[*Error](err); !ok || answer.Code != "InternalError" || answer.Operation != NoOperation {
		t.Errorf("error = %v, want it to hold the server's answer", err)
	}
}

func TestLaterCallsAvoidTheEndpointThatFailed(t *testing.T) {
	bothWays(t, laterCallsAvoidTheEndpointThatFailed)
}

func laterCallsAvoidTheEndpointThatFailed(t *testing.T, connect connectFunc) {
	first, second := cuttingReplies(t), healthy(t)
	c := connect(t, []string{first.address, second.address})
	expectError(t, insert(t.Context(), c), ErrOutcomeUnknown)
	expectError(t, insert(t.Context(), c), nil)
	expectError(t, get(t.Context(), c), nil)
	first.expectCalls(t, 1)
	second.expectCalls(t, 2)
}

func TestAReadLeavesASilentEndpoint(t *testing.T) { bothWays(t, aReadLeavesASilentEndpoint) }

func aReadLeavesASilentEndpoint(t *testing.T, connect connectFunc) {
	silent := answering(t, func(ctx context.Context) error {
		<-ctx.Done()
		return ctx.Err()
	})
	second := healthy(t)
	c := connect(t, []string{silent.address, second.address})
	c.readTimeout = 50 * time.Millisecond
	expectError(t, get(t.Context(), c), nil)
	second.expectCalls(t, 1)
}

func TestAWriteThatReachesNobodyIsNotInDoubt(t *testing.T) {
	addresses := []string{closedPort(t), closedPort(t)}
	expectError(t, insert(t.Context(), connect(t, addresses, WithRetryTime(50*time.Millisecond))), ErrUnavailable)

	// This listener never speaks, so the deadline passes while the client is still connecting.
	for _, addresses := range [][]string{addresses, {listen(t).Addr().String()}} {
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		expectError(t, insert(ctx, connect(t, addresses, WithRetryTime(time.Hour))), ErrUnavailable, context.DeadlineExceeded)
		cancel()
	}
}

func TestABusyServerIsTriedAgain(t *testing.T) { bothWays(t, aBusyServerIsTriedAgain) }

func aBusyServerIsTriedAgain(t *testing.T, connect connectFunc) {
	var refusals atomic.Int32
	s := answering(t, func(context.Context) error {
		if refusals.Add(1) <= 3 {
			return refusal(codes.Unavailable, "ServerBusy")
		}
		return nil
	})
	expectError(t, insert(t.Context(), connect(t, []string{s.address}, WithRetryTime(time.Minute))), nil)
	s.expectCalls(t, 4)
}

func TestARefusalNearTheDeadlineStaysCertain(t *testing.T) {
	bothWays(t, aRefusalNearTheDeadlineStaysCertain)
}

func aRefusalNearTheDeadlineStaysCertain(t *testing.T, connect connectFunc) {
	late := answering(t, func(ctx context.Context) error {
		deadline, _ := ctx.Deadline()
		time.Sleep(time.Until(deadline) * 55 / 100)
		return refusal(codes.Unavailable, "ServerBusy")
	})
	second := healthy(t)
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
	defer cancel()
	expectError(t, insert(ctx, connect(t, []string{late.address, second.address})), ErrUnavailable)
	second.expectCalls(t, 0)
}

func TestCancellation(t *testing.T) { bothWays(t, cancellation) }

func cancellation(t *testing.T, connect connectFunc) {
	ctx, cancel := context.WithCancel(t.Context())
	s := answering(t, func(call context.Context) error {
		cancel()
		<-call.Done()
		return call.Err()
	})
	c := connect(t, []string{s.address})
	expectError(t, insert(ctx, c), ErrOutcomeUnknown, context.Canceled)
	if err := insert(ctx, c); !errors.Is(err, context.Canceled) || errors.Is(err, ErrOutcomeUnknown) {
		t.Errorf("with a context that had already ended, error = %v, want a plain cancellation", err)
	}
	s.expectCalls(t, 1)

	expectError(t, c.Close(), nil)
	expectError(t, insert(t.Context(), c), ErrClosed)
}

// A node of release 0.1.0 reads the present, whatever the time.
func TestAGetOfThePastRefusesWhatAnOldNodeFindsOrMisses(t *testing.T) {
	for _, node := range []*stub{healthy(t), refusing(t, codes.NotFound, "ResourceNotFound")} {
		_, err := connect(t, []string{node.address}).Table("things").GetAsOf(t.Context(), time.Now(), "p", "r")
		expectError(t, err, errors.ErrUnsupported)
	}
}
