// Package conns limits the connections that a node accepts.
package conns

import (
	"cmp"
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"trestle/proto/wait"
)

const (
	// A full Limiter replaces up to this many connections a second, which soon clears the system's backlog.
	turnover = 2048
	// A stranger, which is a connection that has yet to authenticate, is safe from eviction for this long.
	// The exception is one that sends nothing while strangers fill half of the capacity.
	authenticationTimeout = 5 * time.Second
)

// Limiter keeps connections within a capacity. When it is full it closes one to make room: a stranger's if it can,
// and otherwise the one that has been idle longest. While all are in use, newcomers wait in the system's backlog.
type Limiter struct {
	capacity int
	// grace is how long a connection has to show who it is, or to send its next request.
	grace   time.Duration
	waiting atomic.Int32
	evicted atomic.Uint64

	mu   sync.Mutex
	used int
	open map[*Conn]struct{}
}

// NewLimiter returns a Limiter, which several listeners may share.
func NewLimiter(capacity int) *Limiter {
	return &Limiter{capacity: capacity, grace: time.Duration(capacity) * time.Second / turnover, open: make(map[*Conn]struct{})}
}

// Register adds the Limiter's metrics to a registry.
func (l *Limiter) Register(registry prometheus.Registerer, port string) {
	with, labels := promauto.With(registry), prometheus.Labels{"port": port}
	with.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "trestle_connections_used_ratio", Help: "How much of a port's limit on connections is in use.", ConstLabels: labels,
	}, func() float64 {
		l.mu.Lock()
		defer l.mu.Unlock()
		return float64(l.used) / float64(l.capacity)
	})
	with.NewCounterFunc(prometheus.CounterOpts{
		Name: "trestle_connections_evicted_total", Help: "Idle connections that were closed to make room for new ones.", ConstLabels: labels,
	}, func() float64 { return float64(l.evicted.Load()) })
}

// Admit waits for room for a connection that counts as weight. If ctx ends first, it closes the connection.
func (l *Limiter) Admit(ctx context.Context, raw net.Conn, weight int) (*Conn, error) {
	for {
		conn, victim := l.tryAdmit(raw, weight)
		if conn != nil {
			return conn, nil
		}
		if victim != nil {
			l.evicted.Add(1)
			_ = victim.Close() // It is gone either way.
			continue
		}
		l.waiting.Add(1)
		wait.Pause(ctx, min(l.grace/2, 10*time.Millisecond))
		if l.waiting.Add(-1); ctx.Err() != nil {
			_ = raw.Close() // Nothing was read from it.
			return nil, net.ErrClosed
		}
	}
}

func (l *Limiter) tryAdmit(raw net.Conn, weight int) (admitted, victim *Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.used+weight > l.capacity {
		return nil, l.victim()
	}
	conn := newConn(l, raw, weight)
	l.open[conn], l.used = struct{}{}, l.used+weight
	return conn, nil
}

// victim looks at every connection, so that a request need not keep a list in order.
func (l *Limiter) victim() *Conn {
	var stale, silent, known *Conn
	strangers := 0
	for c := range l.open {
		trusted, idle := c.trusted.Load(), c.idle()
		if !trusted {
			strangers += c.weight
		}
		switch {
		case c.calls.Load() > 0 || idle < l.grace:
		case trusted:
			known = longerIdle(known, c)
		case idle > authenticationTimeout:
			stale = longerIdle(stale, c)
		case c.reading.Load():
			silent = longerIdle(silent, c)
		}
	}
	// A few new strangers are probably slow clients, and are spared. If there are many, one of them can soon be evicted.
	if strangers > l.capacity/2 {
		return cmp.Or(stale, silent)
	}
	return cmp.Or(stale, known)
}

func longerIdle(a, b *Conn) *Conn {
	if a != nil && a.usedAt.Load() <= b.usedAt.Load() {
		return a
	}
	return b
}

func (l *Limiter) forget(c *Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, open := l.open[c]; open {
		delete(l.open, c)
		l.used -= c.weight
	}
}

// Listen returns a listener whose connections are Conns, and each count as weight.
func (l *Limiter) Listen(inner net.Listener, weight int) net.Listener {
	ctx, cancel := context.WithCancel(context.Background())
	return &listener{inner, l, weight, ctx, cancel}
}

type listener struct {
	net.Listener
	limiter *Limiter
	weight  int
	ctx     context.Context
	cancel  context.CancelFunc
}

func (l *listener) Accept() (net.Conn, error) {
	raw, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	conn, err := l.limiter.Admit(l.ctx, raw, l.weight)
	if err != nil {
		return nil, err
	}
	return conn, nil
}

func (l *listener) Close() error {
	l.cancel()
	return l.Listener.Close()
}

// A REST connection's buffers and stack take about restBytes, and a gRPC one's GRPCWeight times that.
const (
	restBytes  = 32 << 10
	GRPCWeight = 2
)

// Limits is how many connections each port may have. REST and gRPC share Clients.
type Limits struct{ Clients, Cluster, Admin, Gossip int }

// LimitsFor returns the limits for a process that has some bytes for its clients' connections.
func LimitsFor(bytes int64) Limits { return limitsWithin(bytes, maxOpenFiles()) }

// limitsWithin leaves over two fifths of the descriptors: a quarter of all for the store, and the rest for
// connections to other nodes, snapshots, temporary files and the listeners themselves.
func limitsWithin(bytes int64, files int) Limits {
	return Limits{
		Clients: max(2*GRPCWeight, min(int(bytes/restBytes), files*3/8)),
		Cluster: max(8, min(1024, files/8)),
		Admin:   max(4, min(128, files/16)),
		Gossip:  max(2, min(32, files/32)),
	}
}
