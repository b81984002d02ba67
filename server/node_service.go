package server

import (
	"context"
	"errors"
	"net"
	"strconv"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"trestle/proto/clusterpb"
	"trestle/proto/errcode"
	"trestle/proto/keys"
	"trestle/server/internal/admin"
)

// nodeService serves operators, the balancer, the console, a node that relays a backup, and the node that bootstraps a cluster.
type nodeService struct {
	clusterpb.UnimplementedNodeServiceServer
	node *Node
}

func (s nodeService) Describe(context.Context, *clusterpb.DescribeRequest) (*clusterpb.DescribeResponse, error) {
	n := s.node
	resp := &clusterpb.DescribeResponse{
		Node: n.dir.Node(), Cluster: n.dir.Cluster(), Tls: n.cfg.TLS != nil, Ready: n.router.Ready(),
		RouterOnly: n.cfg.RouterOnly, Version: clusterpb.LatestVersion, CatalogRevision: n.router.Catalog().Revision(),
	}
	for _, member := range n.gossip.Members() {
		resp.Peers = append(resp.Peers, member.Node)
	}
	return resp, nil
}

func (s nodeService) Init(_ context.Context, req *clusterpb.InitRequest) (*clusterpb.InitResponse, error) {
	err := s.node.init(req.Genesis)
	if errors.Is(err, ErrAlreadyInitialized) {
		return nil, status.Error(codes.AlreadyExists, err.Error())
	}
	return &clusterpb.InitResponse{}, err
}

func (s nodeService) Bootstrap(ctx context.Context, req *clusterpb.BootstrapRequest) (*clusterpb.BootstrapResponse, error) {
	s.node.joining.Lock()
	defer s.node.joining.Unlock()
	return &clusterpb.BootstrapResponse{}, s.node.bootstrap(ctx, req)
}

func (s nodeService) Report(ctx context.Context, _ *clusterpb.ReportRequest) (*clusterpb.ReportResponse, error) {
	n := s.node
	report, err := n.replicas.Report(ctx)
	if err != nil {
		return nil, err
	}
	report.Zone, report.RouterOnly, report.Stopping = n.cfg.Zone, n.cfg.RouterOnly, n.stopping.Load()
	report.Name, report.Address, report.Version = n.cfg.Name, n.address(), clusterpb.LatestVersion
	report.SetAsideBytes, report.Encryption = uint64(n.setAside.Load()), n.reportEncryption()
	return &clusterpb.ReportResponse{Report: report}, nil
}

func (s nodeService) Activity(_ context.Context, req *clusterpb.ActivityRequest) (*clusterpb.ActivityResponse, error) {
	if req.After != nil {
		return s.node.activity.Share(req.After), nil
	}
	traffic, err := s.node.recorder.Traffic()
	return &clusterpb.ActivityResponse{Traffic: traffic, Events: s.node.activity.OwnEvents()}, err
}

func (s nodeService) Workload(context.Context, *clusterpb.WorkloadRequest) (*clusterpb.WorkloadResponse, error) {
	return s.node.workload.Report(), nil
}

func (s nodeService) TableSizes(ctx context.Context, _ *clusterpb.TableSizesRequest) (*clusterpb.TableSizesResponse, error) {
	return s.node.replicas.TableSizes(ctx)
}

func (s nodeService) ReadRange(req *clusterpb.ReadRangeRequest, stream clusterpb.NodeService_ReadRangeServer) error {
	if req.RangeId == keys.CatalogID || keys.SpanOf(req.Keys).Empty() {
		return status.Error(codes.InvalidArgument, "the keys to read are not those of entities")
	}
	room, err := s.node.router.AdmitTransfer(stream.Context(), admin.ChunkBytes)
	if err != nil {
		return status.Error(codes.Unavailable, errcode.From(err).Message)
	}
	defer room.Release()
	return s.node.replicas.ReadRange(stream.Context(), req, stream.Send)
}

// address is HOST:PORT as other nodes know this one.
func (n *Node) address() string {
	clusterAddress, _ := n.gossip.Resolve(n.dir.Node())
	host, _, err := net.SplitHostPort(clusterAddress)
	if err != nil {
		return ""
	}
	return net.JoinHostPort(host, strconv.Itoa(n.listeners.rest.Addr().(*net.TCPAddr).Port))
}
