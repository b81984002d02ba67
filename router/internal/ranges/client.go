// Package ranges is the way to a range. It knows which range holds a key and which node leads it, and retries through
// failovers, splits and merges. It knows nothing of tables.
//
// Every error that it returns is an *errcode.Error, but for clusterpb.ErrMerged.
package ranges

import (
	"context"
	"errors"

	"github.com/prometheus/client_golang/prometheus"

	"trestle/proto/clusterpb"
)

// ErrNotSent is in the chain of a Cluster's error if the request certainly never left this node.
var ErrNotSent = errors.New("not sent")

// ErrSuperseded is in the cause of a call's canceled context if another node has come to lead the range.
var ErrSuperseded = errors.New("superseded")

// Cluster is the way to the nodes, its own included.
type Cluster interface {
	// Self returns this node's id.
	Self() string
	// Nodes returns the nodes that seem to be alive, or none if this node is in no cluster yet.
	Nodes() []string
	Call(ctx context.Context, node string, req *clusterpb.CallRequest) (*clusterpb.CallResponse, error)
}

// Client sends requests to ranges. It is safe for concurrent use.
type Client struct {
	cluster      Cluster
	checkVersion func(ctx context.Context, needed uint32) error
	directory    directory
}

// NewClient returns a client that sends a command only if checkVersion allows the cluster version that it needs.
func NewClient(cluster Cluster, checkVersion func(ctx context.Context, needed uint32) error, registry prometheus.Registerer) *Client {
	return &Client{cluster: metered(cluster, registry), checkVersion: checkVersion}
}

// Learn tells the client of a range that it may not have heard of.
func (c *Client) Learn(descriptor *clusterpb.RangeDescriptor) { c.directory.learn(descriptor) }

// NoteMerged tells it of one that is gone.
func (c *Client) NoteMerged(rangeID uint64) {
	if rt := c.directory.route(rangeID); rt != nil {
		c.directory.noteMerged(rt)
	}
}

func locateRequest(rangeID uint64, key []byte) *clusterpb.CallRequest {
	return &clusterpb.CallRequest{RangeId: rangeID, Kind: &clusterpb.CallRequest_Locate{Locate: &clusterpb.LocateRequest{Key: key}}}
}
