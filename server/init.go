package server

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"trestle/proto/clusterpb"
	"trestle/proto/wait"
	"trestle/server/internal/peers"
	"trestle/server/secret"
)

// ErrInitInDoubt means that the key given to Init may now be a cluster's, and must not be lost.
var ErrInitInDoubt = errors.New("it may or may not have made the cluster")

const initPoll = 25 * time.Millisecond

// candidate is a node that is named for a new cluster.
type candidate struct {
	address string
	client  clusterpb.NodeServiceClient
	*clusterpb.DescribeResponse
}

// Init makes a cluster of running nodes, each named HOST:PORT by its Config.Port. It acts only once
// it has reached them all, and they are all empty and see each other. It waits for that until ctx ends.
// With ErrInitInDoubt it still returns the nodes.
func Init(ctx context.Context, secrets secret.Ring, nodes []string, g Genesis) ([]NodeInfo, error) {
	if err := g.check(len(nodes)); err != nil {
		return nil, err
	}
	candidates := make([]*candidate, len(nodes))
	for i, node := range nodes {
		conn, err := Dial(secrets, node)
		if err != nil {
			return nil, err
		}
		defer conn.Close()
		candidates[i] = &candidate{address: node, client: clusterpb.NewNodeServiceClient(conn)}
	}
	ids, err := awaitEmpty(ctx, candidates)
	if err != nil {
		return nil, err
	}

	// Two runs at once choose the same coordinator, so only one of them succeeds.
	coordinator := slices.MinFunc(candidates, func(a, b *candidate) int { return strings.Compare(a.Node, b.Node) })
	infos, version := make([]NodeInfo, len(candidates)), coordinator.Version
	for i, c := range candidates {
		infos[i], version = NodeInfo{Address: c.address, TLS: c.Tls}, min(version, c.Version)
	}
	if err := coordinator.init(ctx, g.plan(ids, version)); err != nil {
		return infos, err
	}
	// The cluster now exists, and its caller must learn the key however long the nodes take to be ready.
	for _, c := range candidates {
		_ = c.await(ctx, func() bool { return c.Ready })
	}
	return infos, nil
}

// awaitEmpty returns the nodes' ids once they are fit to make a cluster.
func awaitEmpty(ctx context.Context, candidates []*candidate) ([]string, error) {
	var ids []string
	for _, c := range candidates {
		if err := c.await(ctx, func() bool { return true }); err != nil {
			return nil, err
		}
		if c.Cluster != "" {
			return nil, c.taken()
		}
		if c.RouterOnly {
			return nil, fmt.Errorf("node %s is router-only, and cannot hold replicas: name only the others", c.address)
		}
		if first := slices.Index(ids, c.Node); first >= 0 {
			return nil, fmt.Errorf("%s and %s are the same node", candidates[first].address, c.address)
		}
		ids = append(ids, c.Node)
	}
	for _, c := range candidates {
		for i, id := range ids {
			if c.await(ctx, func() bool { return slices.Contains(c.Peers, id) }) != nil {
				return nil, fmt.Errorf("node %s has not found %s: check that each was started with --join, and can reach the other",
					c.address, candidates[i].address)
			}
		}
		if c.Cluster != "" {
			return nil, c.taken()
		}
	}
	return ids, nil
}

func (c *candidate) taken() error {
	return fmt.Errorf("node %s is already in a cluster: %w", c.address, ErrAlreadyInitialized)
}

// await asks the node to describe itself until it has answered and done is true.
func (c *candidate) await(ctx context.Context, done func() bool) error {
	cause := "it did not answer"
	for {
		described, err := c.client.Describe(ctx, &clusterpb.DescribeRequest{})
		if err == nil {
			if c.DescribeResponse = described; done() {
				return nil
			}
		} else if status.Code(err) == codes.Unavailable {
			cause = peers.Explain(err)
		}
		if !wait.Pause(ctx, initPoll) {
			return fmt.Errorf("cannot reach node %s: %s", c.address, cause)
		}
	}
}

// init repeats its call if the answer is lost, which the node recognizes by the cluster's id.
func (c *candidate) init(ctx context.Context, genesis *clusterpb.Genesis) error {
	for {
		_, err := c.client.Init(ctx, &clusterpb.InitRequest{Genesis: genesis}, grpc.WaitForReady(true))
		switch code := status.Code(err); {
		case err == nil:
			return nil
		case code == codes.AlreadyExists:
			return c.taken()
		case code != codes.Unavailable || !wait.Pause(ctx, initPoll):
			return fmt.Errorf("node %s stopped answering (%s): %w", c.address, peers.Explain(err), ErrInitInDoubt)
		}
	}
}
