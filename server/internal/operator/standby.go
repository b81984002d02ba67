package operator

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"trestle/proto/clusterpb"
	"trestle/server"
	"trestle/server/internal/standby"
)

// Site describes the cluster's part as a primary or a standby. With askPrimary, a standby first calls its primary.
func (c *Client) Site(ctx context.Context, askPrimary bool) (*clusterpb.GetSiteResponse, error) {
	return ask(ctx, c, clusterpb.AdminServiceClient.GetSite, &clusterpb.GetSiteRequest{AskPrimary: askPrimary})
}

// CreateLink returns a credential that names some nodes, each as HOST:PORT with its --port. With none, it names all that hold data.
func (c *Client) CreateLink(ctx context.Context, nodes []string) (*clusterpb.LinkCredential, error) {
	resp, err := c.fullStatus(ctx)
	if err != nil {
		return nil, err
	}
	if len(nodes) == 0 {
		for _, n := range resp.Nodes {
			if !n.Node.Dead && n.Node.Address != "" {
				nodes = append(nodes, n.Node.Address)
			}
		}
	}
	addresses := make([]string, len(nodes))
	for i, node := range nodes {
		if addresses[i], err = server.ClusterAddress(node); err != nil {
			return nil, err
		}
		if !standby.NamesHost(node) {
			return nil, fmt.Errorf("%q names no host: give --via the HOST:PORT by which the standby reaches a node", node)
		}
	}
	link, credential := standby.NewLink(resp.Cluster, slices.Compact(slices.Sorted(slices.Values(addresses))))
	return credential, tell(ctx, c, clusterpb.AdminServiceClient.CreateLink, &clusterpb.CreateLinkRequest{Link: link})
}

// RevokeLink ends a link.
func (c *Client) RevokeLink(ctx context.Context, id string) error {
	resp, err := c.Site(ctx, false)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(resp.Links, func(link *clusterpb.Link) bool { return link.Id == id }) {
		return fmt.Errorf(`the cluster has no link %.20q: "trestle standby status" on the primary lists its links`, id)
	}
	return tell(ctx, c, clusterpb.AdminServiceClient.RevokeLink, &clusterpb.RevokeLinkRequest{Id: id})
}

// Follow makes the cluster a standby, and doesn't wait for its copy.
func (c *Client) Follow(ctx context.Context, credential *clusterpb.LinkCredential, replace bool) (*clusterpb.FollowResponse, error) {
	return ask(ctx, c, clusterpb.AdminServiceClient.Follow, &clusterpb.FollowRequest{Credential: credential, Replace: replace})
}

// Demote returns once no range takes writes.
func (c *Client) Demote(ctx context.Context) (*clusterpb.GetSiteResponse, error) {
	if err := tell(ctx, c, clusterpb.AdminServiceClient.Demote, &clusterpb.DemoteRequest{}); err != nil {
		return nil, err
	}
	return c.awaitMode(ctx, clusterpb.Site_MODE_DEMOTING, "the ranges are stopping their writes")
}

// Promote returns once every range takes writes. With lossless, a standby's primary has to agree.
func (c *Client) Promote(ctx context.Context, lossless bool) (*clusterpb.GetSiteResponse, error) {
	if err := tell(ctx, c, clusterpb.AdminServiceClient.Promote, &clusterpb.PromoteRequest{Lossless: lossless}); err != nil {
		return nil, err
	}
	return c.awaitMode(ctx, clusterpb.Site_MODE_PROMOTING, "the cluster is applying the last changes that it has")
}

func (c *Client) awaitMode(ctx context.Context, passing clusterpb.Site_Mode, doing string) (*clusterpb.GetSiteResponse, error) {
	return c.awaitSite(ctx, false, func(resp *clusterpb.GetSiteResponse) string {
		if resp.Site.GetMode() != passing {
			return ""
		}
		return cmp.Or(resp.Site.Problem, doing)
	})
}

// CatchUp waits for a standby to have all of a demoted primary. It doesn't wait for one that takes writes, or is silent.
func (c *Client) CatchUp(ctx context.Context) (*clusterpb.GetSiteResponse, error) {
	return c.awaitSite(ctx, true, func(resp *clusterpb.GetSiteResponse) string {
		switch mode := resp.Primary.GetMode(); {
		case resp.Site.GetMode() != clusterpb.Site_MODE_FOLLOWING || HasAll(resp) || resp.Primary.GetSuccessor() != "" ||
			mode != clusterpb.Site_MODE_DEMOTING && mode != clusterpb.Site_MODE_DEMOTED:
			return ""
		default:
			return cmp.Or(resp.Site.Problem, "the standby is taking the last changes of its demoted primary")
		}
	})
}

// HasAll reports whether a standby has every write of a primary that is demoted. A silent one may have taken writes again.
func HasAll(resp *clusterpb.GetSiteResponse) bool {
	return resp.Site.GetDemotion() != 0 && resp.Primary.GetDemotion() == resp.Site.Demotion
}

// A switch-over's outage lasts until its commands return, so they look more often than others do.
const sitePollInterval = 50 * time.Millisecond

func (c *Client) awaitSite(ctx context.Context, askPrimary bool, check func(*clusterpb.GetSiteResponse) (left string)) (resp *clusterpb.GetSiteResponse, err error) {
	read := func(ctx context.Context) (*clusterpb.GetSiteResponse, error) { return c.Site(ctx, askPrimary) }
	err = poll(ctx, c, sitePollInterval, read, func(latest *clusterpb.GetSiteResponse) (string, error) {
		resp = latest
		return check(latest), nil
	})
	return resp, err
}
