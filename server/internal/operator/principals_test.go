package operator

import (
	"context"
	"net"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"trestle/proto/clusterpb"
	"trestle/test/must"
)

var appKey = &clusterpb.Principal{Kind: clusterpb.Principal_KIND_KEY, Name: "app"}

// lossyNode has one key, and loses its answer to a revocation, which it may have carried out.
type lossyNode struct {
	clusterpb.UnimplementedAdminServiceServer
	clusterpb.UnimplementedNodeServiceServer
	revokes bool
	revoked atomic.Bool
}

func (*lossyNode) Describe(context.Context, *clusterpb.DescribeRequest) (*clusterpb.DescribeResponse, error) {
	return &clusterpb.DescribeResponse{Cluster: "east"}, nil
}

func (n *lossyNode) ListPrincipals(context.Context, *clusterpb.ListPrincipalsRequest) (*clusterpb.ListPrincipalsResponse, error) {
	if n.revoked.Load() {
		return new(clusterpb.ListPrincipalsResponse), nil
	}
	return &clusterpb.ListPrincipalsResponse{Principals: []*clusterpb.Principal{appKey}}, nil
}

func (n *lossyNode) ChangePrincipal(context.Context, *clusterpb.ChangePrincipalRequest) (*clusterpb.ChangePrincipalResponse, error) {
	if n.revoked.Swap(n.revokes) {
		return nil, status.Error(codes.NotFound, "there is nothing to revoke")
	}
	return nil, status.Error(codes.Unavailable, "the answer was lost")
}

func TestARevocationWhoseAnswerIsLostIsJudgedByItsEffect(t *testing.T) {
	for _, revokes := range []bool{true, false} {
		node, server, listener := &lossyNode{revokes: revokes}, grpc.NewServer(), must.Get(net.Listen("tcp", "127.0.0.1:0"))
		clusterpb.RegisterAdminServiceServer(server, node)
		clusterpb.RegisterNodeServiceServer(server, node)
		go func() { _ = server.Serve(listener) }()
		t.Cleanup(server.Stop)
		conn := must.Get(grpc.NewClient("passthrough:///"+listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials())))
		c := &Client{nodes: []string{"first", "second"}, conns: []*grpc.ClientConn{conn, conn}}
		t.Cleanup(c.Close)
		revoked, err := c.Revoke(t.Context(), "shop", appKey)
		if (err == nil) != revokes || (len(revoked) == 1) != revokes {
			t.Errorf("where the node has revoked it: %v, got %v and %v", revokes, revoked, err)
		}
	}
}
