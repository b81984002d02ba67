package server

import (
	"context"
	"errors"
	"fmt"

	"trestle/partition/exchange"
	"trestle/proto/clusterpb"
	"trestle/router"
	"trestle/server/peers"
)

// clusterView is the cluster as this node's router sees it.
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
	if node == v.Self() {
		return v.node.replicas.Call(ctx, req)
	}
	resp, err := v.node.pool.Call(ctx, node, req)
	if errors.Is(err, exchange.ErrNotSent) {
		return nil, fmt.Errorf("%w: %w", router.ErrNotSent, err)
	}
	return resp, err
}

func (v clusterView) Describe(ctx context.Context, node string) (*clusterpb.DescribeResponse, error) {
	if node == v.Self() {
		return nodeService{node: v.node}.Describe(ctx, nil)
	}
	conn, err := v.node.pool.Conn(node, peers.RequestLane)
	if err != nil {
		return nil, err
	}
	return clusterpb.NewNodeServiceClient(conn).Describe(ctx, &clusterpb.DescribeRequest{})
}

func (v clusterView) Report(ctx context.Context, node string) (*clusterpb.NodeReport, error) {
	if node == v.Self() {
		resp, err := nodeService{node: v.node}.Report(ctx, nil)
		return resp.GetReport(), err
	}
	conn, err := v.node.pool.Conn(node, peers.RequestLane)
	if err != nil {
		return nil, err
	}
	resp, err := clusterpb.NewNodeServiceClient(conn).Report(ctx, &clusterpb.ReportRequest{})
	return resp.GetReport(), err
}
