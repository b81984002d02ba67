package server

import (
	"context"
	"errors"
	"fmt"
	"io"

	"google.golang.org/grpc"

	"trestle/proto/clusterpb"
	"trestle/proto/multiplex"
	"trestle/proto/tracing"
	"trestle/router"
	"trestle/server/internal/peers"
)

// clusterView is the cluster as this node's router, balancer, operators and console see it.
type clusterView struct{ node *Node }

func (v clusterView) Self() string { return v.node.dir.Node() }

func (v clusterView) Nodes() []string {
	cluster := v.node.dir.Cluster()
	if cluster == "" {
		return nil
	}
	nodes := []string{v.Self()}
	for _, member := range v.node.gossip.Members() {
		if member.Cluster == cluster && member.Node != v.Self() {
			nodes = append(nodes, member.Node)
		}
	}
	return nodes
}

func (v clusterView) Call(ctx context.Context, node string, req *clusterpb.CallRequest) (*clusterpb.CallResponse, error) {
	if !tracing.IsSampled(ctx) {
		return v.call(ctx, node, req)
	}
	return peers.TraceCall(ctx, node, node == v.Self(), req, func(ctx context.Context, req *clusterpb.CallRequest) (*clusterpb.CallResponse, error) {
		return v.call(ctx, node, req)
	})
}

func (v clusterView) call(ctx context.Context, node string, req *clusterpb.CallRequest) (*clusterpb.CallResponse, error) {
	if node == v.Self() {
		return v.node.serveCall(ctx, req)
	}
	resp, err := v.node.pool.Call(ctx, node, req)
	if errors.Is(err, multiplex.ErrNotSent) {
		return nil, fmt.Errorf("%w: %w", router.ErrNotSent, err)
	}
	return resp, err
}

// askNode calls one method of a node's service: here if the node is this one, and otherwise there.
func askNode[Request, Response any](ctx context.Context, v clusterView, node string,
	here func(nodeService, context.Context, *Request) (*Response, error),
	there func(clusterpb.NodeServiceClient, context.Context, *Request, ...grpc.CallOption) (*Response, error),
) (*Response, error) {
	if node == v.Self() {
		return here(nodeService{node: v.node}, ctx, new(Request))
	}
	conn, err := v.node.pool.Conn(node, peers.RequestLane)
	if err != nil {
		return nil, err
	}
	return there(clusterpb.NewNodeServiceClient(conn), ctx, new(Request))
}

func (v clusterView) Describe(ctx context.Context, node string) (*clusterpb.DescribeResponse, error) {
	return askNode(ctx, v, node, nodeService.Describe, clusterpb.NodeServiceClient.Describe)
}

func (v clusterView) Report(ctx context.Context, node string) (*clusterpb.NodeReport, error) {
	resp, err := askNode(ctx, v, node, nodeService.Report, clusterpb.NodeServiceClient.Report)
	return resp.GetReport(), err
}

// Activity asks another node.
func (v clusterView) Activity(ctx context.Context, node string, req *clusterpb.ActivityRequest) (*clusterpb.ActivityResponse, error) {
	conn, err := v.node.pool.Conn(node, peers.RequestLane)
	if err != nil {
		return nil, err
	}
	return clusterpb.NewNodeServiceClient(conn).Activity(ctx, req)
}

func (v clusterView) Workload(ctx context.Context, node string) (*clusterpb.WorkloadResponse, error) {
	return askNode(ctx, v, node, nodeService.Workload, clusterpb.NodeServiceClient.Workload)
}

func (v clusterView) TableSizes(ctx context.Context, node string) (*clusterpb.TableSizesResponse, error) {
	return askNode(ctx, v, node, nodeService.TableSizes, clusterpb.NodeServiceClient.TableSizes)
}

// backupLane keeps a backup's bulk out of the way of clients' requests.
const backupLane = "backups"

// ReadRange passes to send what the leader of a range streams of it.
func (v clusterView) ReadRange(ctx context.Context, node string, req *clusterpb.ReadRangeRequest, send func(*clusterpb.ReadRangeResponse) error) error {
	if node == v.Self() {
		return v.node.replicas.ReadRange(ctx, req, send)
	}
	conn, err := v.node.pool.Conn(node, backupLane)
	if err != nil {
		return err
	}
	stream, err := clusterpb.NewNodeServiceClient(peers.AtVersion(conn, v.node.clusterVersion())).ReadRange(ctx, req)
	for err == nil {
		var chunk *clusterpb.ReadRangeResponse
		if chunk, err = stream.Recv(); errors.Is(err, io.EOF) {
			return nil
		} else if err == nil {
			err = send(chunk)
		}
	}
	return err
}
