package standby

import (
	"cmp"
	"context"

	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
	"trestle/proto/wait"
	"trestle/server/internal/peers"
)

// A standby leaves a link when it is promoted by force, or is given another that can't take over the pin. The primary is
// often out of reach just then, so the standby keeps the credential and tells it later. Otherwise the primary would keep
// its journal for nobody, and would let a second standby take its place unasked.

// Successor returns the standby that a primary knows to have been promoted, or "".
func Successor(site *clusterpb.Site, links []*clusterpb.Link) string {
	successor := site.GetSuccessor()
	for _, link := range links {
		successor = cmp.Or(successor, link.Successor)
	}
	return successor
}

// departureFor returns what a site has to tell once it follows through a link.
func departureFor(site *clusterpb.Site, next *clusterpb.LinkCredential) *clusterpb.Site_Departure {
	left, untold := site.GetCredential(), site.GetDeparture().GetCredential()
	if left == nil || left.Link == next.Link || left.Primary == next.Primary && site.Pin != 0 {
		left = untold
	}
	if left == nil || left.Link == next.Link {
		return nil
	}
	if left = proto.CloneOf(left); left.Primary == next.Primary {
		left.Addresses = next.Addresses
	}
	return &clusterpb.Site_Departure{Credential: left, At: now()}
}

// announceDepartures gives up once the pin would have lapsed.
func (k *Keeper) announceDepartures(ctx context.Context) {
	backoff := wait.Backoff{First: watchInterval, Longest: checkInterval}
	for backoff.Pause(ctx) {
		site := k.Router.Catalog().Site()
		if site.GetDeparture() == nil || !k.Leads() {
			backoff.Reset()
			continue
		}
		departure := site.Departure
		req := &clusterpb.LeaveRequest{Caller: &clusterpb.Caller{Cluster: k.ClusterID()}, Standby: departure.Credential.Standby, Promoted: departure.Promoted, Term: site.Term}
		if age(departure.At, now()) < pinLife && callOnce(ctx, departure.Credential, unary(clusterpb.LinkServiceClient.Leave, req, new(*clusterpb.LeaveResponse))) != nil {
			continue
		}
		if site = k.Router.Catalog().Site(); proto.Equal(site.Departure, departure) {
			next := proto.CloneOf(site)
			next.Departure = nil
			_ = swap(ctx, k.Router, site.Record(), put(next.Record())) // The next round tries again.
		}
	}
}

// Leave does nothing to a link that is another standby's.
func (s *Source) Leave(ctx context.Context, req *clusterpb.LeaveRequest) (*clusterpb.LeaveResponse, error) {
	link, err := s.ownLink(ctx)
	switch {
	case err != nil:
	case cmp.Or(link.Standby, req.Standby) != req.Standby:
	case req.Promoted:
		err = s.recordPromotion(ctx, link, req)
	default:
		err = Control{Router: s.Router}.RevokeLink(ctx, link.Id)
	}
	return &clusterpb.LeaveResponse{}, peers.Status(err)
}

func (s *Source) recordPromotion(ctx context.Context, link *clusterpb.Link, req *clusterpb.LeaveRequest) error {
	next := proto.CloneOf(link)
	// A cluster with another id was recovered, perhaps in a drill from the copies of a standby that still needs the pin.
	if next.Successor = req.Caller.GetCluster(); next.Successor == req.Standby {
		next.Term, next.Pin, next.Renewed, next.Copying, next.Lost = req.Term, 0, 0, false, false
		if err := releasePin(ctx, s.Router, link.Pin); err != nil {
			return err
		}
	}
	err := swap(ctx, s.Router, link.Record(), put(next.Record()))
	if err == nil {
		s.Logger.Warn("a standby has been promoted in this cluster's place, and takes writes", "link", link.Id, "standby", next.Successor)
	}
	return err
}
