package standby

import (
	"bytes"
	"cmp"
	"context"
	"crypto/ed25519"
	"time"

	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
	"trestle/proto/errcode"
	"trestle/proto/registry"
	"trestle/router"
)

const (
	// maxLinks bounds what the primary does for standbys, each of which reads all of its changes.
	maxLinks = 16
	// An operator's command waits this long for the primary. It is more than a dial takes to fail.
	greetTimeout = 8 * time.Second
)

// Control carries out operators' commands. Each is safe to repeat, and its errors are *errcode.Error.
type Control struct {
	Router *router.Router
	// Cluster is this one's id.
	Cluster string
}

func refusal(format string, args ...any) error {
	return errcode.New(errcode.InvalidInput, format, args...)
}

// retry repeats a step that the Keeper, or a standby's renewal, has got in ahead of.
func (c Control) retry(ctx context.Context, step func(context.Context, *registry.Registry) error) error {
	ctx, cancel := context.WithTimeout(ctx, router.MaxTimeout)
	defer cancel()
	for {
		err := c.Router.Sync(ctx)
		if err == nil {
			err = step(ctx, c.Router.Catalog())
		}
		if !errcode.Is(err, errcode.RecordChanged) || ctx.Err() != nil {
			return err
		}
	}
}

// change ends the term of whoever is at work on the site.
func (c Control) change(ctx context.Context, site *clusterpb.Site, change func(*clusterpb.Site), with ...*clusterpb.Change) error {
	next := cmp.Or(proto.CloneOf(site), new(clusterpb.Site))
	next.Term, next.Since, next.Problem, next.Successor, next.Lossless = next.Term+1, now(), "", "", false
	change(next)
	return swap(ctx, c.Router, site.Record(), append([]*clusterpb.Change{put(next.Record())}, with...)...)
}

// Site returns what the router has heard, without any key.
func (c Control) Site(ctx context.Context, askPrimary bool) *clusterpb.GetSiteResponse {
	resp := &clusterpb.GetSiteResponse{Cluster: c.Cluster}
	if site := c.Router.Catalog().Site(); askPrimary && site.IsStandby() {
		if greeting, err := c.greet(ctx, site.Credential); err == nil {
			resp.Primary = &clusterpb.GetSiteResponse_Primary{Mode: greeting.Mode, Demotion: greeting.Schema.Demotion, Successor: greeting.Successor}
		}
	}
	if resp.Site, resp.Now = proto.CloneOf(c.Router.Catalog().Site()), now(); resp.Site.IsStandby() {
		resp.Site.Credential.PrivateKey, resp.Site.Credential.PrimaryKey = nil, nil
	}
	if resp.Site != nil {
		resp.Site.Departure = nil
	}
	for _, link := range c.Router.Catalog().Links() {
		link = proto.CloneOf(link)
		link.PrivateKey, link.StandbyKey = nil, nil
		resp.Links = append(resp.Links, link)
	}
	return resp
}

func (c Control) caller() *clusterpb.Caller { return &clusterpb.Caller{Cluster: c.Cluster} }

func (c Control) greet(ctx context.Context, credential *clusterpb.LinkCredential) (greeting *clusterpb.GreetResponse, err error) {
	err = callOnce(ctx, credential, unary(clusterpb.LinkServiceClient.Greet, &clusterpb.GreetRequest{Caller: c.caller()}, &greeting))
	return greeting, err
}

// callOnce tries each of the primary's nodes, on connections of its own.
func callOnce(ctx context.Context, credential *clusterpb.LinkCredential, call func(context.Context, clusterpb.LinkServiceClient) error) error {
	primary, err := dial(credential)
	if err != nil {
		return err
	}
	defer primary.close()
	ctx, cancel := context.WithTimeout(ctx, greetTimeout)
	defer cancel()
	return primary.try(ctx, call)
}

// CreateLink takes the primary's half of a NewLink.
func (c Control) CreateLink(ctx context.Context, link *clusterpb.Link) error {
	if !linkID.MatchString(link.GetId()) || len(link.PrivateKey) != ed25519.SeedSize || len(link.StandbyKey) != ed25519.PublicKeySize {
		return refusal("the link is not well formed")
	}
	return c.retry(ctx, func(ctx context.Context, catalog *registry.Registry) error {
		switch existing := catalog.Link(link.Id); {
		case bytes.Equal(existing.GetStandbyKey(), link.StandbyKey):
			return nil
		case existing != nil:
			return refusal("there is a link %s already", link.Id)
		case catalog.Site().IsStandby():
			return refusal("this cluster is a standby, and only a primary can be followed")
		case len(catalog.Links()) >= maxLinks:
			return refusal(`the cluster has %d links, which is the limit: "trestle standby revoke" ends one`, maxLinks)
		}
		created := &clusterpb.Link{Id: link.Id, Created: now(), StandbyKey: link.StandbyKey, PrivateKey: link.PrivateKey}
		return swap(ctx, c.Router, nil, put(created.Record()))
	})
}

// RevokeLink also frees the link's journal, unless a range can't be reached. That then frees its own in time.
func (c Control) RevokeLink(ctx context.Context, id string) error {
	return c.retry(ctx, func(ctx context.Context, catalog *registry.Registry) error {
		link := catalog.Link(id)
		if link == nil {
			return nil
		}
		err := swap(ctx, c.Router, link.Record(), remove(link.Record()))
		if err == nil {
			_ = releasePin(ctx, c.Router, link.Pin)
		}
		return err
	})
}

// Follow makes the cluster a standby, or gives one another link. It does nothing unless the link works.
func (c Control) Follow(ctx context.Context, req *clusterpb.FollowRequest) (*clusterpb.FollowResponse, error) {
	if err := checkCredential(req.Credential); err != nil {
		return nil, refusal("the link cannot be used: %v", err)
	}
	if req.Credential.Primary == c.Cluster {
		return nil, refusal("the link is to this very cluster: name the standby's nodes with --join")
	}
	greeting, err := c.greet(ctx, req.Credential)
	if err != nil {
		return nil, refusal("%v", err)
	}
	// The id decides whether the cluster may keep what it has, and whether it would follow itself.
	if greeting.Cluster != req.Credential.Primary {
		return nil, refusal("the link is damaged: it names the primary %.40q, but leads to cluster %s", req.Credential.Primary, greeting.Cluster)
	}
	resp := new(clusterpb.FollowResponse)
	err = c.retry(ctx, func(ctx context.Context, catalog *registry.Registry) error {
		site, handback := catalog.Site(), greeting.Handback
		if greeting.Schema.Version > catalog.Version() {
			return errVersion(greeting.Schema.Version, catalog.Version())
		}
		if site.GetMode() == clusterpb.Site_MODE_DEMOTING || site.GetMode() == clusterpb.Site_MODE_PROMOTING {
			return errChanging
		}
		relinks := site.GetCredential().GetPrimary() == req.Credential.Primary
		returns := site.GetMode() == clusterpb.Site_MODE_DEMOTED && handback.GetCluster() == c.Cluster && handback.Demotion == site.Term
		resp.Resumes = relinks && site.Pin != 0 && site.Copy == nil || returns && handback.Pin != 0
		if resp.NeedsReplace = site.ReadOnly() && site.Promotable() != 0 && !relinks && !returns && !req.Replace; resp.NeedsReplace {
			return nil
		}
		var with []*clusterpb.Change
		if returns {
			with = adopt(catalog, greeting.Schema)
		}
		return c.change(ctx, site, func(next *clusterpb.Site) {
			switch {
			case returns:
				next.Pin, next.Position = handback.Pin, handback.Position
			case !site.ReadOnly():
				next.Synced, next.Foreign = 0, false
			case !relinks:
				next.Pin, next.Foreign = 0, site.Promotable() != 0
			}
			if !relinks {
				next.Demotion, next.Handback = 0, nil
			}
			next.Mode, next.Credential, next.Departure = clusterpb.Site_MODE_FOLLOWING, proto.CloneOf(req.Credential), departureFor(site, req.Credential)
			next.Credential.Standby = c.Cluster
		}, with...)
	})
	for _, link := range c.Router.Catalog().Links() {
		if err == nil && !resp.NeedsReplace {
			err = c.RevokeLink(ctx, link.Id)
		}
	}
	return resp, err
}

// adopt has a demoted primary's tables name the copies that its successor made of them.
func adopt(catalog *registry.Registry, successor *clusterpb.Schema) (changes []*clusterpb.Change) {
	copies := make(map[uint64]uint64)
	for _, table := range successor.Tables {
		copies[table.SourceId] = table.Layout.Id
	}
	for _, table := range visibleTables(catalog) {
		table = proto.CloneOf(table)
		table.SourceId = copies[table.Layout.Id]
		changes = append(changes, put(tableRecord(table)))
	}
	return changes
}

var errChanging = refusal(`the cluster is being demoted or promoted: wait until "trestle standby status" says that this is done`)

// Demote begins to stop a primary's writes.
func (c Control) Demote(ctx context.Context) error {
	return c.retry(ctx, func(ctx context.Context, catalog *registry.Registry) error {
		switch site := catalog.Site(); {
		case site.GetMode() == clusterpb.Site_MODE_PROMOTING:
			return errChanging
		case site.IsStandby():
			return refusal("this cluster is a standby: name the primary's nodes with --join")
		case site.ReadOnly():
			return nil
		default:
			return c.change(ctx, site, func(next *clusterpb.Site) {
				next.Mode, next.Demotion, next.Handback, next.Foreign = clusterpb.Site_MODE_DEMOTING, 0, nil, false
			})
		}
	})
}

// Promote begins to make a standby, or a demoted primary, writable. With lossless, a standby's primary has to agree.
func (c Control) Promote(ctx context.Context, lossless bool) error {
	return c.retry(ctx, func(ctx context.Context, catalog *registry.Registry) error {
		switch site := catalog.Site(); {
		case !site.ReadOnly() || site.Mode == clusterpb.Site_MODE_PROMOTING:
			return nil
		case site.Mode == clusterpb.Site_MODE_DEMOTING:
			return errChanging
		case site.Promotable() == 0:
			return ErrNoCopy
		case !site.IsStandby():
			return c.change(ctx, site, func(next *clusterpb.Site) {
				next.Mode, next.Lossless = clusterpb.Site_MODE_PROMOTING, Successor(site, catalog.Links()) == ""
			})
		default:
			if lossless {
				req := &clusterpb.SucceedRequest{Caller: c.caller(), Demotion: site.Demotion}
				if err := callOnce(ctx, site.Credential, unary(clusterpb.LinkServiceClient.Succeed, req, new(*clusterpb.SucceedResponse))); err != nil {
					return refusal("nothing was done, since the primary has not confirmed the switch-over; run the command again (%v)", err)
				}
			}
			return c.change(ctx, site, func(next *clusterpb.Site) { next.Mode, next.Lossless = clusterpb.Site_MODE_PROMOTING, lossless })
		}
	})
}

// ErrNoCopy refuses a promotion.
var ErrNoCopy = errcode.New(errcode.InvalidInput, "the standby cannot be promoted, since its first copy of the primary is not whole yet")
