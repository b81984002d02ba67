// Package admin serves what operators ask of a cluster.
package admin

import (
	"context"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"trestle/partition/errcode"
	"trestle/partition/rounds"
	"trestle/proto/clusterpb"
	"trestle/router"
	"trestle/server/balance"
)

const (
	// Status waits this long for the catalog, and then makes do with its copy.
	syncPatience = time.Second
	// Any other call waits this long.
	catalogPatience = 15 * time.Second
	// A replica has this long to reach the checksum's index. Hashing may then take as long as it needs.
	catchUpPatience = 20 * time.Second
	absentPause     = 100 * time.Millisecond
)

// Service implements clusterpb.AdminServiceServer.
type Service struct {
	clusterpb.UnimplementedAdminServiceServer
	Cluster balance.Cluster
	Router  *router.Router
	// ClusterID returns the id of this node's cluster, or "".
	ClusterID func() string
	// Describe asks a node about itself.
	Describe func(ctx context.Context, node string) (*clusterpb.DescribeResponse, error)
}

func statusOf(err error) error {
	if err == nil {
		return nil
	}
	switch failure := errcode.From(err); failure.Code {
	case errcode.ResourceNotFound:
		return status.Error(codes.NotFound, failure.Message)
	case errcode.InvalidInput:
		return status.Error(codes.InvalidArgument, failure.Message)
	default:
		return status.Error(codes.Aborted, failure.Message)
	}
}

// Status describes every node and range.
func (s *Service) Status(ctx context.Context, _ *clusterpb.StatusRequest) (*clusterpb.StatusResponse, error) {
	syncing, cancel := context.WithTimeout(ctx, syncPatience)
	defer cancel()
	if err := s.Router.Sync(syncing); s.ClusterID() == "" {
		return nil, statusOf(err)
	}
	resp := balance.Look(ctx, s.Cluster, s.Router.Catalog()).Status(s.Router.Catalog())
	resp.Cluster = s.ClusterID()
	// Verify may be asked next about a range that the catalog has yet to hear of.
	for _, r := range resp.Ranges {
		s.Router.Learn(r.Range)
	}
	return resp, nil
}

// Drain starts or cancels the draining of a node.
func (s *Service) Drain(ctx context.Context, req *clusterpb.DrainRequest) (*clusterpb.DrainResponse, error) {
	drain := &clusterpb.DrainNode{Node: req.Node, Draining: !req.Cancel}
	return &clusterpb.DrainResponse{}, s.change(ctx, &clusterpb.Command{Kind: &clusterpb.Command_DrainNode{DrainNode: drain}})
}

// SetReplicas changes how many replicas each range should have.
func (s *Service) SetReplicas(ctx context.Context, req *clusterpb.SetReplicasRequest) (*clusterpb.SetReplicasResponse, error) {
	return &clusterpb.SetReplicasResponse{}, s.change(ctx, &clusterpb.Command{Kind: &clusterpb.Command_SetReplicas{SetReplicas: req.Replicas}})
}

// Upgrade raises the cluster's version. The catalog checks the storage nodes again, but knows of no router-only ones.
func (s *Service) Upgrade(ctx context.Context, req *clusterpb.UpgradeRequest) (*clusterpb.UpgradeResponse, error) {
	if req.Version <= s.Router.Catalog().Version() {
		return &clusterpb.UpgradeResponse{}, nil
	}
	cluster, err := s.Status(ctx, nil)
	if err != nil {
		return nil, err
	}
	for _, n := range cluster.Nodes {
		switch {
		case n.Node.Dead && n.Replicas == 0:
		case !n.Up:
			return nil, status.Errorf(codes.FailedPrecondition, "node %s is down, and may come back with an older release: start it, or replace it", n.Node.Label())
		case n.Node.Version < req.Version:
			return nil, status.Errorf(codes.FailedPrecondition,
				"node %s knows only cluster version %d, not %d: give it the new release first", n.Node.Label(), n.Node.Version, req.Version)
		}
	}
	return &clusterpb.UpgradeResponse{}, s.change(ctx, &clusterpb.Command{Kind: &clusterpb.Command_RaiseVersion{RaiseVersion: req.Version}})
}

// change first has the catalog record any node that has only just joined, since the command counts them.
func (s *Service) change(ctx context.Context, cmd *clusterpb.Command) error {
	if err := s.sync(ctx); err != nil {
		return err
	}
	catalog := s.Router.Catalog()
	for _, next := range append(balance.Look(ctx, s.Cluster, catalog).CatalogUpdates(catalog), cmd) {
		if _, err := s.Router.ChangeCatalog(ctx, next); err != nil {
			return statusOf(err)
		}
	}
	return nil
}

// Verify collects the checksums of a range's voters at one index.
func (s *Service) Verify(ctx context.Context, req *clusterpb.VerifyRequest) (*clusterpb.VerifyResponse, error) {
	cmd := &clusterpb.Command{Kind: &clusterpb.Command_Checksum{Checksum: &clusterpb.Checksum{}}}
	committed, err := s.Router.CallRange(ctx, req.RangeId, &clusterpb.CallRequest{Kind: &clusterpb.CallRequest_Command{Command: cmd}})
	if err != nil {
		return nil, statusOf(err)
	}
	resp := &clusterpb.VerifyResponse{Index: committed.GetOutcome().Number}
	var asking sync.WaitGroup
	for _, member := range committed.Range.Members {
		if member.Voter {
			replica := &clusterpb.VerifyResponse_Replica{Node: member.Node}
			resp.Replicas = append(resp.Replicas, replica)
			asking.Go(func() { replica.Checksum, replica.Problem = s.checksum(ctx, member.Node, req.RangeId, resp.Index) })
		}
	}
	asking.Wait()
	return resp, nil
}

func (s *Service) checksum(ctx context.Context, node string, rangeID, index uint64) (sum []byte, problem string) {
	ask := &clusterpb.ChecksumRequest{Index: index, CatchUpNanos: int64(catchUpPatience)}
	req := &clusterpb.CallRequest{RangeId: rangeID, Kind: &clusterpb.CallRequest_Checksum{Checksum: ask}}
	giveUp := time.Now().Add(catchUpPatience)
	resp, err := s.Cluster.Call(ctx, node, req)
	// A replica that isn't running may be the child of a split that its node has yet to apply.
	for resp.GetRefusal() != clusterpb.Refusal_REFUSAL_UNSPECIFIED && time.Now().Before(giveUp) && rounds.Pause(ctx, absentPause) {
		resp, err = s.Cluster.Call(ctx, node, req)
	}
	switch {
	case err != nil:
		return nil, "its node did not answer"
	case resp.Refusal != clusterpb.Refusal_REFUSAL_UNSPECIFIED:
		return nil, "it is not running, or is far behind"
	case len(resp.GetChecksum()) == 0:
		return nil, "it restarted or took a snapshot meanwhile"
	default:
		return resp.GetChecksum(), ""
	}
}
