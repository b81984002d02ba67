package rpc

import (
	"context"
	"math"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/tap"

	"trestle/proto/errcode"
	"trestle/proto/tablepb"
	"trestle/router/admission"
)

const (
	// A request that stalls for stallTimeout is cut off if others need its memory.
	stallTimeout   = 2 * time.Second
	arrivalTimeout = 30 * time.Second
	// callBytes is what gRPC keeps for a call besides its metadata and its messages.
	callBytes = 4 << 10
)

// arrivals charges a call's memory to the client's address until the whole request has arrived. Only then is its account known.
type arrivals struct {
	// calls is for what gRPC takes in unasked: a call's metadata, and a window's worth of its request.
	calls *admission.Pool
	// uploads is for a request that is larger than that.
	uploads *admission.Pool
}

var tableMethods = "/" + tablepb.TableService_ServiceDesc.ServiceName + "/"

// open is gRPC's tap handle. It never waits, and so a call that is refused costs nothing more.
func (a arrivals) open(ctx context.Context, info *tap.Info) (_ context.Context, err error) {
	claim := admission.Claim{Owner: peerOf(ctx).Addr.String(), Amount: callBytes}
	for name, values := range info.Header {
		for _, value := range values {
			claim.Amount += int64(len(name)+len(value)) + 64
		}
	}
	in := &inbound{news: make(chan struct{}, 1), broken: make(chan struct{})}
	switch method := info.FullMethodName; {
	case strings.HasPrefix(method, tableMethods):
		in.maxBytes = math.MaxUint32 // gRPC has the limit.
	case method == tablepb.MultiplexService_Multiplex_FullMethodName:
		in.maxBytes, in.streaming = tablepb.MaxMultiplexBytes, true
	default:
		// Anyone may keep these open, so they have a share of their own.
		claim.Owner, claim.Group, claim.Amount = "discovery "+claim.Owner, method, claim.Amount+streamWindowBytes
		in.maxBytes, in.streaming = maxOpenRequestBytes, true
	}
	if in.ticket, err = a.calls.Admit(ctx, claim); err != nil {
		return ctx, err
	}
	connOf(ctx).follow(in)
	// A write that lost its connection as it arrived would be in doubt. A stream may stay open idle, and so holds none.
	in.holdsConn = !in.streaming && in.conn.limited.Resume()
	in.stopCleanup = context.AfterFunc(ctx, in.end)
	return context.WithValue(ctx, inboundKey{}, in), nil
}

// receive takes in the one request of a call, and leaves in.ticket at its size. An error is an *errcode.Error or gRPC's own.
func (a arrivals) receive(ctx context.Context, in *inbound, receive func(any) error) (request rawRequest, err error) {
	if err := in.await(ctx, a.calls, func() bool { return in.size.Load() > 0 || in.ended.Load() }); err != nil {
		return nil, err
	}
	switch size := in.size.Load(); {
	case size > tablepb.MaxWriteBytes+messagePrefixBytes: // gRPC refuses it unread.
	case size > streamWindowBytes:
		return a.upload(ctx, in, receive)
	case size > callBytes/2 && !in.ticket.Need(in.ticket.Amount()+size):
		return nil, a.calls.Refuse()
	default:
		if err := in.await(ctx, a.calls, in.ended.Load); err != nil {
			return nil, err
		}
	}
	return request, receive(&request)
}

// upload waits for room before it asks for the rest of a request.
func (a arrivals) upload(ctx context.Context, in *inbound, receive func(any) error) (rawRequest, error) {
	address := peerOf(ctx).Addr.String()
	waiting, err := a.calls.Admit(ctx, admission.Claim{Owner: address, Group: "uploads", Amount: in.ticket.Amount() + streamWindowBytes})
	if err != nil {
		return nil, err
	}
	in.ticket.Release()
	in.ticket, err = a.uploads.Admit(ctx, admission.Claim{Owner: address, Amount: waiting.Amount() - streamWindowBytes + in.size.Load()})
	if waiting.Release(); err != nil {
		return nil, err
	}

	// Only the handler's return interrupts a receive and still gives the client a status of our own.
	var request rawRequest
	var failure error
	var done atomic.Bool
	go func() {
		failure = receive(&request)
		done.Store(true)
		in.signal()
	}()
	if err := in.await(ctx, a.uploads, done.Load); err != nil {
		return nil, err
	}
	return request, failure
}

// await waits for the client, while the call holds some of a pool.
func (in *inbound) await(ctx context.Context, pool *admission.Pool, done func() bool) error {
	var cut chan bool
	for !done() && !in.isBroken() {
		if cut == nil {
			cut = make(chan bool, 1)
			watch := pool.Watch(stallTimeout, arrivalTimeout, func(stalled bool) { cut <- stalled })
			defer watch.Stop()
			in.watch.Store(watch)
		}
		select {
		case <-in.news:
		case <-in.broken:
		case <-ctx.Done():
			return ctx.Err()
		case stalled := <-cut:
			if stalled {
				return errcode.New(errcode.ServerBusy, "Too many requests are arriving slowly, and this one was not carried out. Try again later.")
			}
			return errcode.New(errcode.InvalidInput, "The request took more than %v to arrive.", arrivalTimeout)
		}
	}
	if in.isBroken() {
		return errcode.New(errcode.InvalidInput, "The call has more than one request.")
	}
	return nil
}
