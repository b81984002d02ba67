package client

import (
	"context"
	"errors"
	"io"
	"sync"
	"testing"
	"testing/synctest"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"trestle/proto/tablepb"
	"trestle/test/must"
)

func (s *stub) expectMultiplexed(t *testing.T, want int32) {
	t.Helper()
	if got := s.multiplexed.Load(); got != want {
		t.Errorf("%d calls came in a stream, want %d", got, want)
	}
}

func TestOnlySmallCallsThatOverlapOpenAStream(t *testing.T) {
	var together sync.WaitGroup
	s := answering(t, func(context.Context) error { together.Wait(); return nil })
	c := connect(t, []string{s.address})
	expectError(t, errors.Join(insert(t.Context(), c), get(t.Context(), c)), nil)
	if !c.nodes.known.Load().links[0].lastTried.IsZero() {
		t.Error("calls that came one at a time opened a stream")
	}

	var callers sync.WaitGroup
	together.Add(1)
	for range 2 {
		callers.Go(func() { expectError(t, get(t.Context(), c), nil) })
	}
	must.Await(t, "a stream to open", func() bool { return c.nodes.known.Load().links[0].stream.Load().isOpen() })
	together.Done()
	callers.Wait()

	_, err := c.Table("things").Insert(t.Context(), Entity{Properties: []Property{{"Large", make([]byte, tablepb.MaxCallBytes-100)}}})
	expectError(t, errors.Join(err, c.CreateTable(t.Context(), "things"), insert(t.Context(), c), get(t.Context(), c)), nil)
	s.expectMultiplexed(t, 2)
}

func TestACallThatTheStreamHandsBackGoesAlone(t *testing.T) {
	for name, test := range map[string]struct {
		call      func(context.Context, *Client) error
		intercept func(*tablepb.MultiplexRequest) *tablepb.MultiplexResponse
	}{
		"closing": {insert, func(*tablepb.MultiplexRequest) *tablepb.MultiplexResponse {
			return &tablepb.MultiplexResponse{LastTaken: new(uint64(0))}
		}},
		"dropped": {get, func(frame *tablepb.MultiplexRequest) *tablepb.MultiplexResponse {
			return &tablepb.MultiplexResponse{Replies: []*tablepb.Reply{{Id: frame.Calls[0].Id, Dropped: true}}}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			s := (&stub{intercept: test.intercept}).start(t)
			expectError(t, test.call(t.Context(), connectWithStreams(t, []string{s.address})), nil)
			s.expectMultiplexed(t, 1)
			s.expectCalls(t, 1)
		})
	}
}

func TestCallsBeyondAFullStreamGoAlone(t *testing.T) {
	const calls = tablepb.MaxUnansweredCalls + 10
	ctx, cancel := context.WithCancel(t.Context())
	var callers, served sync.WaitGroup
	served.Add(calls)
	s := answering(t, func(ctx context.Context) error {
		defer served.Done()
		<-ctx.Done()
		return ctx.Err()
	})
	c := connectWithStreams(t, []string{s.address})
	for range calls {
		callers.Go(func() { expectError(t, insert(ctx, c), ErrOutcomeUnknown, context.Canceled) })
	}
	must.Await(t, "the calls to arrive", func() bool { return s.calls.Load() == calls })
	s.expectMultiplexed(t, tablepb.MaxUnansweredCalls)
	cancel()
	callers.Wait()
	served.Wait() // The server has heard of every cancellation.
}

// stuckFrames takes one frame, blocks on the next, and fails when it is ended.
type stuckFrames struct {
	tablepb.MultiplexService_MultiplexClient
	ended context.Context
	sends int
}

func (f *stuckFrames) Send(*tablepb.MultiplexRequest) error {
	if f.sends++; f.sends == 1 {
		return nil
	}
	<-f.ended.Done()
	return io.EOF
}

func (f *stuckFrames) Recv() (*tablepb.MultiplexResponse, error) {
	<-f.ended.Done()
	return nil, refusal(codes.Unavailable, "ServerBusy")
}

func TestOnlyCallsThatLeftAreInDoubt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ended, end := context.WithCancel(t.Context())
		s := newCallStream()
		go s.run(&stuckFrames{ended: ended}, end)
		start := func(ctx context.Context, bytes int) chan error {
			result := make(chan error, 1)
			request := &tablepb.WriteRequest{Table: string(make([]byte, bytes))}
			go func() { result <- s.call(ctx, &call{request: request, reply: &tablepb.WriteResponse{}}, nil) }()
			synctest.Wait()
			return result
		}
		impatient, cancel := context.WithCancel(t.Context())
		sent, sending, withdrawn := start(t.Context(), 0), start(t.Context(), 0), start(impatient, 0)
		cancel()
		expectError(t, <-withdrawn, errNotTaken)

		const large = tablepb.MaxCallBytes - 100
		unsent := []chan error{sending}
		for range maxQueuedBytes / large {
			unsent = append(unsent, start(t.Context(), large))
		}
		expectError(t, <-start(t.Context(), large), errNotTaken)

		end()
		if verdict, err := judge(status.Convert(<-sent), true); verdict != inDoubt {
			t.Errorf("the write that left is not in doubt: %v", err)
		}
		for _, result := range unsent {
			expectError(t, <-result, errNotTaken)
		}
	})
}
