// Package gossip finds the other nodes and keeps track of their addresses. It reports which nodes seem alive, and decides nothing.
package gossip

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"
)

const (
	label          = "trestle"
	probeInterval  = time.Second
	gossipInterval = 100 * time.Millisecond
	streamTimeout  = 3 * time.Second
	leaveTimeout   = 3 * gossipInterval
	maxIDBytes     = 64
)

// ErrPort is in the chain of Start's error if the port can't be opened.
var ErrPort = errors.New("the gossip port cannot be used")

// Member is a node as gossip knows it.
type Member struct {
	Node string
	// Cluster is empty until the node belongs to one.
	Cluster string
	// Addr is the HOST:PORT of the node's cluster gRPC.
	Addr string
}

// Config describes this node.
type Config struct {
	Node, Cluster string
	// BindHost is the address to listen on.
	BindHost string
	// AdvertiseHost is where others reach this node. It defaults to BindHost or, if that is every interface,
	// to a private address of this machine.
	AdvertiseHost string
	// Port is gossip's own, for TCP and UDP. With 0 it is any free port.
	Port int
	// ClusterPort is that of cluster gRPC.
	ClusterPort int
	// Join holds the HOST:PORT of other nodes' gossip. A host name may stand for several nodes.
	Join []string
	// Remembered holds where nodes' gossip was in an earlier run. They may well have moved.
	Remembered []string
	// Keys encrypt all gossip: the first for sending, and any for receiving.
	Keys [][]byte
	// Admit, if set, waits until there is room for a connection, or closes it.
	Admit  func(context.Context, net.Conn) (net.Conn, error)
	Logger *slog.Logger
}

// Gossip is this node's view of the others. It is safe for concurrent use.
type Gossip struct {
	roster *roster
	list   *memberlist.Memberlist
	logger *slog.Logger

	ctx    context.Context // ends at Close
	cancel context.CancelFunc
	mu     sync.Mutex // orders SetCluster and Close
}

// Start listens, and looks for the other nodes in the background.
func Start(cfg Config) (*Gossip, error) {
	if cfg.Node == "" || len(cfg.Node) > maxIDBytes || len(cfg.Cluster) > maxIDBytes {
		return nil, fmt.Errorf("gossip needs a node id, and ids of at most %d bytes", maxIDBytes)
	}
	if len(cfg.Keys) == 0 {
		return nil, errors.New("gossip needs the cluster secret")
	}
	keyring, err := memberlist.NewKeyring(cfg.Keys, cfg.Keys[0])
	if err != nil {
		return nil, fmt.Errorf("gossip keys: %w", err)
	}
	bind, advertise, err := chooseAddresses(cfg.BindHost, cfg.AdvertiseHost)
	if err != nil {
		return nil, err
	}
	g := &Gossip{logger: cmp.Or(cfg.Logger, slog.Default())}
	g.ctx, g.cancel = context.WithCancel(context.Background())

	c := memberlist.DefaultLANConfig()
	// memberlist refuses a known name at a new address, so each boot has a name of its own.
	c.Name = cfg.Node + "-" + rand.Text()[:12]
	c.Label, c.Keyring = label, keyring
	c.BindAddr, c.BindPort = bind, cfg.Port
	c.AdvertiseAddr, c.AdvertisePort = advertise, cfg.Port
	c.ProbeInterval, c.GossipInterval, c.TCPTimeout = probeInterval, gossipInterval, streamTimeout
	c.EnableCompression = false // Messages are small, and each would allocate a compressor.
	logs := &logBridge{logger: g.logger, stopped: g.ctx.Done(), warnedAt: map[string]time.Time{}}
	c.Logger = log.New(logs, "", 0)

	created := make(chan struct{})
	defer close(created)
	g.roster = newRoster(c.Name, metadata{Node: cfg.Node, Cluster: cfg.Cluster, ClusterPort: cfg.ClusterPort}, logs, func(p *peer) {
		<-created
		g.followPeer(p)
	})
	c.Delegate, c.Events, c.Ping = delegate{g.roster}, delegate{g.roster}, delegate{g.roster}
	transport, err := listen(c, cfg.Admit)
	if err == nil {
		c.Transport = transport
		g.list, err = memberlist.Create(c) // If it fails, it shuts the transport down.
	}
	if err != nil {
		g.cancel()
		// memberlist flattens the cause into text, behind a prefix.
		if _, cause, ok := strings.Cut(err.Error(), ": listen "); ok {
			return nil, fmt.Errorf("%w: listen %s", ErrPort, cause)
		}
		return nil, fmt.Errorf("start gossip: %w", err)
	}
	for _, seed := range cfg.Join {
		go g.followSeed(seed)
	}
	for _, seed := range cfg.Remembered {
		go g.tryRemembered(seed)
	}
	return g, nil
}

// Members returns the nodes that are thought to be alive, this one included, sorted by id.
func (g *Gossip) Members() []Member { return g.roster.members() }

// Resolve returns the last known address of a node's cluster gRPC, even if the node is suspected or lately dead.
func (g *Gossip) Resolve(node string) (addr string, ok bool) { return g.roster.resolve(node) }

// Changed returns a channel that is closed at the next change of Members or of an address.
func (g *Gossip) Changed() <-chan struct{} { return g.roster.changed.Next() }

// SetCluster tells the others which cluster this node belongs to. It does not wait for them to hear.
func (g *Gossip) SetCluster(id string) {
	if len(id) > maxIDBytes {
		panic(fmt.Sprintf("a cluster id of %d bytes is over the limit of %d", len(id), maxIDBytes))
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.roster.setCluster(id)
	// memberlist drops an update that races with its refuting a suspicion.
	for g.ctx.Err() == nil && !g.roster.isPublished() {
		_ = g.list.UpdateNode(time.Nanosecond) // Its only error is that the broadcast is still going on.
	}
}

// Close tells the others that this node is leaving, and stops.
func (g *Gossip) Close() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.ctx.Err() != nil {
		return nil
	}
	g.cancel()
	_ = g.list.Leave(leaveTimeout) // Those who miss the news find out by probing.
	return g.list.Shutdown()
}
