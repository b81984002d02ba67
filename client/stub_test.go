package client

import (
	"cmp"
	"context"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"trestle/proto/tablepb"
	"trestle/test/must"
)

// stub is a gRPC server that counts calls and fails them on demand.
type stub struct {
	tablepb.UnimplementedTableServiceServer
	tablepb.UnimplementedMultiplexServiceServer
	address string
	calls   atomic.Int32
	// answer runs for each call, and returns its error.
	answer func(ctx context.Context) error
	// multiplexed counts the calls that came in a stream.
	multiplexed atomic.Int32
	// intercept, if set, answers each frame of a stream in place of its calls.
	intercept func(*tablepb.MultiplexRequest) *tablepb.MultiplexResponse
	// pages are what Query returns for each token.
	pages map[string]*tablepb.QueryResponse
	// node is its id, and write, if set, makes the answers to writes that are on their own.
	node  string
	write func(*tablepb.WriteRequest) *tablepb.WriteResponse
	// identified counts the calls of IdentifyNode, which fail while silent is set.
	identified atomic.Int32
	silent     atomic.Bool
	// transact makes the answers to transactions that are on their own. Without it, it lacks that method.
	transact func(*tablepb.TransactRequest) *tablepb.TransactResponse
	// route is Locate's answer. Without one, it lacks that method.
	route *tablepb.Route
}

func (s *stub) Locate(ctx context.Context, request *tablepb.LocateRequest) (*tablepb.LocateResponse, error) {
	if s.route == nil {
		return s.UnimplementedTableServiceServer.Locate(ctx, request)
	}
	return &tablepb.LocateResponse{Route: s.route}, nil
}

func (s *stub) start(t *testing.T, options ...grpc.ServerOption) *stub {
	t.Helper()
	listener := listen(t)
	s.address = listener.Addr().String()
	server := grpc.NewServer(options...)
	tablepb.RegisterTableServiceServer(server, s)
	tablepb.RegisterMultiplexServiceServer(server, s)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return s
}

func healthy(t *testing.T) *stub { return new(stub).start(t) }

func answering(t *testing.T, answer func(context.Context) error) *stub {
	return (&stub{answer: answer}).start(t)
}

func refusing(t *testing.T, grpcCode codes.Code, code string) *stub {
	return answering(t, func(context.Context) error { return refusal(grpcCode, code) })
}

func refusal(grpcCode codes.Code, code string) error {
	s, err := status.New(grpcCode, "refused").WithDetails(&tablepb.Error{Code: code})
	if err != nil {
		panic(err)
	}
	return s.Err()
}

func (s *stub) handle(ctx context.Context) error {
	s.calls.Add(1)
	if s.answer == nil {
		return nil
	}
	return s.answer(ctx)
}

func (s *stub) IdentifyNode(context.Context, *tablepb.IdentifyNodeRequest) (*tablepb.IdentifyNodeResponse, error) {
	if s.identified.Add(1); s.silent.Load() {
		return nil, status.Error(codes.Unavailable, "silent")
	}
	return &tablepb.IdentifyNodeResponse{Node: s.node}, nil
}

func (s *stub) Write(ctx context.Context, request *tablepb.WriteRequest) (*tablepb.WriteResponse, error) {
	if s.write != nil {
		return s.write(request), s.handle(ctx)
	}
	return &tablepb.WriteResponse{}, s.handle(ctx)
}

func (s *stub) Transact(ctx context.Context, request *tablepb.TransactRequest) (*tablepb.TransactResponse, error) {
	if s.transact == nil {
		return s.UnimplementedTableServiceServer.Transact(ctx, request)
	}
	return s.transact(request), s.handle(ctx)
}

func (s *stub) CreateTable(ctx context.Context, _ *tablepb.CreateTableRequest) (*tablepb.CreateTableResponse, error) {
	return &tablepb.CreateTableResponse{}, s.handle(ctx)
}

func (s *stub) DeleteTable(ctx context.Context, _ *tablepb.DeleteTableRequest) (*tablepb.DeleteTableResponse, error) {
	return &tablepb.DeleteTableResponse{}, s.handle(ctx)
}

func (s *stub) GetEntity(ctx context.Context, _ *tablepb.GetEntityRequest) (*tablepb.GetEntityResponse, error) {
	return &tablepb.GetEntityResponse{Entity: &tablepb.Entity{}}, s.handle(ctx)
}

func (s *stub) Query(ctx context.Context, request *tablepb.QueryRequest) (*tablepb.QueryResponse, error) {
	if err := s.handle(ctx); err != nil {
		return nil, err
	}
	if page, ok := s.pages[request.PageToken]; ok {
		return page, nil
	}
	return nil, refusal(codes.InvalidArgument, "InvalidInput")
}

func (s *stub) Multiplex(stream tablepb.MultiplexService_MultiplexServer) error {
	var sending sync.Mutex
	send := func(frame *tablepb.MultiplexResponse) {
		sending.Lock()
		defer sending.Unlock()
		_ = stream.Send(frame)
	}
	send(&tablepb.MultiplexResponse{Transactions: s.transact != nil})
	cancels := map[uint64]context.CancelFunc{}
	for {
		frame, err := stream.Recv()
		if err != nil {
			return err
		}
		s.multiplexed.Add(int32(len(frame.Calls)))
		if s.intercept != nil {
			send(s.intercept(frame))
			continue
		}
		for _, call := range frame.Calls {
			var ctx context.Context
			ctx, cancels[call.Id] = context.WithTimeout(stream.Context(), cmp.Or(time.Duration(call.TimeoutNanos), time.Hour))
			go func() {
				// These bytes are an empty entity to a read, and an empty timestamp to a write.
				reply := &tablepb.Reply{Id: call.Id, Response: []byte{tablepb.TagEntity, 0}}
				if err := s.handle(ctx); err != nil {
					if _, isStatus := status.FromError(err); !isStatus {
						err = status.FromContextError(err).Err() // As gRPC does with a handler's error.
					}
					reply.Failure = tablepb.FailureOf(err)
				}
				send(&tablepb.MultiplexResponse{Replies: []*tablepb.Reply{reply}})
			}()
		}
		for _, id := range frame.Cancelled {
			cancels[id]()
		}
	}
}

func (s *stub) expectCalls(t *testing.T, want int32) {
	t.Helper()
	if got := s.calls.Load(); got != want {
		t.Errorf("%s got %d calls, want %d", s.address, got, want)
	}
}

func listen(t *testing.T) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must.OK(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// closedPort returns an address that refuses connections. It is the near end of a live connection,
// so no other test's listener is given it.
func closedPort(t *testing.T) string {
	t.Helper()
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}}
	conn, err := dialer.Dial("tcp", listen(t).Addr().String())
	must.OK(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn.LocalAddr().String()
}

// cuttingReplies returns a server behind a TCP proxy, which breaks the connection whenever a call has got through.
func cuttingReplies(t *testing.T) *stub {
	var conns sync.Map
	s := answering(t, func(context.Context) error {
		for conn := range conns.Range {
			_ = conn.(net.Conn).Close()
		}
		return nil
	})
	backend, proxy := s.address, listen(t)
	s.address = proxy.Addr().String()
	go func() {
		for {
			front, err := proxy.Accept()
			if err != nil {
				return
			}
			conns.Store(front, nil)
			go relay(front, backend)
		}
	}()
	return s
}

func relay(front net.Conn, backend string) {
	defer front.Close()
	back, err := net.Dial("tcp", backend)
	if err != nil {
		return
	}
	defer back.Close()
	go func() { _, _ = io.Copy(front, back) }()
	_, _ = io.Copy(back, front)
}

// connect returns a client that tries each address once, unless an option says otherwise.
func connect(t *testing.T, addresses []string, options ...Option) *Client {
	t.Helper()
	return open(t, "UseDevelopmentStorage=true;GrpcEndpoint=http://"+strings.Join(addresses, ",http://"), options...)
}

type connectFunc func(*testing.T, []string, ...Option) *Client

// bothWays runs a test with each call on its own, and again with small ones in streams.
func bothWays(t *testing.T, test func(*testing.T, connectFunc)) {
	t.Run("alone", func(t *testing.T) { test(t, connect) })
	t.Run("multiplexed", func(t *testing.T) { test(t, connectWithStreams) })
}

func connectWithStreams(t *testing.T, addresses []string, options ...Option) *Client {
	t.Helper()
	c := connect(t, addresses, options...)
	for _, conn := range c.nodes.known.Load().links {
		conn.openStream()
		must.Await(t, "a stream to open", func() bool { return conn.stream.Load().isOpen() })
	}
	return c
}

func open(t *testing.T, connectionString string, options ...Option) *Client {
	t.Helper()
	c, err := New(connectionString, append([]Option{WithRetryTime(0)}, options...)...)
	must.OK(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}
