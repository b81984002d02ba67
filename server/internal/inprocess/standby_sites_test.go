package inprocess

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"google.golang.org/protobuf/proto"

	"trestle/partition"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/router"
	"trestle/server/internal/admin"
	"trestle/server/internal/peers"
	"trestle/server/internal/standby"
	"trestle/server/secret"
	"trestle/test/must"
)

// site is a cluster that can be a primary or a standby. It serves links on a real port.
type site struct {
	*cluster
	id, address string
	secrets     secret.Ring
	control     standby.Control
	source      *standby.Source
	// stopKeeper and destroy may be called twice.
	stopKeeper, destroy func()
	// beforeCopy, if set, is called before each range that a standby copies.
	beforeCopy atomic.Pointer[func(context.Context)]
	// tablesSent is the number in the last schema.
	tablesSent      atomic.Int64
	ignoresRenewals atomic.Bool
}

type watchedSource struct {
	*standby.Source
	of *site
}

func (w watchedSource) ReadSchema(ctx context.Context, req *clusterpb.ReadSchemaRequest) (*clusterpb.ReadSchemaResponse, error) {
	resp, err := w.Source.ReadSchema(ctx, req)
	w.of.tablesSent.Store(int64(len(resp.GetSchema().GetTables())))
	return resp, err
}

func (w watchedSource) Renew(ctx context.Context, req *clusterpb.RenewRequest) (*clusterpb.RenewResponse, error) {
	if w.of.ignoresRenewals.Load() {
		return new(clusterpb.RenewResponse), nil
	}
	return w.Source.Renew(ctx, req)
}

func asSite(c *cluster, id string) *site {
	s := &site{cluster: c, id: id, secrets: must.Get(secret.Parse(secret.Generate())), control: standby.Control{Router: c.router, Cluster: id}}
	readRange := func(ctx context.Context, node string, req *clusterpb.ReadRangeRequest, send func(*clusterpb.ReadRangeResponse) error) error {
		if hook := s.beforeCopy.Load(); hook != nil {
			(*hook)(ctx)
		}
		return c.node(node).ReadRange(ctx, req, send)
	}
	s.source = &standby.Source{Router: c.router, ClusterID: func() string { return id }, Backups: &admin.Backups{Admin: c.admin(), ReadRange: readRange}, Logger: c.logger()}
	s.serve()
	s.keep(c)
	return s
}

// serve undoes destroy.
func (s *site) serve() {
	server := must.Get(peers.NewServer(peers.ServerConfig{Secrets: s.secrets, Node: "1", Cluster: s.source.ClusterID, Catalog: s.source.Router.Catalog(), Trail: s.source.Router.Trail()}))
	clusterpb.RegisterLinkServiceServer(server, watchedSource{s.source, s})
	clusterpb.RegisterBackupServiceServer(server, s.source.Backups)
	listener := must.Get(net.Listen("tcp", cmp.Or(s.address, "127.0.0.1:0")))
	go func() { _ = server.Serve(listener) }()
	s.address, s.destroy = listener.Addr().String(), server.Stop
	s.t.Cleanup(s.destroy)
}

func (s *site) links() []*clusterpb.Link {
	must.OK(s.t, s.router.Sync(s.t.Context()))
	return s.router.Catalog().Links()
}

// newStandby has two ranges, and no account.
func newStandby(t *testing.T, settings partition.Config) *site {
	return newStandbyCalled(t, "west", settings)
}

func newStandbyCalled(t *testing.T, id string, settings partition.Config) *site {
	c := newEmptyCluster(t, settings)
	c.start("1", vfs.NewCrashableMem())
	first := slices.DeleteFunc(c.genesis(2), func(record *clusterpb.Record) bool { return record.GetAccount() != nil })
	for _, campaign := range []bool{false, true} {
		must.OK(t, c.node("1").Bootstrap(t.Context(), first, campaign))
	}
	return asSite(c, id)
}

// keep starts a Keeper, with a router of its own.
func (s *site) keep(via router.Cluster) {
	own := router.New(router.Config{Cluster: via})
	keeper := &standby.Keeper{Router: own, Leads: func() bool { return true }, ClusterID: func() string { return s.id }, Logger: s.logger()}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { keeper.Run(ctx) })
	s.stopKeeper = func() {
		cancel()
		running.Wait()
		own.Close()
	}
	s.t.Cleanup(s.stopKeeper)
}

// link names a node that can't be reached first.
func (s *site) link() *clusterpb.LinkCredential {
	link, credential := standby.NewLink(s.id, []string{"127.0.0.1:1", s.address})
	must.OK(s.t, s.control.CreateLink(s.t.Context(), link))
	return credential
}

func (s *site) follow(primary *site) *clusterpb.FollowResponse {
	s.t.Helper()
	resp, err := s.control.Follow(s.t.Context(), &clusterpb.FollowRequest{Credential: primary.link()})
	must.OK(s.t, err)
	return resp
}

func (s *site) record() *clusterpb.Site {
	must.OK(s.t, s.router.Sync(s.t.Context()))
	return s.router.Catalog().Site()
}

func (s *site) awaitSite(what string, done func(*clusterpb.Site) bool) {
	s.t.Helper()
	must.Eventually(s.t, what, func() error {
		if site := s.record(); !done(site) {
			return fmt.Errorf("the site is %v", s.control.Site(s.t.Context(), false).Site)
		}
		return nil
	})
}

// catchUp waits for the standby to have all that was done before the call.
func (s *site) catchUp() {
	s.t.Helper()
	now := int64(entity.TicksOf(time.Now()))
	s.awaitSite("the standby catches up", func(site *clusterpb.Site) bool { return site.Synced > now && !site.IsCopying() })
}

func (s *site) demote() {
	s.t.Helper()
	must.OK(s.t, s.control.Demote(s.t.Context()))
	s.awaitSite("the demotion", func(site *clusterpb.Site) bool { return site.Mode == clusterpb.Site_MODE_DEMOTED })
}

func (s *site) promote() entity.Ticks {
	s.t.Helper()
	must.OK(s.t, s.control.Promote(s.t.Context(), false))
	s.awaitSite("the promotion", func(site *clusterpb.Site) bool { return !site.ReadOnly() })
	return entity.Ticks(s.record().Synced)
}

// everything spells the accounts, the tables with their settings and their entities' ETags, and the names of deleted tables.
func (c *cluster) everything() (texts []string) {
	must.OK(c.t, c.router.Sync(c.t.Context()))
	catalog := c.router.Catalog()
	for _, a := range catalog.Accounts("", math.MaxInt) {
		texts = append(texts, a.String())
		for _, table := range catalog.DeletedTables(a.Name, "") {
			texts = append(texts, "deleted "+table.Name)
		}
	}
	for _, table := range catalog.AllTables() {
		settings := table.GetSettings()
		texts = append(texts, fmt.Sprint(table.Name, table.Protected, table.Policies, settings.GetIndexes(), settings.GetExpiry(), settings.GetHistory()))
		for q := (router.Query{}); ; {
			page := must.Get(c.router.Query(c.t.Context(), table.Account, table.Name, q))
			for _, e := range page.Entities {
				texts = append(texts, fmt.Sprint(e.PartitionKey, "/", e.RowKey, " ", e.Timestamp, " ", xxhash.Sum64(entity.EncodeProperties(e.Properties))))
			}
			if q.Token = page.Next; q.Token == (router.Token{}) {
				break
			}
		}
	}
	return texts
}

// dying is a Keeper's way to its cluster. It stops at one of the follower's commands, which stays on its way.
type dying struct {
	*cluster
	at func(*clusterpb.Command) bool

	mu   sync.Mutex
	late *clusterpb.CallRequest
}

func (d *dying) held() *clusterpb.CallRequest {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.late
}

func (d *dying) Call(ctx context.Context, id string, req *clusterpb.CallRequest) (*clusterpb.CallResponse, error) {
	d.mu.Lock()
	if cmd := req.GetCommand(); d.late == nil && cmd != nil && d.at(cmd) {
		d.late = proto.CloneOf(req)
	}
	dead := d.late != nil
	if d.mu.Unlock(); dead {
		return nil, errCut
	}
	return d.cluster.Call(ctx, id, req)
}
