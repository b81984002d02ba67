package rpc

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"trestle/partition/errcode"
	"trestle/router/admission"
)

const (
	// After this long a request makes way for others, and goes on only if there is room among the slow ones.
	promptArrival  = 2 * time.Second
	arrivalTimeout = 30 * time.Second
)

var (
	promptLimits = admission.Limits{Capacity: 32, MaxWaiting: 2048, MaxWaitingAmount: 2048, MaxWait: 5 * time.Second}
	slowLimits   = admission.Limits{Capacity: 32}
)

// arrivals counts, by address, the requests that are still arriving, whose size and account are not yet known.
type arrivals struct {
	prompt, slow *admission.Pool
	// spare has arrivals whose timer never fired, so that a prompt request allocates none.
	spare sync.Pool
}

func newArrivals(registry prometheus.Registerer) *arrivals {
	s := &arrivals{prompt: admission.NewPool(promptLimits), slow: admission.NewPool(slowLimits)}
	s.prompt.Register(registry, "grpc_arrivals")
	s.slow.Register(registry, "grpc_slow_arrivals")
	return s
}

type arrival struct {
	timer *time.Timer

	mu          sync.Mutex
	stream      grpc.ServerTransportStream
	address     string
	ticket      admission.Ticket
	slow, ended bool
	refusal     error
}

// await receives a request, and returns its place for the caller to release. An error is an *errcode.Error or gRPC's own.
func (s *arrivals) await(ctx context.Context, receive func(any) error, request *rawRequest) (admission.Ticket, error) {
	address := peerOf(ctx).Addr.String()
	ticket, err := s.prompt.Admit(ctx, address, 1)
	if err != nil {
		return ticket, err
	}
	a, reused := s.spare.Get().(*arrival)
	if !reused {
		a = s.newArrival()
	}
	a.mu.Lock()
	a.stream, a.address, a.ticket = grpc.ServerTransportStreamFromContext(ctx), address, ticket
	a.timer.Reset(promptArrival)
	a.mu.Unlock()

	err = receive(request)

	a.mu.Lock()
	defer a.mu.Unlock()
	ticket, a.stream = a.ticket, nil
	if a.timer.Stop() && !a.slow {
		s.spare.Put(a)
	} else {
		a.ended = true
	}
	if a.refusal != nil {
		err = a.refusal // Even if the last byte has just come: the client was told that nothing was done.
	}
	if err != nil {
		ticket.Release()
	}
	return ticket, err
}

func (s *arrivals) newArrival() *arrival {
	a := &arrival{}
	a.timer = time.AfterFunc(arrivalTimeout, func() { s.overdue(a) })
	return a
}

func (s *arrivals) overdue(a *arrival) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.ended {
		return
	}
	if a.slow {
		a.refuse(errcode.New(errcode.InvalidInput, "The request took more than %v to arrive.", arrivalTimeout))
		return
	}
	ticket, err := s.slow.Admit(context.Background(), a.address, 1)
	if err != nil {
		a.refuse(errcode.New(errcode.ServerBusy, "Too many requests are arriving slowly, and this one was not carried out. Try again later."))
		return
	}
	a.ticket.Release()
	a.ticket, a.slow = ticket, true
	a.timer.Reset(arrivalTimeout - promptArrival)
}

func (a *arrival) refuse(cause *errcode.Error) {
	a.refusal = cause
	endStream(a.stream, status.Convert(statusOf(cause, "")))
}

// endStream interrupts a receive. Cancelling the stream's context would too, but the client
// would hear only Canceled. The method is not in gRPC's interface, so a test holds gRPC to it.
func endStream(stream grpc.ServerTransportStream, why *status.Status) {
	if stream, ok := stream.(interface{ WriteStatus(*status.Status) error }); ok {
		_ = stream.WriteStatus(why) // It fails only if the stream has already gone.
	}
}
