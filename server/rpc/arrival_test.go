package rpc

import (
	"context"
	"log/slog"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/types/known/emptypb"

	"trestle/proto/tablepb"
	"trestle/server/auth"
	"trestle/server/monitor"
)

func TestStalledRequestsMakeWayAndAreCutOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const method = tablepb.TableService_ListTables_FullMethodName
		registry := prometheus.NewRegistry()
		server, listener := NewServer(nil, auth.New(nil), nil, monitor.NewRecorder(nil, slog.Default(), 0), registry), bufconn.Listen(1<<20)
		go func() { _ = server.Serve(listener) }()
		defer server.Stop()
		conn, err := grpc.NewClient("passthrough:///memory", grpc.WithTransportCredentials(insecure.NewCredentials()),
			grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) { return listener.Dial() }))
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = conn.Close() }()
		ctx, cancel := context.WithTimeout(t.Context(), 2*arrivalTimeout)
		defer cancel()

		type ending struct {
			code  codes.Code
			after time.Duration
		}
		start, endings := time.Now(), make(chan ending, 32)
		for range cap(endings) {
			go func() {
				stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true}, method)
				if err == nil {
					err = stream.RecvMsg(&emptypb.Empty{})
				}
				endings <- ending{status.Code(err), time.Since(start)}
			}()
		}
		time.Sleep(time.Second)
		if err := conn.Invoke(ctx, method, &emptypb.Empty{}, &emptypb.Empty{}); status.Code(err) != codes.Unauthenticated {
			t.Errorf("a prompt request did not reach authentication: %v", err)
		}
		got := map[ending]int{}
		for range cap(endings) {
			got[<-endings]++
		}
		want := map[ending]int{{codes.Unavailable, 2 * promptArrival}: 16, {codes.InvalidArgument, arrivalTimeout}: 16}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
		families, err := registry.Gather()
		if slow := families[0].Metric[1]; err != nil || slow.Label[0].GetValue() != "grpc_slow_arrivals" || slow.Counter.GetValue() != 16 {
			t.Errorf("the refusals were counted as %v, %v", families, err)
		}
	})
}
