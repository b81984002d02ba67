package rpc_test

import (
	"context"
	"log/slog"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"trestle/proto/clusterpb"
	"trestle/proto/tablepb"
	"trestle/server/internal/auth"
	"trestle/server/internal/monitor"
	"trestle/server/internal/rpc"
	"trestle/test/must"
)

const (
	multiplexMethod = tablepb.MultiplexService_Multiplex_FullMethodName
	getMethod       = tablepb.TableService_GetEntity_FullMethodName
)

func openStream(ctx context.Context, conn *grpc.ClientConn, md metadata.MD) (tablepb.MultiplexService_MultiplexClient, error) {
	stream, err := tablepb.NewMultiplexServiceClient(conn).Multiplex(metadata.NewOutgoingContext(ctx, md))
	if err == nil {
		_, err = stream.Recv()
	}
	return stream, err
}

func signedStream(t *testing.T, conn *grpc.ClientConn) tablepb.MultiplexService_MultiplexClient {
	t.Helper()
	stream, err := openStream(t.Context(), conn, signed(multiplexMethod, "", time.Now()))
	must.OK(t, err)
	return stream
}

func pairs(md metadata.MD) (list []string) {
	for name, values := range md {
		list = append(list, name, values[0])
	}
	return list
}

func TestEachCallInAStreamStandsByItself(t *testing.T) {
	_, conn := start(t)
	stream, now := signedStream(t, conn), time.Now()
	insert, err := (&tablepb.WriteRequest{Table: table, Operations: []*tablepb.Operation{{Kind: tablepb.Operation_KIND_INSERT, Entity: &tablepb.Entity{}}}}).MarshalVT()
	must.OK(t, err)
	get, err := (&tablepb.GetEntityRequest{Table: table}).MarshalVT()
	must.OK(t, err)
	for i, test := range []struct {
		method  string
		request []byte
		md      metadata.MD
		want    string
	}{
		{writeMethod, insert, nil, unauthenticated},
		{writeMethod, insert, signed(multiplexMethod, "", now), unauthenticated},
		{writeMethod, insert, signed(getMethod, table, now), unauthenticated},
		{writeMethod, insert, signed(writeMethod, "others", now), unauthenticated},
		{writeMethod, []byte{0xff}, signed(writeMethod, table, now), "InvalidArgument InvalidInput"},
		{getMethod, get, signed(getMethod, table, now), "NotFound ResourceNotFound"},
		{writeMethod, insert, signed(writeMethod, table, now), "OK"},
		{writeMethod, insert, signed(writeMethod, table, now), "AlreadyExists EntityAlreadyExists at 0"},
		{getMethod, get, signed(getMethod, table, now), "OK"},
		{getMethod, get, nil, unauthenticated},
	} {
		id := uint64(i + 1)
		must.OK(t, stream.Send(&tablepb.MultiplexRequest{Calls: []*tablepb.Call{{Id: id, Method: test.method, Metadata: pairs(test.md), Request: test.request}}}))
		var frame *tablepb.MultiplexResponse
		for len(frame.GetReplies()) == 0 {
			frame, err = stream.Recv()
			must.OK(t, err)
		}
		got := "OK"
		if failure := frame.Replies[0].Failure; failure != nil {
			got = describeStatus(failure.Err())
		}
		if got != test.want || frame.Replies[0].Id != id {
			t.Errorf("call %d: got %s for call %d, want %s", id, got, frame.Replies[0].Id, test.want)
		}
	}
}

func TestStreamsAreForAccountsAndLimited(t *testing.T) {
	_, conn := start(t)
	for _, md := range []metadata.MD{nil, signed(getMethod, "", time.Now())} {
		if got := describeStatus(must.ErrorOf(openStream(t.Context(), conn, md))); got != unauthenticated {
			t.Errorf("a stranger's stream got %s", got)
		}
	}
	for range 64 {
		signedStream(t, conn)
	}
	if got := describeStatus(must.ErrorOf(openStream(t.Context(), conn, signed(multiplexMethod, "", time.Now())))); got != "Unavailable ServerBusy" {
		t.Errorf("one stream too many got %s", got)
	}
}

func TestAFrameThatBreaksARuleEndsTheStream(t *testing.T) {
	_, conn := start(t)
	for want, calls := range map[string][]*tablepb.Call{
		"may take 65536 bytes":  slices.Repeat([]*tablepb.Call{{Request: make([]byte, 4<<10)}}, 16),
		"may take 8192 bytes":   {{Id: 1, Method: getMethod, Request: make([]byte, tablepb.MaxCallBytes)}},
		"128 calls":             slices.Repeat([]*tablepb.Call{{}}, tablepb.MaxUnansweredCalls+1),
		"cannot be multiplexed": {{Id: 1, Method: queryMethod}},
		"each with a value":     {{Id: 1, Method: getMethod, Metadata: []string{"name"}}},
		"cannot be negative":    {{Id: 1, Method: getMethod, TimeoutNanos: -1}},
		"came after":            {{Id: 2, Method: getMethod}, {Id: 2, Method: getMethod}},
	} {
		stream := signedStream(t, conn)
		err := stream.Send(&tablepb.MultiplexRequest{Calls: calls})
		for err == nil {
			_, err = stream.Recv()
		}
		if s := status.Convert(err); s.Code() != codes.InvalidArgument || len(s.Details()) > 0 || !strings.Contains(s.Message(), want) {
			t.Errorf("got %v, want a plain refusal with %q", err, want)
		}
	}
}

// devDirectory has the development account.
type devDirectory struct{ auth.Directory }

func (devDirectory) Account(context.Context, string) (*clusterpb.Account, error) {
	return &clusterpb.Account{Keys: [][]byte{devKey}}, nil
}

func TestCallsAreCountedAndAnIdleStreamDoesNotHoldUpAStop(t *testing.T) {
	registry := prometheus.NewRegistry()
	server := rpc.NewServer(nil, auth.New(devDirectory{}), rpc.Options{Recorder: monitor.NewRecorder(registry, slog.Default(), 0), Metrics: registry})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must.OK(t, err)
	go func() { _ = server.Serve(listener) }()
	stream := signedStream(t, dial(t, listener.Addr().String()))
	must.OK(t, stream.Send(&tablepb.MultiplexRequest{Calls: []*tablepb.Call{{Id: 7, Method: getMethod}}}))
	must.OK(t, must.ErrorOf(stream.Recv()))

	cutOff := time.AfterFunc(30*time.Second, server.Stop)
	defer cutOff.Stop()
	server.GracefulStop()
	if frame, err := stream.Recv(); err != nil || frame.GetLastTaken() != 7 {
		t.Errorf("the stream closed with %v, %v", frame, err)
	}
	families, err := registry.Gather()
	must.OK(t, err)
	counted := 0.0
	for _, family := range families {
		if family.GetName() == "trestle_requests_total" {
			for _, metric := range family.Metric {
				counted += metric.Counter.GetValue()
			}
		}
	}
	if counted != 1 {
		t.Errorf("%v requests were counted, want 1", counted)
	}
}
