package peers

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"trestle/proto/clusterpb"
	"trestle/router/audit"
	"trestle/server/secret"
	"trestle/test/must"
)

// echo fails each call with its name on the wire, the handler that it reached, and what that was given.
type echo struct {
	clusterpb.UnimplementedBackupServiceServer
	clusterpb.UnimplementedNodeServiceServer
}

func reached(ctx context.Context, handler string, given ...any) error {
	method, _ := grpc.Method(ctx)
	return fmt.Errorf("%s: %s%v", method, handler, given)
}

func (echo) ReadSpan(req *clusterpb.ReadSpanRequest, stream clusterpb.BackupService_ReadSpanServer) error {
	return reached(stream.Context(), "ReadSpan", req.Keys.GetStart(), len(req.Tables))
}

func (echo) ReadRange(req *clusterpb.ReadRangeRequest, stream clusterpb.NodeService_ReadRangeServer) error {
	return reached(stream.Context(), "ReadRange", req.RangeId)
}

func (echo) RestoreRows(ctx context.Context, req *clusterpb.RestoreRowsRequest) (*clusterpb.RestoreRowsResponse, error) {
	return nil, reached(ctx, "RestoreRows", req.TableId)
}

func TestBackupCallsHaveTheNamesOfTheClustersVersion(t *testing.T) {
	secrets, err := secret.Parse(secret.Generate())
	must.OK(t, err)
	server, err := NewServer(ServerConfig{Secrets: secrets, Node: "n1", Cluster: func() string { return "ours" }, Trail: audit.NewTrail(nil, slog.New(slog.DiscardHandler), nil)})
	must.OK(t, err)
	RegisterBackups(server, echo{}, echo{})
	clusterpb.RegisterNodeServiceServer(server, echo{})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must.OK(t, err)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	conn, err := Dial(secrets, listener.Addr().String())
	must.OK(t, err)
	defer conn.Close()

	const backups, nodes, refused = "/trestle.cluster.v1.BackupService/", "/trestle.cluster.v1.NodeService/", "node n1 is not in the caller's cluster"
	for _, c := range []struct {
		cluster string
		version uint32
		want    [3]string
	}{
		{"ours", 3, [3]string{backups + "Export: ReadSpan[[2] 1]", backups + "Export: ReadRange[7]", backups + "Load: RestoreRows[9]"}},
		{"ours", 4, [3]string{backups + "ReadSpan: ReadSpan[[2] 1]", nodes + "ReadRange: ReadRange[7]", backups + "RestoreRows: RestoreRows[9]"}},
		{"theirs", 3, [3]string{refused, refused, refused}},
		{"theirs", 4, [3]string{refused, refused, refused}},
	} {
		ctx, conn := InCluster(t.Context(), c.cluster), AtVersion(conn, c.version)
		failure := func(stream clusterpb.NodeService_ReadRangeClient, err error) string {
			if err == nil {
				_, err = stream.Recv()
			}
			return status.Convert(err).Message()
		}
		span := &clusterpb.ReadSpanRequest{Keys: &clusterpb.Span{Start: []byte{2}}, Tables: []*clusterpb.TableLayout{{Id: 1}}}
		_, err := clusterpb.NewBackupServiceClient(conn).RestoreRows(ctx, &clusterpb.RestoreRowsRequest{TableId: 9})
		got := [3]string{
			failure(clusterpb.NewBackupServiceClient(conn).ReadSpan(ctx, span)),
			failure(clusterpb.NewNodeServiceClient(conn).ReadRange(ctx, &clusterpb.ReadRangeRequest{RangeId: 7})),
			status.Convert(err).Message(),
		}
		if got != c.want {
			t.Errorf("from cluster %s at version %d: got %q, want %q", c.cluster, c.version, got, c.want)
		}
	}
}
