package operator

import (
	"context"

	"trestle/proto/clusterpb"
)

// Versions returns the cluster's version, and the newest that any of its nodes knows.
func (c *Client) Versions(ctx context.Context) (current, newest uint32, err error) {
	resp, err := c.fullStatus(ctx)
	for _, n := range resp.GetNodes() {
		newest = max(newest, n.Node.Version)
	}
	return resp.GetVersion(), max(newest, resp.GetVersion()), err
}

// Upgrade raises the cluster's version for good.
func (c *Client) Upgrade(ctx context.Context, version uint32) error {
	return tell(ctx, c, clusterpb.AdminServiceClient.Upgrade, &clusterpb.UpgradeRequest{Version: version})
}
