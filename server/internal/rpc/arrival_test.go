package rpc

import (
	"context"
	"log/slog"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"trestle/proto/tablepb"
	"trestle/router/admission"
	"trestle/server/internal/auth"
	"trestle/server/internal/conns"
	"trestle/server/internal/monitor"
	"trestle/test/must"
)

const listMethod = tablepb.TableService_ListTables_FullMethodName

// dialInMemory connects to a server that has no accounts, on which a simulated clock can run.
func dialInMemory(t *testing.T, o Options) *grpc.ClientConn {
	return dialThrough(t, o, func(listener net.Listener) net.Listener { return listener })
}

func dialThrough(t *testing.T, o Options, wrap func(net.Listener) net.Listener) *grpc.ClientConn {
	o.Recorder = monitor.NewRecorder(nil, slog.Default(), 0)
	server, listener := NewServer(nil, auth.New(nil), o), bufconn.Listen(1<<20)
	RegisterDiscovery(server, func() error { return nil })
	go func() { _ = server.Serve(wrap(listener)) }()
	t.Cleanup(server.Stop)
	conn, err := grpc.NewClient("passthrough:///memory", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) { return listener.Dial() }))
	must.OK(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

type ending struct {
	code  codes.Code
	after time.Duration
}

// stall makes calls that send some requests and never end, and returns how the server ended them.
func stall(t *testing.T, conn *grpc.ClientConn, calls int, requests ...any) map[ending]int {
	start, endings, counts := time.Now(), make(chan ending), map[ending]int{}
	for range calls {
		go func() {
			stream, err := conn.NewStream(t.Context(), &grpc.StreamDesc{ClientStreams: true}, listMethod)
			if err == nil {
				for _, request := range requests {
					_ = stream.SendMsg(request)
				}
				err = stream.RecvMsg(&emptypb.Empty{})
			}
			endings <- ending{status.Code(err), time.Since(start)}
		}()
	}
	for range calls {
		counts[<-endings]++
	}
	return counts
}

func TestStalledRequestsAreCutOffAndSoonerIfTheyAreInTheWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn := dialInMemory(t, Options{Budget: 16 << 20})
		if got := stall(t, conn, 16); got[ending{codes.InvalidArgument, arrivalTimeout}] != 16 {
			t.Errorf("a few calls ended as %v", got)
		}
		go func() {
			time.Sleep(time.Second)
			_ = conn.Invoke(t.Context(), listMethod, &emptypb.Empty{}, &emptypb.Empty{})
		}()
		if got := stall(t, conn, 100); got[ending{codes.Unavailable, 0}] < 60 || got[ending{codes.Unavailable, stallTimeout}] < 30 || len(got) > 2 {
			t.Errorf("too many calls ended as %v", got)
		}
		if err := conn.Invoke(t.Context(), listMethod, &emptypb.Empty{}, &emptypb.Empty{}); status.Code(err) != codes.Unauthenticated {
			t.Errorf("a prompt request did not reach authentication: %v", err)
		}
		if got := stall(t, conn, 1, &emptypb.Empty{}, &emptypb.Empty{}); got[ending{codes.InvalidArgument, 0}] != 1 {
			t.Errorf("a call with two requests ended as %v", got)
		}
	})
}

func TestALargeRequestWaitsUnreadAndASmallOnePassesIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		uploads := admission.NewPool(admission.Budget(0).Uploads())
		conn, large := dialInMemory(t, Options{Uploads: uploads}), wrapperspb.Bytes(make([]byte, 3<<20))
		// Each of these has sent its request, but not said that it is the last.
		stalled := make(chan map[ending]int)
		go func() { stalled <- stall(t, conn, 8, large) }()
		synctest.Wait()
		if taken := uploads.Used() * float64(uploads.Capacity()) / (3 << 20); int(taken) != 4 {
			t.Errorf("room was made for %.2f requests, want 4", taken)
		}
		start := time.Now()
		for _, size := range []int{0, 60 << 10, 100 << 10} {
			err := conn.Invoke(t.Context(), listMethod, wrapperspb.Bytes(make([]byte, size)), &emptypb.Empty{})
			if status.Code(err) != codes.Unauthenticated || time.Since(start) > 0 {
				t.Errorf("a request of %d bytes got %v after %v", size, err, time.Since(start))
			}
		}
		if got := <-stalled; got[ending{codes.Unavailable, 2 * stallTimeout}] != 4 || got[ending{codes.InvalidArgument, 2*stallTimeout + arrivalTimeout}] != 4 {
			t.Errorf("the large requests ended as %v", got)
		}
		if synctest.Wait(); uploads.Used() != 0 {
			t.Errorf("%v of the room was not given back", uploads.Used())
		}
	})
}

// trustingListener accepts connections as if an account had made a call on each.
type trustingListener struct{ net.Listener }

func (l trustingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	conns.Of(conn).Begin()
	conns.Of(conn).End()
	return conn, err
}

func TestAFullPortSparesAnAccountsConnectionWhileARequestArrives(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter := conns.NewLimiter(conns.GRPCWeight)
		conn := dialThrough(t, Options{}, func(inner net.Listener) net.Listener {
			return trustingListener{limiter.Listen(inner, conns.GRPCWeight)}
		})
		stalled := make(chan map[ending]int, 1)
		go func() { stalled <- stall(t, conn, 1) }()
		time.Sleep(time.Second)
		_, newcomer := net.Pipe()
		must.Get(limiter.Admit(t.Context(), newcomer, 1))
		if got := <-stalled; got[ending{codes.InvalidArgument, arrivalTimeout}] != 1 {
			t.Errorf("the call ended as %v", got)
		}
	})
}

func TestACompressedRequestIsRefusedThoughGzipIsLinked(t *testing.T) {
	conn := dialInMemory(t, Options{})
	for _, method := range []string{listMethod, tablepb.MultiplexService_Multiplex_FullMethodName, grpc_health_v1.Health_Check_FullMethodName} {
		err := conn.Invoke(t.Context(), method, &grpc_health_v1.HealthCheckRequest{Service: "any"}, new(grpc_health_v1.HealthCheckResponse), grpc.UseCompressor(gzip.Name))
		if status.Code(err) != codes.Unimplemented {
			t.Errorf("%s: got %v", method, err)
		}
	}
}
