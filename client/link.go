package client

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"trestle/proto/tablepb"
)

// reopenPause is the least time between two tries to open a stream, which a server may have no room for.
const reopenPause = 5 * time.Second

// link makes calls to one endpoint. While small calls overlap they share a stream, which spares them about
// half of their cost. No call waits for the stream: any that it cannot take at once is a gRPC call of its own.
type link struct {
	*grpc.ClientConn
	tls         *tlsWatch
	address     string
	credentials credentialsFunc
	// resolvedFrom is the given endpoint whose name led to address, if one did.
	resolvedFrom string
	// smallCalls counts those in flight that might have shared a stream, and didn't.
	smallCalls atomic.Int32
	stream     atomic.Pointer[callStream]

	mu        sync.Mutex
	opening   bool
	lastTried time.Time
}

// send makes one attempt at a call. If that fails, sent says whether the server may have got it.
func (l *link) send(ctx context.Context, call *call) (sent bool, err error) {
	credentials := l.credentials(call.method, tablepb.TableOf(call.request))
	if tablepb.CanMultiplex(call.method) && call.size < tablepb.MaxCallBytes && !call.largeReply {
		if stream := l.stream.Load(); stream != nil && (stream.transactions || !tablepb.IsTransaction(call.method)) {
			if err := stream.call(ctx, call, credentials); !errors.Is(err, errNotTaken) {
				return true, err
			}
			if err := contextError(ctx); err != nil {
				return false, status.FromContextError(err).Err()
			}
		}
		if l.smallCalls.Add(1) > 1 || hasLargeToken(credentials) {
			l.openStream()
		}
		defer l.smallCalls.Add(-1)
	}
	var reached peer.Peer
	err = l.Invoke(metadata.AppendToOutgoingContext(withTrace(ctx, call.trace), credentials...), call.method, call.request, call.reply, grpc.Peer(&reached))
	// gRPC fills in the peer only once the call has a stream on a connection. Until then nothing is sent.
	return reached.Addr != nil, err
}

func (l *link) openStream() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.opening || l.stream.Load().isOpen() || time.Since(l.lastTried) < reopenPause {
		return
	}
	l.opening, l.lastTried = true, time.Now()
	go l.runStream()
}

// runStream lasts until the server closes the stream or the connection ends.
func (l *link) runStream() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	credentials := l.credentials(tablepb.MultiplexService_Multiplex_FullMethodName, "")
	ctx = metadata.AppendToOutgoingContext(ctx, credentials...)
	frames, err := tablepb.NewMultiplexServiceClient(l).Multiplex(ctx)
	var first *tablepb.MultiplexResponse
	if err == nil {
		first, err = frames.Recv()
	}
	stream, usable := newCallStream(), err == nil && first.LastTaken == nil
	if stream.transactions = first.GetTransactions(); isBearer(credentials) {
		stream.bearer = func(string, string) []string { return credentials }
	}
	l.mu.Lock()
	if l.opening = false; usable {
		l.stream.Store(stream)
	}
	l.mu.Unlock()
	if usable {
		stream.run(frames, cancel)
	}
}
