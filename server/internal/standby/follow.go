package standby

import (
	"bytes"
	"context"
	"errors"
	"sort"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/keys"
	"trestle/proto/wait"
)

const (
	// A standby that has caught up reads the journal this often. Each read costs the primary an entry in every range's log.
	pollInterval  = 150 * time.Millisecond
	renewInterval = 5 * time.Second
	// The primary may delete its journal after this much. That is a small part of a memtable, so most entries never reach a file.
	sweepBytes = 2 << 20
)

// follow ends only with an error.
func (s *session) follow(ctx context.Context) (err error) {
	if s.primary, err = dial(s.site.Credential); err != nil {
		return err
	}
	defer s.primary.close()
	// A primary whose disk is low may drop each new pin at once.
	copies := wait.Backoff{First: watchInterval, Longest: time.Minute}
	for err = s.readySpool(ctx); err == nil; {
		switch {
		case s.site.Pin == 0:
			err = s.beginCopy(ctx)
		case s.renewalIsDue():
			err = s.call(ctx, s.renew)
		case !s.uncopied().Empty():
			err = s.call(ctx, s.copyRange)
		default:
			if err = s.takeRun(ctx); err == nil {
				copies.Reset()
			}
		}
		if errors.Is(err, errCopyAgain) {
			s.Logger.Warn("the standby has to copy again, because the primary no longer keeps the changes that it lacks")
			if err = s.update(ctx, func(site *clusterpb.Site) { site.Pin = 0 }); err == nil {
				copies.Pause(ctx)
				err = s.readySpool(ctx)
			}
		}
	}
	return err
}

// readySpool makes the spool, or frees what a run that never committed has left there.
func (s *session) readySpool(ctx context.Context) error {
	if s.site.SpoolId != 0 {
		return s.spool().trim(ctx, 1)
	}
	id, err := s.newIDs(ctx, 1, 0)
	if err != nil {
		return err
	}
	return s.update(ctx, func(site *clusterpb.Site) { site.SpoolId = id })
}

func (s *session) caller() *clusterpb.Caller {
	return &clusterpb.Caller{Cluster: s.ClusterID(), Pin: s.site.Pin}
}

// call tries for as long as the primary can't be reached, and says why.
func (s *session) call(ctx context.Context, call func(context.Context, clusterpb.LinkServiceClient) error) error {
	for backoff := (wait.Backoff{First: 50 * time.Millisecond, Longest: time.Second}); ; backoff.Pause(ctx) {
		err := s.primary.try(ctx, call)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if _, failed := errors.AsType[unreachableError](err); !failed {
			return err
		}
		if err := s.report(ctx, err.Error()); err != nil {
			return err
		}
	}
}

func (s *session) renewalIsDue() bool { return time.Since(s.renewedAt) > renewInterval }

// renew lets the primary forget what has committed here.
func (s *session) renew(ctx context.Context, node clusterpb.LinkServiceClient) error {
	req := &clusterpb.RenewRequest{Caller: s.caller(), Position: s.site.Position, Synced: s.site.LastSync(), Copying: s.site.Copy != nil}
	err := unary(clusterpb.LinkServiceClient.Renew, req, new(*clusterpb.RenewResponse))(ctx, node)
	if err == nil {
		s.renewedAt = time.Now()
	}
	return err
}

// run is what has been spooled of the changes after the site's position.
type run struct {
	pages uint32
	first []*clusterpb.JournalChange
	// end is the time of the last of them and, once the run is whole, the moment that it reaches.
	end int64
	// schema is set if that has changed. It held at until, which is then where the run has to end.
	schema *clusterpb.Schema
	until  int64
	// behind is set if the journal had more.
	behind bool
}

// takeRun reads a run, commits it and applies it.
func (s *session) takeRun(ctx context.Context) error {
	began := time.Now()
	r, err := s.readRun(ctx)
	if err == nil {
		err = s.commit(ctx, r)
	}
	if err == nil {
		err = s.applyRun(ctx, r.first)
	}
	if err == nil && s.site.Copy != nil {
		err = s.finishCopy(ctx, r.schema)
	}
	if err == nil {
		err = s.report(ctx, "")
	}
	if err == nil && !r.behind {
		wait.Pause(ctx, pollInterval-time.Since(began))
	}
	return err
}

// readRun spools pages until it has every change up to a moment whose schema it knows. While the schema stays the same,
// any moment will do. Otherwise only the present one is known, however far behind the standby is.
func (s *session) readRun(ctx context.Context) (*run, error) {
	r := &run{end: s.site.Position}
	for from := keys.JournalAfter(s.site.Position); ; {
		var resp *clusterpb.ReadChangesResponse
		req := &clusterpb.ReadChangesRequest{Caller: s.caller(), From: from}
		if r.pages == 0 && s.unswept >= sweepBytes {
			req.Done, s.unswept = s.site.Position, 0
		}
		if err := s.call(ctx, unary(clusterpb.LinkServiceClient.ReadChanges, req, &resp)); err != nil {
			return nil, err
		}
		page := resp.Page
		for _, change := range page.Changes {
			s.unswept += sizeOf(change)
		}
		if r.schema == nil && !bytes.Equal(resp.Digest, s.digest) {
			moment, err := s.readSchema(ctx, s.caller())
			if err != nil {
				return nil, err
			}
			r.schema, r.until = s.schema, max(moment, r.end)
		}
		changes, end, whole := r.cut(page)
		if len(changes) > 0 {
			if err := s.spool().write(ctx, r.pages, changes); err != nil {
				return nil, err
			}
			if r.pages++; r.pages == 1 {
				r.first = changes
			}
		}
		if r.end, r.behind = end, len(changes) < len(page.Changes) || len(changes) > 0 && page.Through < page.Latest; whole {
			return r, nil
		}
		if from = page.Next; len(page.Changes) == 0 {
			wait.Pause(ctx, settlePause)
		}
	}
}

// readSchema sets the session's, and returns a moment at which that held.
func (s *session) readSchema(ctx context.Context, caller *clusterpb.Caller) (moment int64, err error) {
	var read *clusterpb.ReadSchemaResponse
	req := &clusterpb.ReadSchemaRequest{Caller: caller, Known: s.schema.GetDigest()}
	if err := s.call(ctx, unary(clusterpb.LinkServiceClient.ReadSchema, req, &read)); err != nil {
		return 0, err
	}
	addKnown(read.Schema, s.schema, read.Unchanged)
	s.schema = read.Schema
	return read.Moment, nil
}

// cut returns those of a page's changes that belong to the run, where that then ends, and whether it is whole.
func (r *run) cut(page *clusterpb.ReadJournalResponse) (changes []*clusterpb.JournalChange, end int64, whole bool) {
	switch reached := upTo(page.Changes, page.Through); {
	case r.schema != nil && page.Through >= r.until:
		return upTo(page.Changes, r.until), r.until, true
	// A page that lies within one moment is no place to end.
	case r.schema == nil && page.Through >= r.end && (r.pages > 0 || len(reached) > 0 || len(page.Changes) == 0):
		return reached, page.Through, true
	case len(page.Changes) == 0:
		return nil, r.end, false
	default:
		return page.Changes, timeOf(page.Changes[len(page.Changes)-1]), false
	}
}

func timeOf(change *clusterpb.JournalChange) int64 { return keys.Moment(change.Moment).Ticks() }

func upTo(changes []*clusterpb.JournalChange, moment int64) []*clusterpb.JournalChange {
	return changes[:sort.Search(len(changes), func(i int) bool { return timeOf(changes[i]) > moment })]
}

// commit makes a run's moment the one that a promotion gives.
func (s *session) commit(ctx context.Context, r *run) (err error) {
	var changes []*clusterpb.Change
	if r.schema != nil {
		changes, err = s.mirror(ctx, r.schema)
	}
	if err != nil || r.schema == nil && r.end == s.site.Position {
		return err
	}
	err = s.update(ctx, func(site *clusterpb.Site) {
		site.Position, site.Run = r.end, &clusterpb.Site_Run{Pages: r.pages}
		if r.schema != nil && site.Copy == nil {
			site.Demotion = r.schema.Demotion
		}
		if r.pages == 0 && len(changes) == 0 {
			endRun(site)
		}
	}, changes...)
	if err != nil || r.schema == nil {
		return err
	}
	s.digest = r.schema.Digest
	return s.configure(ctx)
}
