package standby

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/router"
)

// session is a Keeper's work in one term.
type session struct {
	*Keeper
	// site is the catalog's, or else the session is over.
	site *clusterpb.Site
	// tables has, by their ids on the primary, those that its changes go to.
	tables map[uint64]*clusterpb.Table

	primary *upstream
	// schema is the last that was read.
	schema *clusterpb.Schema
	// digest is that of the schema at the site's position, if this session has read it.
	digest    []byte
	renewedAt time.Time
	// unswept is the bytes that it has read since it last let the primary delete any.
	unswept int
}

// update changes the site, and any other records with it.
func (s *session) update(ctx context.Context, change func(*clusterpb.Site), with ...*clusterpb.Change) error {
	next := proto.CloneOf(s.site)
	change(next)
	err := swap(ctx, s.Router, s.site.Record(), append([]*clusterpb.Change{put(next.Record())}, with...)...)
	if err == nil {
		s.site = next
	}
	return err
}

// report says what holds the work up or, with "", that nothing does any longer.
func (s *session) report(ctx context.Context, problem string) error {
	switch problem {
	case s.site.Problem:
		return nil
	case "":
		s.Logger.Info("the standby is following again")
	default:
		s.Logger.Warn("the standby's work is held up", "error", problem)
	}
	return s.update(ctx, func(site *clusterpb.Site) { site.Problem = problem })
}

func (s *session) setRole(ctx context.Context, readOnly bool) error {
	return s.Router.SetRole(ctx, &clusterpb.Role{Term: s.site.Term, ReadOnly: readOnly})
}

// newIDs returns the first of so many.
func (s *session) newIDs(ctx context.Context, count int, least uint64) (uint64, error) {
	allocate := &clusterpb.AllocateId{Count: uint64(count), Least: least}
	outcome, err := s.Router.ChangeCatalog(ctx, &clusterpb.Command{Kind: &clusterpb.Command_AllocateId{AllocateId: allocate}})
	return outcome.GetNumber(), err
}

func (s *session) run(ctx context.Context) error {
	// No earlier session's write is applied after this, and no client's.
	if err := s.setRole(ctx, true); err != nil {
		return err
	}
	if s.site.Mode == clusterpb.Site_MODE_DEMOTING {
		return s.demote(ctx)
	}
	if err := s.configure(ctx); err != nil {
		return err
	}
	if err := s.applyRun(ctx, nil); err != nil {
		return err
	}
	if s.site.Mode == clusterpb.Site_MODE_PROMOTING {
		return s.promote(ctx)
	}
	return s.follow(ctx)
}

// demote ends the changes to tables that had begun, after which the schema stays as it is.
func (s *session) demote(ctx context.Context) error {
	for _, table := range s.Router.Catalog().AllTables() {
		if !router.IsChanging(table) {
			continue
		}
		if err := s.Router.FinishChange(ctx, table); err != nil {
			return err
		}
	}
	err := s.update(ctx, func(site *clusterpb.Site) {
		site.Mode, site.Synced, site.Problem = clusterpb.Site_MODE_DEMOTED, now(), ""
	})
	if err == nil {
		s.Logger.Info("the cluster is demoted, and takes no more writes")
	}
	return err
}

// promote opens the ranges before the catalog, which ends the work. So if it is repeated, clients may have written already.
func (s *session) promote(ctx context.Context) error {
	if err := s.keepHandback(ctx); err != nil {
		return err
	}
	if err := s.setRole(ctx, false); err != nil {
		return err
	}
	leftovers := discardIncoming(s.Router.Catalog())
	if s.site.SpoolId != 0 {
		leftovers = append(leftovers, purge(s.spool().table))
	}
	promoted := &clusterpb.Site{
		Term: s.site.Term, Since: now(), Synced: s.site.Synced, Demotion: s.site.Demotion, Handback: s.site.Handback, Lossless: s.site.Lossless, Foreign: s.site.Foreign,
	}
	if promoted.Departure = s.site.Departure; s.site.IsStandby() && !s.site.Lossless {
		promoted.Departure = &clusterpb.Site_Departure{Credential: s.site.Credential, Promoted: true, At: now()}
	}
	err := swap(ctx, s.Router, s.site.Record(), append([]*clusterpb.Change{put(promoted.Record())}, leftovers...)...)
	if err == nil {
		s.Logger.Info("the cluster is promoted, and takes writes", "moment", entity.Ticks(promoted.Synced))
	}
	return err
}

// keepHandback pins the journal for a demoted primary, before any write that it would lack.
func (s *session) keepHandback(ctx context.Context) error {
	if s.site.Demotion == 0 || s.site.Handback != nil {
		return nil
	}
	handback := &clusterpb.Site_Handback{Cluster: s.site.Credential.Primary, Demotion: s.site.Demotion, Pin: newPin()}
	position, err := beginPin(ctx, s.Router, handback.Pin, handbackLife)
	if errcode.Is(err, errcode.MomentNotKept) {
		// A disk is low. That must not keep the cluster from taking writes, and only costs the old primary a copy.
		handback.Pin = 0
	} else if err != nil {
		return err
	}
	handback.Position = position
	return s.update(ctx, func(site *clusterpb.Site) { site.Handback = handback })
}
