package rpc

import (
	"context"
	"encoding/binary"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/status"

	"trestle/router/admission"
)

// messagePrefixBytes is a flag for compression, and then the message's size.
const messagePrefixBytes = 5

// inbound follows the arrival of one call.
type inbound struct {
	conn   *watchedConn
	stream uint32
	// A message may have up to maxBytes, and only a stream may have a second one.
	maxBytes  int64
	streaming bool
	// ticket holds the call's memory in the pools of arrivals. If a handler begins, the handler releases it.
	ticket      admission.Ticket
	holdsConn   bool
	stopCleanup func() bool

	// news is signalled when size or ended has changed, and broken is closed at a message that is not allowed.
	news, broken chan struct{}
	// size is that of the first message with its prefix, or 0 if it is not yet known.
	size  atomic.Int64
	ended atomic.Bool
	watch atomic.Pointer[admission.Watch]

	// These are for the connection's reader alone.
	prefix      [messagePrefixBytes]byte
	prefixBytes int
	left        int64
}

type inboundKey struct{}

func inboundOf(ctx context.Context) *inbound { return ctx.Value(inboundKey{}).(*inbound) }

// observe takes the next bytes of the call's data.
func (in *inbound) observe(data []byte, last bool) {
	if watch := in.watch.Load(); watch != nil {
		watch.Moved(len(data))
	}
	changed := last
	for len(data) > 0 && !in.isBroken() {
		if in.left > 0 {
			n := min(in.left, int64(len(data)))
			in.left, data = in.left-n, data[n:]
			continue
		}
		n := copy(in.prefix[in.prefixBytes:], data)
		if in.prefixBytes, data = in.prefixBytes+n, data[n:]; in.prefixBytes == messagePrefixBytes {
			in.prefixBytes, in.left = 0, int64(binary.BigEndian.Uint32(in.prefix[1:]))
			first := in.size.CompareAndSwap(0, messagePrefixBytes+in.left)
			if changed = changed || first; in.left > in.maxBytes || !first && !in.streaming {
				close(in.broken)
			}
		}
	}
	if last {
		in.ended.Store(true)
	}
	if changed {
		in.signal()
	}
}

func (in *inbound) signal() {
	select {
	case in.news <- struct{}{}:
	default:
	}
}

func (in *inbound) isBroken() bool {
	select {
	case <-in.broken:
		return true
	default:
		return false
	}
}

// begin is a handler's first step, and it must call end. It fails if the call has been cleaned up already.
func begin(ctx context.Context) (*inbound, error) {
	if err := refuseCompression(ctx); err != nil {
		return nil, err
	}
	if in := inboundOf(ctx); in.stopCleanup() {
		return in, nil
	}
	return nil, ctx.Err()
}

// refuseCompression keeps a request to the size that it was admitted for. gRPC would otherwise
// inflate it with any compressor that some library has registered, as OpenTelemetry's exporters do.
func refuseCompression(ctx context.Context) error {
	stream, _ := grpc.ServerTransportStreamFromContext(ctx).(interface{ RecvCompress() string })
	if stream != nil && stream.RecvCompress() != "" && stream.RecvCompress() != encoding.Identity {
		return status.Error(codes.Unimplemented, "A request cannot be compressed.")
	}
	return nil
}

func (in *inbound) end() {
	in.ticket.Release()
	in.conn.forget(in)
	if in.holdsConn {
		in.conn.limited.End()
	}
}
