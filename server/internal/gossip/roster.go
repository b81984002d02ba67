package gossip

import (
	"cmp"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"trestle/proto/wait"
)

// boot is one run of a node, and one member to memberlist.
type boot struct {
	Member
	name, gossipAddr string
}

// peer is what is known of one node id.
//
// After a quick restart, memberlist takes both the old boot and the new for alive, and rumour alone cannot say
// which is later: clocks may be wrong, and rumours come in any order. But only a running boot can answer
// directly. So the current boot is the one that last did, and every other is called to see whether it answers.
type peer struct {
	current boot
	// heardAt is when current last answered directly, or zero if it is only rumoured.
	heardAt time.Time
	// lostAt is when current was given up for dead.
	lostAt time.Time
	// alive holds the boots that memberlist takes for alive, by name.
	alive map[string]boot
	// news is signalled when there may be someone to call.
	news chan struct{}
}

func (p *peer) isAlive() bool {
	_, ok := p.alive[p.current.name]
	return ok
}

// roster reduces memberlist's boots to nodes. memberlist calls it with its own lock held, so it never calls back.
type roster struct {
	name    string // of this boot
	logs    *logBridge
	follow  func(*peer) // runs in a goroutine of its own for each other node
	changed wait.Signal

	mu    sync.Mutex
	local metadata
	peers map[string]*peer // by node id, this node included
}

func newRoster(name string, local metadata, logs *logBridge, follow func(*peer)) *roster {
	return &roster{name: name, local: local, logs: logs, follow: follow, peers: map[string]*peer{}}
}

// observe records memberlist's report that a boot is alive or dead.
func (r *roster) observe(b boot, alive bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if b.Node == r.local.Node && b.name != r.name {
		return
	}
	p := r.peers[b.Node]
	if p == nil {
		p = &peer{alive: map[string]boot{}, news: make(chan struct{}, 1)}
		r.peers[b.Node] = p
		if b.name != r.name {
			go r.follow(p)
		}
	}
	r.update(p, func() {
		if alive {
			p.alive[b.name] = b
		} else {
			delete(p.alive, b.name)
		}
		if b.name == p.current.name {
			p.current = b
		}
		if p.heardAt.IsZero() && !p.isAlive() {
			for _, rumoured := range p.alive {
				p.current = rumoured
			}
		}
	})
	select {
	case p.news <- struct{}{}:
	default:
	}
}

// hear notes that a boot has just answered directly.
func (r *roster) hear(node, name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if node == r.local.Node && name != r.name {
		r.logs.warn("another running node has this node's id: was the data directory copied?", "node", node)
	}
	if p := r.peers[node]; p != nil {
		if b, ok := p.alive[name]; ok {
			r.update(p, func() { p.current, p.heardAt = b, time.Now() })
		}
	}
}

// update makes a change to a peer, and announces it if it shows.
func (r *roster) update(p *peer, change func()) {
	before, wasAlive := p.current, p.isAlive()
	change()
	if p.current == before && p.isAlive() == wasAlive {
		return
	}
	r.changed.Raise()
	switch {
	case p.current.name == r.name:
	case !p.isAlive():
		p.lostAt = time.Now()
		r.logs.log(slog.LevelInfo, "a node is gone", "peer", p.current.Node, "address", p.current.Addr)
	case !wasAlive || p.current.name != before.name:
		r.logs.log(slog.LevelInfo, "a node is up", "peer", p.current.Node, "address", p.current.Addr)
	}
}

// addressesToCall returns the gossip addresses at which a call would tell something new about a peer.
func (r *roster) addressesToCall(p *peer) []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	var addrs []string
	// Probes go round the members in turn. A longer silence may mean a new boot that knows of nobody to call.
	silent := time.Since(p.heardAt) > time.Duration(r.countAlive())*probeInterval
	for _, b := range p.alive {
		if b.name != p.current.name || silent {
			addrs = append(addrs, b.gossipAddr)
		}
	}
	if !p.isAlive() && r.isCalled(p) {
		addrs = append(addrs, p.current.gossipAddr)
	}
	slices.Sort(addrs)
	return slices.Compact(addrs)
}

// forget drops a peer that is long dead and no longer called, and reports whether it did. Each restart of a
// router-only node leaves one. If it does come back, it is a new peer.
func (r *roster) forget(p *peer) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(p.alive) > 0 || time.Since(p.lostAt) < forgetAfter || r.isCalled(p) {
		return false
	}
	maps.DeleteFunc(r.peers, func(_ string, other *peer) bool { return other == p })
	return true
}

// isCalled reports whether a dead peer may yet answer at its last address. It needs r.mu.
func (r *roster) isCalled(p *peer) bool {
	return time.Since(p.lostAt) < giveUpAfter && !r.isTakenLocked(p.current.gossipAddr)
}

// countAlive needs r.mu.
func (r *roster) countAlive() (alive int) {
	for _, p := range r.peers {
		if p.isAlive() {
			alive++
		}
	}
	return alive
}

// isTaken reports whether a live node has the gossip address.
func (r *roster) isTaken(addr string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.isTakenLocked(addr)
}

func (r *roster) isTakenLocked(addr string) bool {
	for _, p := range r.peers {
		if p.isAlive() && p.current.gossipAddr == addr {
			return true
		}
	}
	return false
}

func (r *roster) members() []Member {
	r.mu.Lock()
	defer r.mu.Unlock()
	var members []Member
	for _, p := range r.peers {
		if p.isAlive() {
			members = append(members, p.current.Member)
		}
	}
	slices.SortFunc(members, func(a, b Member) int { return cmp.Compare(a.Node, b.Node) })
	return members
}

func (r *roster) resolve(node string) (string, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if p := r.peers[node]; p != nil {
		return p.current.Addr, true
	}
	return "", false
}

func (r *roster) localMetadata() metadata {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.local
}

func (r *roster) setCluster(id string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.local.Cluster = id
}

// isPublished reports whether memberlist has taken up the last setCluster.
func (r *roster) isPublished() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.peers[r.local.Node].current.Cluster == r.local.Cluster
}
