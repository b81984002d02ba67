package client

import (
	"context"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"trestle/proto/tablepb"
)

const (
	// A client looks for its nodes only once it has made this many calls, so that a brief one makes no more than it must.
	callsBeforeDiscovery = 8
	// It looks again this often while it is in use, and sooner if a node has failed or is unknown.
	discoveryInterval, hurriedInterval = 30 * time.Second, time.Second
	discoveryTimeout                   = time.Second
	// A connection to an address that a name has lost stays open this long, for its calls to finish.
	retiredLinkLife = time.Minute
)

// nodes knows which node is behind each of a client's endpoints, and behind each address of their names.
type nodes struct {
	given  []endpoint
	dial   func(e endpoint, address string) (*link, error)
	lookup func(ctx context.Context, host string) ([]string, error)

	known atomic.Pointer[directory]
	calls atomic.Uint64
	// next is when to look again, by clock. It is far off while a search is under way.
	next, lastSearch atomic.Int64

	// searching is held throughout a search.
	searching sync.Mutex

	// mu is held to replace known, or to close.
	mu     sync.Mutex
	closed bool
	// retired has the links that are about to be closed.
	retired map[*link]bool
}

// directory never changes once it is stored.
type directory struct {
	// links has one for each given endpoint, and then those of addresses that lead to further nodes.
	links []*link
	// byNode and healthy have one link to each node that has answered since it last failed.
	byNode  map[string]*link
	healthy []*link
	// several is set once two nodes have answered.
	several bool
}

var epoch = time.Now()

func clock() int64 { return int64(time.Since(epoch)) }

const never = 1 << 62

// several reports whether there are nodes to choose between. It is called once for each call, and keeps the directory fresh.
func (n *nodes) several() bool {
	if next := n.next.Load(); next != never && n.calls.Add(1) >= callsBeforeDiscovery && clock() >= next && n.next.CompareAndSwap(next, never) {
		go n.search()
	}
	return n.known.Load().several
}

// leader returns the link to a route's node, or nil.
func (n *nodes) leader(r *route) *link {
	if r == nil {
		return nil
	}
	return n.known.Load().byNode[r.node]
}

// any returns each healthy node's link in turn, or nil if there is no choice.
func (n *nodes) any() *link {
	if !n.several() {
		return nil
	}
	if healthy := n.known.Load().healthy; len(healthy) > 0 {
		return healthy[n.calls.Load()%uint64(len(healthy))]
	}
	return nil
}

// avoid keeps calls from choosing a link until its node has answered again.
func (n *nodes) avoid(failed *link) {
	n.mu.Lock()
	defer n.mu.Unlock()
	next := *n.known.Load()
	next.byNode = maps.Clone(next.byNode)
	maps.DeleteFunc(next.byNode, func(_ string, l *link) bool { return l == failed })
	next.healthy = slices.DeleteFunc(slices.Clone(next.healthy), func(l *link) bool { return l == failed })
	n.known.Store(&next)
	if due := n.next.Load(); due != never {
		n.next.CompareAndSwap(due, min(due, n.lastSearch.Load()+int64(hurriedInterval)))
	}
}

// refresh waits for a search, unless one has only just ended.
func (n *nodes) refresh(ctx context.Context) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		n.searching.Lock()
		defer n.searching.Unlock()
		if last := n.lastSearch.Load(); last == 0 || clock() > last+int64(hurriedInterval) {
			n.searchLocked()
		}
	}()
	select {
	case <-done:
	case <-ctx.Done():
	}
}

// search asks every link, and every address that has none, which node it leads to.
func (n *nodes) search() {
	n.searching.Lock()
	defer n.searching.Unlock()
	n.searchLocked()
}

func (n *nodes) searchLocked() {
	before := n.known.Load()
	candidates := append(slices.Clone(before.links[:len(n.given)]), n.resolve(before.links[len(n.given):])...)
	ids, asking := make([]string, len(candidates)), new(sync.WaitGroup)
	for i, l := range candidates {
		if len(candidates) > 1 {
			asking.Go(func() { ids[i] = l.identify() })
		}
	}
	asking.Wait()

	next, interval := &directory{byNode: make(map[string]*link)}, discoveryInterval
	for i, l := range candidates {
		isNew := ids[i] != "" && next.byNode[ids[i]] == nil
		if isNew {
			next.byNode[ids[i]], next.healthy = l, append(next.healthy, l)
		} else if ids[i] == "" && before.several {
			interval = hurriedInterval
		}
		if isNew || i < len(n.given) || ids[i] == "" && slices.Contains(before.links, l) {
			next.links = append(next.links, l)
		}
	}
	next.several = before.several || len(next.healthy) > 1
	n.replace(next, slices.Concat(before.links, candidates))
	n.lastSearch.Store(clock())
	n.next.Store(clock() + int64(interval))
}

// resolve returns a link for each address of the given names that have several. It reuses those that it is given.
func (n *nodes) resolve(open []*link) (links []*link) {
	for _, e := range n.given {
		host, port, _ := net.SplitHostPort(e.address)
		if _, err := netip.ParseAddr(host); err == nil {
			continue
		}
		ctx, cancel := context.WithTimeout(context.Background(), discoveryTimeout)
		addresses, err := n.lookup(ctx, host)
		if cancel(); err != nil {
			// The name may well be as it was.
			links = append(links, slices.DeleteFunc(slices.Clone(open), func(l *link) bool { return l.resolvedFrom != e.address })...)
			continue
		}
		for _, address := range addresses {
			address = net.JoinHostPort(address, port)
			if i := slices.IndexFunc(open, func(l *link) bool { return l.address == address }); i >= 0 {
				links = append(links, open[i])
			} else if len(addresses) == 1 {
				break
			} else if l, err := n.dial(e, address); err == nil {
				l.resolvedFrom, links = e.address, append(links, l)
			}
		}
	}
	return links
}

// identify returns "" if the node doesn't answer.
func (l *link) identify() string {
	ctx, cancel := context.WithTimeout(context.Background(), discoveryTimeout)
	defer cancel()
	var reply tablepb.IdentifyNodeResponse
	_, _ = l.send(ctx, &call{method: tablepb.TableService_IdentifyNode_FullMethodName, request: new(tablepb.IdentifyNodeRequest), reply: &reply})
	return reply.Node
}

// replace stores a directory, and closes those of some links that it leaves out.
func (n *nodes) replace(next *directory, links []*link) {
	n.mu.Lock()
	defer n.mu.Unlock()
	before := n.known.Swap(next)
	for _, l := range links {
		switch {
		case slices.Contains(next.links, l) && !n.closed || n.retired[l]:
		case n.closed || !slices.Contains(before.links, l):
			_ = l.Close() // It fails only if it is closed already.
		default:
			n.retired[l] = true
			time.AfterFunc(retiredLinkLife, func() {
				n.mu.Lock()
				defer n.mu.Unlock()
				delete(n.retired, l)
				_ = l.Close()
			})
		}
	}
}

func (n *nodes) close() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.closed = true
	for _, l := range slices.AppendSeq(slices.Clone(n.known.Load().links), maps.Keys(n.retired)) {
		_ = l.Close() // It fails only if it is closed already.
	}
}
