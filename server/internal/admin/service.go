// Package admin serves what operators ask of a cluster.
package admin

import (
	"context"
	"time"

	"trestle/proto/clusterpb"
	"trestle/router"
	"trestle/server/internal/balance"
	"trestle/server/internal/peers"
)

const (
	// Status waits this long for the catalog, and then uses the router's copy.
	statusSyncTimeout = time.Second
	// Any other call waits this long.
	syncTimeout = 15 * time.Second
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
	// NameNodes, if set, adds what this node remembers of the nodes that a status has only the ids of.
	NameNodes func(*clusterpb.StatusResponse)
}

// sync gives up when a request would.
func (s *Service) sync(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	return peers.Status(s.Router.Sync(ctx))
}

// Status describes every node and range.
func (s *Service) Status(ctx context.Context, _ *clusterpb.StatusRequest) (*clusterpb.StatusResponse, error) {
	syncing, cancel := context.WithTimeout(ctx, statusSyncTimeout)
	defer cancel()
	if err := s.Router.Sync(syncing); s.ClusterID() == "" {
		return nil, peers.Status(err)
	}
	resp := balance.TakeSurvey(ctx, s.Cluster, s.Router.Catalog()).Status(s.Router.Catalog())
	if resp.Cluster = s.ClusterID(); s.NameNodes != nil {
		s.NameNodes(resp)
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

// change makes a command that depends on what the catalog says of the nodes.
func (s *Service) change(ctx context.Context, cmd *clusterpb.Command) error {
	survey, err := s.survey(ctx)
	if err != nil {
		return err
	}
	return s.changeAfter(ctx, survey, cmd)
}

func (s *Service) survey(ctx context.Context) (*balance.Survey, error) {
	if err := s.sync(ctx); err != nil {
		return nil, err
	}
	return balance.TakeSurvey(ctx, s.Cluster, s.Router.Catalog()), nil
}

// changeAfter first has the catalog record the survey, since a node may have only just joined or restarted.
func (s *Service) changeAfter(ctx context.Context, survey *balance.Survey, cmd *clusterpb.Command) error {
	for _, next := range append(survey.CatalogUpdates(s.Router.Catalog()), cmd) {
		if _, err := s.Router.ChangeCatalog(ctx, next); err != nil {
			return peers.Status(err)
		}
	}
	return nil
}
