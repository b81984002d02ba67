package operator

import (
	"context"
	"fmt"

	"trestle/proto/clusterpb"
	"trestle/server/internal/human"
)

// Replicas returns how many replicas each range should have.
func (c *Client) Replicas(ctx context.Context) (uint32, error) {
	resp, err := c.fullStatus(ctx)
	return resp.GetReplicas(), err
}

// SetReplicas changes that number. The ranges follow in their own time.
func (c *Client) SetReplicas(ctx context.Context, replicas uint32) error {
	return tell(ctx, c, clusterpb.AdminServiceClient.SetReplicas, &clusterpb.SetReplicasRequest{Replicas: replicas})
}

// AwaitReplicas waits until every range has the number that SetReplicas was given.
func (c *Client) AwaitReplicas(ctx context.Context, replicas uint32) error {
	began := false // The first status may be from before the change.
	return c.await(ctx, func(resp *clusterpb.StatusResponse) (string, error) {
		current, left := resp.Replicas == replicas, unfinishedRanges(resp)
		switch began = began || current; {
		case began && !current:
			return "", fmt.Errorf("the number of replicas was changed again, to %d", resp.Replicas)
		case !current:
			return "the change has yet to show", nil
		case left > 0:
			return human.Count(left, "range") + " to go", nil
		default:
			return "", nil
		}
	})
}

// unfinishedRanges counts those, the catalog among them, that lack a leader or the right number of voters.
func unfinishedRanges(resp *clusterpb.StatusResponse) (left int) {
	for _, r := range resp.Ranges {
		if r.Leader == "" || r.Range.CountVoters() != int(r.Wanted) {
			left++
		}
	}
	return left
}
