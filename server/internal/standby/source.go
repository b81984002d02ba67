package standby

import (
	"cmp"
	"context"
	"log/slog"
	"math/rand/v2"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/keys"
	"trestle/proto/registry"
	"trestle/proto/wait"
	"trestle/router"
	"trestle/server/internal/peers"
)

const (
	// A standby may be away for this long, if the journal has room.
	pinLife = 7 * 24 * time.Hour
	// A demoted primary has this long to follow its successor without a copy.
	handbackLife = time.Hour
	pageBytes    = 2 << 20
	settlePause  = 50 * time.Millisecond
	// A node that is cut off from the catalog says so this soon, and the standby tries another.
	syncTimeout = 3 * time.Second
)

var errUnknownLink = errcode.New(errcode.AuthenticationFailed, "the link has been revoked")

// Source is the primary's end of its links.
type Source struct {
	clusterpb.UnimplementedLinkServiceServer
	Router *router.Router
	// ClusterID returns the id of this node's cluster.
	ClusterID func() string
	// Backups reads the ranges and the journal.
	Backups clusterpb.BackupServiceServer
	Logger  *slog.Logger

	schemas schemaCache
}

// ownLink comes first in every call, since a connection outlives a revocation.
func (s *Source) ownLink(ctx context.Context) (*clusterpb.Link, error) {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	if err := s.Router.Sync(ctx); err != nil {
		return nil, err
	}
	id, _ := peers.LinkOf(ctx)
	if link := s.Router.Catalog().Link(id); link != nil {
		return link, nil
	}
	return nil, errUnknownLink
}

// link is ownLink for a caller that may follow through it.
func (s *Source) link(ctx context.Context, caller *clusterpb.Caller) (*clusterpb.Link, error) {
	switch link, err := s.ownLink(ctx); {
	case err != nil:
		return nil, err
	case caller.GetCluster() == "" || cmp.Or(link.Standby, caller.Cluster) != caller.Cluster:
		return nil, errcode.New(errcode.InvalidInput, "the link belongs to the standby %s, and each standby needs one of its own", link.Standby)
	case s.Router.Catalog().Site().IsStandby():
		return nil, errcode.New(errcode.InvalidInput, "the cluster is now a standby itself")
	default:
		return link, nil
	}
}

func (s *Source) checkPin(ctx context.Context, caller *clusterpb.Caller) error {
	link, err := s.link(ctx, caller)
	if err == nil && link.Pin != caller.Pin {
		return errcode.JournalGone()
	}
	return err
}

// Greet changes nothing.
func (s *Source) Greet(ctx context.Context, req *clusterpb.GreetRequest) (*clusterpb.GreetResponse, error) {
	if _, err := s.link(ctx, req.Caller); err != nil {
		return nil, peers.Status(err)
	}
	site := s.Router.Catalog().Site()
	schema, _, err := s.schema(ctx)
	return &clusterpb.GreetResponse{Cluster: s.ClusterID(), Mode: site.GetMode(), Schema: schema, Handback: site.GetHandback(), Successor: s.successor()}, peers.Status(err)
}

func (s *Source) successor() string {
	return Successor(s.Router.Catalog().Site(), s.Router.Catalog().Links())
}

// Succeed keeps two standbys from each taking the place of one primary, unasked.
func (s *Source) Succeed(ctx context.Context, req *clusterpb.SucceedRequest) (*clusterpb.SucceedResponse, error) {
	link, err := s.link(ctx, req.Caller)
	if err != nil {
		return nil, peers.Status(err)
	}
	switch site, successor := s.Router.Catalog().Site(), s.successor(); {
	case site.GetMode() != clusterpb.Site_MODE_DEMOTED || site.Term != req.Demotion:
		err = refusal("it may have taken writes that this standby lacks")
	case cmp.Or(successor, req.Caller.Cluster) != req.Caller.Cluster:
		err = refusal("its standby %s has been promoted already", successor)
	default:
		next := proto.CloneOf(site)
		if next.Successor = req.Caller.Cluster; site.Successor == "" {
			if err = swap(ctx, s.Router, site.Record(), put(next.Record())); err == nil {
				s.Logger.Info("a standby is taking this cluster's place", "link", link.Id, "standby", next.Successor)
			}
		}
	}
	return &clusterpb.SucceedResponse{}, peers.Status(err)
}

// BeginCopy records the pin before it exists, so that no failure leaves one that nothing would release.
func (s *Source) BeginCopy(ctx context.Context, req *clusterpb.BeginCopyRequest) (*clusterpb.BeginCopyResponse, error) {
	link, err := s.link(ctx, req.Caller)
	if err != nil {
		return nil, peers.Status(err)
	}
	if req.Term < link.Term {
		return nil, status.Error(codes.Aborted, "another node of the standby has taken over")
	}
	next := proto.CloneOf(link)
	next.Standby, next.Term, next.Pin, next.Renewed, next.Copying, next.Lost, next.Successor = req.Caller.Cluster, req.Term, newPin(), 0, true, false, ""
	if err = releasePin(ctx, s.Router, link.Pin); err == nil {
		err = swap(ctx, s.Router, link.Record(), put(next.Record()))
	}
	resp := &clusterpb.BeginCopyResponse{Pin: next.Pin}
	if err == nil {
		s.Logger.Info("a standby has begun a copy", "link", link.Id, "standby", next.Standby)
		resp.Position, err = beginPin(ctx, s.Router, next.Pin, pinLife)
	}
	return resp, peers.Status(err)
}

func newPin() uint64 { return rand.Uint64() | 1 }

// beginPin returns a moment after which the journal has every change. It waits until no earlier one can still be made,
// as by a transaction that holds locks, or by a leader whose clock is behind.
func beginPin(ctx context.Context, r *router.Router, pin uint64, life time.Duration) (position int64, err error) {
	latest, err := r.PinJournal(ctx, &clusterpb.JournalPin{Id: pin, Life: int64(life / entity.Tick)})
	for err == nil {
		var page *clusterpb.ReadJournalResponse
		if page, err = r.ReadJournal(ctx, &clusterpb.ReadJournalRequest{Pin: pin, From: keys.JournalAfter(latest), MaxBytes: 1}); err != nil {
			break
		}
		if len(page.Changes) > 0 || page.Through > int64(latest) {
			return int64(latest), nil
		}
		if !wait.Pause(ctx, settlePause) {
			err = ctx.Err()
		}
	}
	return 0, err
}

func releasePin(ctx context.Context, r *router.Router, pin uint64) (err error) {
	if pin != 0 {
		_, err = r.PinJournal(ctx, &clusterpb.JournalPin{Id: pin, Release: true})
	}
	return err
}

// CopySpan stops once the link is revoked.
func (s *Source) CopySpan(req *clusterpb.CopySpanRequest, stream clusterpb.LinkService_CopySpanServer) error {
	if err := s.checkPin(stream.Context(), req.Caller); err != nil {
		return peers.Status(err)
	}
	span := &clusterpb.ReadSpanRequest{Keys: req.Span.GetKeys(), Tables: req.Span.GetTables(), WithDecisions: true}
	return s.Backups.ReadSpan(span, revocableStream{stream, s.Router.Catalog()})
}

type revocableStream struct {
	clusterpb.LinkService_CopySpanServer
	catalog *registry.Registry
}

func (s revocableStream) Send(chunk *clusterpb.ReadRangeResponse) error {
	if id, _ := peers.LinkOf(s.Context()); s.catalog.Link(id) == nil {
		return peers.Status(errUnknownLink)
	}
	return s.LinkService_CopySpanServer.Send(chunk)
}

// ReadChanges returns a page of the journal.
func (s *Source) ReadChanges(ctx context.Context, req *clusterpb.ReadChangesRequest) (*clusterpb.ReadChangesResponse, error) {
	err := s.checkPin(ctx, req.Caller)
	if err == nil && req.Done > 0 {
		err = s.advancePin(ctx, req.Caller.Pin, req.Done)
	}
	if err != nil {
		return nil, peers.Status(err)
	}
	page, err := s.Backups.ReadJournal(ctx, &clusterpb.ReadJournalRequest{Pin: req.Caller.Pin, From: req.From, MaxBytes: pageBytes})
	if err != nil {
		return nil, err
	}
	schema, _, err := s.schema(ctx)
	return &clusterpb.ReadChangesResponse{Page: page, Digest: schema.GetDigest()}, peers.Status(err)
}

// Renew also records how far the standby has got.
func (s *Source) Renew(ctx context.Context, req *clusterpb.RenewRequest) (*clusterpb.RenewResponse, error) {
	link, err := s.link(ctx, req.Caller)
	if err != nil {
		return nil, peers.Status(err)
	}
	if req.Position <= 0 || req.Caller.Pin == 0 || link.Pin != req.Caller.Pin && !s.hasLeft(req.Caller) {
		return nil, peers.Status(errcode.JournalGone())
	}
	next := proto.CloneOf(link)
	next.Standby, next.Pin, next.Renewed, next.Synced, next.Copying, next.Successor = req.Caller.Cluster, req.Caller.Pin, now(), req.Synced, req.Copying, ""
	if link.Pin != next.Pin {
		next.Lost, err = false, releasePin(ctx, s.Router, link.Pin)
	}
	if err == nil {
		err = swap(ctx, s.Router, link.Record(), slices.Concat([]*clusterpb.Change{put(next.Record())}, s.vacate(next))...)
	}
	if err == nil {
		err = s.advancePin(ctx, next.Pin, req.Position)
	}
	return &clusterpb.RenewResponse{}, peers.Status(err)
}

func (s *Source) advancePin(ctx context.Context, pin uint64, done int64) error {
	_, err := s.Router.PinJournal(ctx, &clusterpb.JournalPin{Id: pin, Life: int64(pinLife / entity.Tick), Done: done})
	return err
}

// hasLeft reports whether a standby's pin is one that it had under another link, or that a promotion began for it.
func (s *Source) hasLeft(caller *clusterpb.Caller) bool {
	catalog := s.Router.Catalog()
	handback := catalog.Site().GetHandback()
	return handback.GetCluster() == caller.Cluster && handback.Pin == caller.Pin ||
		slices.ContainsFunc(catalog.Links(), func(l *clusterpb.Link) bool { return l.Standby == caller.Cluster && l.Pin == caller.Pin })
}

// vacate revokes the standby's earlier link, which had the pin.
func (s *Source) vacate(current *clusterpb.Link) (changes []*clusterpb.Change) {
	for _, link := range s.Router.Catalog().Links() {
		if link.Id != current.Id && link.Pin == current.Pin {
			changes = append(changes, remove(link.Record()))
		}
	}
	return changes
}
