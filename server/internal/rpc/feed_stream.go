package rpc

import (
	"cmp"
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"trestle/proto/errcode"
	"trestle/proto/tablepb"
	"trestle/proto/wait"
	"trestle/router/admission"
)

const (
	streamChanges = "StreamChanges"
	// A quiet table's stream gets an empty page this often, unless its request says otherwise. Each closes the table's ranges.
	defaultHeartbeat, leastHeartbeat = 10 * time.Second, time.Second
	// A stream outlasts a rate limit or a rush of this length. After that its client may do better on another node.
	busyTimeout = 5 * time.Second
)

// feedStream makes one call of ReadChanges after another, each through the gate. So each page is authenticated,
// admitted and recorded, and the next is not read until the last has left.
type feedStream struct {
	*gate
	method  *method
	request rawRequest
	cursor  string
}

func (g *gate) streamChanges(_ any, stream grpc.ServerStream) error {
	in, err := begin(stream.Context())
	if err != nil {
		return err
	}
	defer in.end()
	s := &feedStream{gate: g}
	s.method = methodOf(grpc.MethodDesc{MethodName: streamChanges})
	s.method.Handler = func(_ any, ctx context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
		return s.readPage(ctx, decode)
	}
	if s.request, err = g.arrivals.receive(stream.Context(), in, stream.RecvMsg); err != nil {
		return g.finishUnread(new(s.method.seen()), err)
	}
	// A page must not reach the stream's trailers, which would grow without end.
	ctx := grpc.NewContextWithServerTransportStream(stream.Context(), nil)
	page, err := g.serve(ctx, s.method, s.request, g.traceOf(ctx), &in.ticket)
	for ctx = context.WithValue(ctx, openStreamKey{}, true); err == nil; page, err = s.next(ctx) {
		if err := s.send(stream, page); err != nil {
			return err
		}
	}
	return err
}

// send returns once the page has left, and with it the memory that it held.
func (s *feedStream) send(stream grpc.ServerStream, page *answer) error {
	left := make(chan struct{})
	page.holds[0].released = left
	if err := stream.SendMsg(page); err != nil {
		return err
	}
	select {
	case <-left:
	case <-s.service.stopping.Done():
	case <-stream.Context().Done():
		return status.FromContextError(stream.Context().Err()).Err()
	}
	if s.service.stopping.Err() != nil {
		return errStopping
	}
	return nil
}

func (s *feedStream) next(ctx context.Context) (*answer, error) {
	backoff := wait.Backoff{First: 25 * time.Millisecond, Longest: time.Second, Jitter: 0.5}
	for began := time.Now(); ; {
		page, err := s.serve(ctx, s.method, s.request, s.traceOf(ctx), new(admission.Ticket))
		if status.Code(err) != codes.Unavailable || time.Since(began) > busyTimeout || !wait.Pause(s.service.stopping, backoff.Next()) {
			return page, err
		}
	}
}

func (s *feedStream) readPage(ctx context.Context, decode func(any) error) (*tablepb.ReadChangesResponse, error) {
	request := new(tablepb.ReadChangesRequest)
	// The stream keeps its request, even between pages, when nothing is charged for it.
	if len(s.request) > admission.SmallBody {
		return nil, errcode.New(errcode.InvalidInput, "The request of a stream may take %d bytes, and this takes %d.", admission.SmallBody, len(s.request))
	}
	if err := decode(request); err != nil {
		return nil, err
	}
	if request.Cursor = cmp.Or(s.cursor, request.Cursor); request.Wait == nil {
		request.Wait = durationpb.New(defaultHeartbeat)
	} else if request.Wait.AsDuration() < leastHeartbeat {
		return nil, errcode.New(errcode.OutOfRangeInput, "A stream's wait must be at least %v, not %v.", leastHeartbeat, request.Wait.AsDuration())
	}
	response, err := s.service.ReadChanges(ctx, request)
	if err == nil {
		s.cursor = response.Cursor
	}
	return response, err
}
