package inprocess

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"google.golang.org/grpc"
	"google.golang.org/grpc/test/bufconn"

	"trestle/partition"
	"trestle/partition/encryption"
	"trestle/proto/clusterpb"
	"trestle/proto/keys"
	"trestle/router"
	"trestle/server/internal/balance"
	"trestle/test/must"
)

const (
	account      = "tester"
	otherAccount = "neighbour"
	tableName    = "things"
)

// cluster is some nodes, named "1", "2" and so on, and a router that is apart from them all.
type cluster struct {
	t        *testing.T
	settings partition.Config
	logs     *logWatcher
	router   *router.Router
	merges   balance.MergePolicy
	// tellers has, by name, the other routers that make transactions.
	tellers sync.Map

	mu    sync.Mutex
	nodes map[string]*node
	// isolated nodes can't reach other nodes, though the router still reaches them.
	isolated map[string]bool
	severed  map[[2]string]bool
	sent     traffic
	// intercept, if set, stands between the router and the nodes.
	intercept func(req *clusterpb.CallRequest, call func() (*clusterpb.CallResponse, error)) (*clusterpb.CallResponse, error)
	// afterCall, if set, is told what a node has answered.
	afterCall func(node string, req *clusterpb.CallRequest, resp *clusterpb.CallResponse)
}

type node struct {
	*partition.Node
	disk *vfs.MemFS
	// beforeSync, if set, is called before each sync of a file or a folder.
	beforeSync atomic.Pointer[func()]
	server     *grpc.Server
	listener   *bufconn.Listener
	conns      sync.Map
}

// newCluster makes a cluster in which every node holds every range, and creates the table.
func newCluster(t *testing.T, nodes, ranges int, settings partition.Config) *cluster {
	return newClusterOfVersion(t, clusterpb.LatestVersion, nodes, ranges, settings)
}

func newClusterOfVersion(t *testing.T, version uint32, nodes, ranges int, settings partition.Config) *cluster {
	c := newEmptyCluster(t, settings)
	for i := range nodes {
		c.start(fmt.Sprint(i+1), vfs.NewCrashableMem())
	}
	first := c.genesis(ranges)
	first[0].GetSettings().Version = version
	for _, campaign := range []bool{false, true} {
		for _, id := range c.Nodes() {
			must.OK(t, c.node(id).Bootstrap(t.Context(), first, campaign))
		}
	}
	must.OK(t, c.router.CreateTable(t.Context(), account, tableName))
	return c
}

func newEmptyCluster(t *testing.T, settings partition.Config) *cluster {
	c := &cluster{t: t, settings: settings, logs: newLogWatcher(t), nodes: map[string]*node{}, isolated: map[string]bool{}, severed: map[[2]string]bool{}}
	t.Cleanup(func() {
		for _, id := range c.Nodes() {
			c.stop(c.detach(id))
		}
	})
	c.router = router.New(router.Config{Cluster: c})
	t.Cleanup(c.router.Close)
	return c
}

func (c *cluster) logger() *slog.Logger { return slog.New(c.logs) }

func (c *cluster) genesis(ranges int) []*clusterpb.Record {
	first := []*clusterpb.Record{
		{Kind: &clusterpb.Record_Settings{Settings: &clusterpb.Settings{Replicas: uint32(len(c.Nodes())), NextId: 1000, Version: clusterpb.LatestVersion}}},
		{Kind: &clusterpb.Record_Account{Account: &clusterpb.Account{Name: account}}},
		{Kind: &clusterpb.Record_Account{Account: &clusterpb.Account{Name: otherAccount}}},
	}
	for id, span := range append([]keys.Span{{}}, keys.EvenSpans(ranges)...) {
		descriptor := &clusterpb.RangeDescriptor{Id: uint64(id), Span: span.Proto(), Generation: 1}
		for i, node := range c.Nodes() {
			descriptor.Members = append(descriptor.Members, &clusterpb.Member{Node: node, Replica: uint64(i + 1), Voter: true})
		}
		first = append(first, &clusterpb.Record{Kind: &clusterpb.Record_Range{Range: descriptor}})
	}
	return first
}

// filesOf encrypts the disk of node 3, so that each test has both kinds, and the victim of power cuts is encrypted.
func filesOf(id string, disk vfs.FS) vfs.FS {
	if id != "3" {
		return disk
	}
	keys := must.Get(encryption.ParseKeys(strings.Repeat("a1", 32)))
	return must.Get(encryption.NewFS(disk, keys, keys.IDs(), nil))
}

func (c *cluster) start(id string, disk *vfs.MemFS) {
	n := &node{disk: disk, server: grpc.NewServer(grpc.MaxRecvMsgSize(64 << 20)), listener: bufconn.Listen(1 << 20)}
	cfg := c.settings
	cfg.ID, cfg.Logger = id, c.logger().With("node", id)
	cfg.FS = filesOf(id, errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if hook := n.beforeSync.Load(); hook != nil && (op.Kind == errorfs.OpFileSync || op.Kind == errorfs.OpFileSyncData) {
			(*hook)()
		}
		return nil
	})))
	cfg.CallLeader, cfg.CallNode = c.router.CallRange, c.Call
	if cfg.Coordinator == nil {
		cfg.Coordinator = c.router
	}
	cfg.LogBytes = cmp.Or(cfg.LogBytes, 1<<20)
	cfg.Dial = func(to string, _ partition.Lane) (grpc.ClientConnInterface, error) { return c.dial(id, n, to) }
	var err error
	n.Node, err = partition.Open(cfg)
	must.OK(c.t, err)
	n.Register(n.server)
	go func() { _ = n.server.Serve(n.listener) }()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.nodes[id] = n
}

func (c *cluster) node(id string) *node {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.nodes[id]
}

// detach takes a node off the network. Nothing that it does afterwards reaches anyone.
func (c *cluster) detach(id string) *node {
	c.mu.Lock()
	defer c.mu.Unlock()
	n := c.nodes[id]
	delete(c.nodes, id)
	return n
}

func (c *cluster) stop(n *node) {
	n.server.Stop()
	must.OK(c.t, n.Close())
	for _, conn := range n.conns.Range {
		_ = conn.(*grpc.ClientConn).Close()
	}
}

// cutPower stops the nodes at one moment, and returns their disks without what was not synced.
func (c *cluster) cutPower(ids ...string) map[string]*vfs.MemFS {
	cut, disks := map[string]*node{}, map[string]*vfs.MemFS{}
	for _, id := range ids {
		cut[id] = c.detach(id)
	}
	for id, n := range cut {
		disks[id] = n.disk.CrashClone(vfs.CrashCloneCfg{})
	}
	for _, n := range cut {
		c.stop(n)
	}
	return disks
}

func (c *cluster) restorePower(disks map[string]*vfs.MemFS) {
	for id, disk := range disks {
		c.start(id, disk)
	}
}

func (c *cluster) isolate(id string, isolated bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.isolated[id] = isolated
}

func (c *cluster) Self() string { return "router" }

func (c *cluster) Nodes() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Sorted(maps.Keys(c.nodes))
}

func (c *cluster) Call(ctx context.Context, id string, req *clusterpb.CallRequest) (*clusterpb.CallResponse, error) {
	if attempt := req.GetAttempt(); attempt != 0 {
		if s, ok := c.tellers.Load(id); ok {
			return s.(*teller).answer(ctx, attempt)
		}
		return running(c.router, attempt), nil
	}
	c.mu.Lock()
	n, intercept, after := c.nodes[id], c.intercept, c.afterCall
	c.mu.Unlock()
	if n == nil {
		return nil, router.ErrNotSent
	}
	call := func() (*clusterpb.CallResponse, error) {
		resp, err := n.Call(ctx, req)
		if c.node(id) != n {
			return nil, errCut
		}
		if after != nil && err == nil {
			after(id, req, resp)
		}
		return resp, err
	}
	if intercept != nil {
		return intercept(req, call)
	}
	return call()
}

func (c *cluster) setIntercept(intercept func(*clusterpb.CallRequest, func() (*clusterpb.CallResponse, error)) (*clusterpb.CallResponse, error)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.intercept = intercept
}

// locate returns what a node knows of a range.
func (c *cluster) locate(id string, rangeID uint64) *clusterpb.CallResponse {
	resp, _ := c.Call(c.t.Context(), id, &clusterpb.CallRequest{
		RangeId: rangeID, Kind: &clusterpb.CallRequest_Locate{Locate: &clusterpb.LocateRequest{}},
	})
	return resp
}

// leader waits for a node that is not isolated to lead a range.
func (c *cluster) leader(rangeID uint64) (leader string) {
	c.t.Helper()
	must.Await(c.t, "the range has a leader", func() bool {
		return slices.ContainsFunc(c.Nodes(), func(id string) bool {
			leads := c.locate(id, rangeID).GetLeader() == id
			c.mu.Lock()
			defer c.mu.Unlock()
			leader = id
			return leads && !c.isolated[id]
		})
	})
	return leader
}

func (c *cluster) others(id string) []string {
	return slices.DeleteFunc(c.Nodes(), func(other string) bool { return other == id })
}
