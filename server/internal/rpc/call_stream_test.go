package rpc

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"trestle/proto/tablepb"
)

// pipe is the client's end of a callStream. It has no buffers, so the server waits until the test reads.
type pipe struct {
	requests  chan *tablepb.MultiplexRequest
	responses chan *tablepb.MultiplexResponse
	ended     chan error
	stop      context.CancelFunc
	lastID    uint64
}

func openPipe(t *testing.T, answer func(context.Context, *tablepb.Call) ([]byte, error)) *pipe {
	stopping, stop := context.WithCancel(t.Context())
	p := &pipe{make(chan *tablepb.MultiplexRequest), make(chan *tablepb.MultiplexResponse), make(chan error, 1), stop, 0}
	receive := func() (*tablepb.MultiplexRequest, error) {
		select {
		case frame := <-p.requests:
			return frame, nil
		case <-t.Context().Done():
			return nil, t.Context().Err()
		}
	}
	send := func(frame *tablepb.MultiplexResponse, _ []hold) error {
		select {
		case p.responses <- frame:
			return nil
		case <-t.Context().Done():
			return t.Context().Err()
		}
	}
	var unheld answerFunc = func(ctx context.Context, call *tablepb.Call) ([]byte, hold, error) {
		response, err := answer(ctx, call)
		return response, hold{}, err
	}
	go func() { p.ended <- newCallStream(unheld).serve(t.Context(), stopping, receive, send) }()
	<-p.responses
	return p
}

// call reports whether the server read the call.
func (p *pipe) call(method string, timeout time.Duration) bool {
	defer synctest.Wait()
	p.lastID++
	select {
	case p.requests <- &tablepb.MultiplexRequest{Calls: []*tablepb.Call{{Id: p.lastID, Method: method, TimeoutNanos: int64(timeout)}}}:
		return true
	case <-time.After(time.Second):
		return false
	}
}

func untilGivenUp(ctx context.Context, _ *tablepb.Call) ([]byte, error) {
	<-ctx.Done()
	return nil, status.FromContextError(ctx.Err()).Err()
}

func TestAStreamClosesAfterTheCallsThatItTook(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, start := openPipe(t, untilGivenUp), time.Now()
		p.call("", 3*time.Second)
		p.call("", 0)
		p.stop()
		if frame := <-p.responses; frame.GetLastTaken() != 2 || len(frame.Replies) > 0 {
			t.Fatalf("at the stop, got %v", frame)
		}
		p.call("", time.Millisecond)
		p.requests <- &tablepb.MultiplexRequest{Cancelled: []uint64{2}}
		for _, want := range []struct {
			id    uint64
			code  codes.Code
			after time.Duration
		}{{2, codes.Canceled, 0}, {1, codes.DeadlineExceeded, 3 * time.Second}} {
			frame := <-p.responses
			if r := frame.Replies; len(r) != 1 || r[0].Id != want.id || status.Code(r[0].Failure.Err()) != want.code || time.Since(start) != want.after {
				t.Errorf("after %v got %v, want %+v", time.Since(start), frame, want)
			}
		}
		if err := <-p.ended; err != nil || time.Since(start) != 3*time.Second {
			t.Errorf("the stream ended after %v with %v", time.Since(start), err)
		}
	})
}

func TestAnIdleStreamIsClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, start := openPipe(t, untilGivenUp), time.Now()
		if frame, err := <-p.responses, <-p.ended; frame.LastTaken == nil || err != nil || time.Since(start) != streamLifetime {
			t.Errorf("after %v got %v, %v", time.Since(start), frame, err)
		}
	})
}

func TestAClientThatDoesNotReadIsBoundedAndCutOff(t *testing.T) {
	const responseBytes = 300 << 10
	fill := func(t *testing.T, method string) *pipe {
		p := openPipe(t, func(context.Context, *tablepb.Call) ([]byte, error) { return make([]byte, responseBytes), nil })
		read := 0
		for read < 1000 && p.call(method, 0) {
			read++
		}
		if want := tablepb.MaxUnansweredCalls + 1; read != want {
			t.Errorf("%d calls were read, want %d", read, want)
		}
		return p
	}
	for method, want := range map[string]int{
		tablepb.TableService_GetEntity_FullMethodName: maxUnsentBytes/responseBytes + 1,
		// A write cannot be made again, so its reply is never dropped.
		tablepb.TableService_Write_FullMethodName: tablepb.MaxUnansweredCalls,
	} {
		synctest.Test(t, func(t *testing.T) {
			p, kept := fill(t, method), 0
			for _, reply := range append((<-p.responses).Replies, (<-p.responses).Replies...) {
				if reply.Id <= tablepb.MaxUnansweredCalls && !reply.Dropped {
					kept++
				}
			}
			if kept != want {
				t.Errorf("%s: %d responses were kept, want %d", method, kept, want)
			}
		})
	}
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		err := <-fill(t, tablepb.TableService_GetEntity_FullMethodName).ended
		if status.Code(err) != codes.DeadlineExceeded || time.Since(start) != streamLifetime+streamClosingTime {
			t.Errorf("the stream ended after %v with %v", time.Since(start), err)
		}
	})
}
