package standby

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
	"trestle/proto/registry"
	"trestle/server/internal/peers"
)

// A pause of the schema is ended as soon as that has been read. These bound one whose reader has died.
const shortestPause, longestPause = time.Second, 10 * time.Second

// schemaCache is a Source's.
type schemaCache struct {
	mu sync.Mutex
	// latest and unsettled are those at a revision of the catalog.
	latest    *clusterpb.Schema
	unsettled []*clusterpb.Table
	revision  uint64
	// sent has the last that each link was given through this node.
	sent map[string]*clusterpb.Schema
}

// schema has every change that was made before the call. It also returns the tables that are isUnsettled.
func (s *Source) schema(ctx context.Context) (*clusterpb.Schema, []*clusterpb.Table, error) {
	if err := s.Router.Sync(ctx); err != nil {
		return nil, nil, err
	}
	c := &s.schemas
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.revision != s.Router.Catalog().Revision() {
		var catalog registry.Registry
		catalog.Update(s.Router.Catalog().Whole())
		schema, err := schemaOf(&catalog)
		if err != nil {
			return nil, nil, err
		}
		c.latest, c.revision = schema, catalog.Revision()
		c.unsettled = slices.DeleteFunc(catalog.AllTables(), func(table *clusterpb.Table) bool { return !isUnsettled(table) })
	}
	return c.latest, c.unsettled, nil
}

// isUnsettled reports whether a table has a change under way that takes its time from the ranges: a truncation, or the end of a rule of expiry.
func isUnsettled(table *clusterpb.Table) bool {
	return table.Handover.GetSuccessorId() != 0 || table.PropagatedVersion < table.RetiringVersion
}

// ReadSchema leaves out the tables that the standby has already, if it got them through this node.
func (s *Source) ReadSchema(ctx context.Context, req *clusterpb.ReadSchemaRequest) (*clusterpb.ReadSchemaResponse, error) {
	if err := s.checkPin(ctx, req.Caller); err != nil {
		return nil, peers.Status(err)
	}
	resp, err := s.schemaAtMoment(ctx, req.Caller.Pin)
	if err != nil {
		return nil, peers.Status(err)
	}
	link, _ := peers.LinkOf(ctx)
	if known := s.swapSent(link, proto.CloneOf(resp.Schema)); bytes.Equal(known.GetDigest(), req.Known) {
		resp.Unchanged = omitKnown(resp.Schema, known)
	}
	return resp, nil
}

func (s *Source) swapSent(link string, schema *clusterpb.Schema) (before *clusterpb.Schema) {
	c := &s.schemas
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.sent == nil {
		c.sent = make(map[string]*clusterpb.Schema)
	}
	maps.DeleteFunc(c.sent, func(id string, _ *clusterpb.Schema) bool { return s.Router.Catalog().Link(id) == nil })
	before, c.sent[link] = c.sent[link], schema
	return before
}

// schemaAtMoment finds the schema the same on both sides of a moment, since the catalog keeps no past.
// If the first try doesn't, it has clients' edits wait until one does.
func (s *Source) schemaAtMoment(ctx context.Context, pin uint64) (*clusterpb.ReadSchemaResponse, error) {
	began := time.Now()
	resp, err := s.tryMoment(ctx, pin)
	if resp != nil || err != nil {
		return resp, err
	}
	defer func() { _ = s.Router.PauseSchema(ctx, 0) }() // It lapses in any case.
	for resp == nil && err == nil {
		if err = s.Router.PauseSchema(ctx, min(shortestPause+2*time.Since(began), longestPause)); err == nil {
			resp, err = s.tryMoment(ctx, pin)
		}
	}
	return resp, err
}

// tryMoment returns nil if the schema was changing.
func (s *Source) tryMoment(ctx context.Context, pin uint64) (*clusterpb.ReadSchemaResponse, error) {
	before, unsettled, err := s.schema(ctx)
	if err != nil || len(unsettled) > 0 {
		var finishing errgroup.Group
		finishing.SetLimit(tablesAtOnce)
		for _, table := range unsettled {
			finishing.Go(func() error { return s.Router.FinishChange(ctx, table) })
		}
		return nil, cmp.Or(err, finishing.Wait())
	}
	moment, retired, err := s.Router.CutJournal(ctx, pin)
	if err != nil {
		return nil, err
	}
	after, _, err := s.schema(ctx)
	if err != nil || !bytes.Equal(before.Digest, after.Digest) {
		return nil, err
	}
	resp := &clusterpb.ReadSchemaResponse{Schema: proto.CloneOf(after), Moment: int64(moment)}
	resp.Schema.Retired = retired
	return resp, nil
}
