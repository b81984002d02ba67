package conns

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"time"
)

// epoch makes times fit an atomic, and keeps them monotonic.
var epoch = time.Now()

// Conn is a connection that a Limiter may close, unless a call is under way. Begin, Resume, End and Crowded take
// a nil Conn for one that has no limit.
type Conn struct {
	net.Conn
	limiter *Limiter
	weight  int

	trusted, reading atomic.Bool
	calls            atomic.Int32
	usedAt           atomic.Int64
}

func newConn(l *Limiter, raw net.Conn, weight int) *Conn {
	c := &Conn{Conn: raw, limiter: l, weight: weight}
	c.usedAt.Store(int64(time.Since(epoch)))
	return c
}

// Of returns the Conn that conn is or wraps, or nil. Wrappers have a NetConn method, as a TLS connection does.
func Of(conn net.Conn) *Conn {
	for {
		switch c := conn.(type) {
		case *Conn:
			return c
		case interface{ NetConn() net.Conn }:
			conn = c.NetConn()
		default:
			return nil
		}
	}
}

type connKey struct{}

// WithConn is an http.Server's ConnContext, for From.
func WithConn(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, Of(conn))
}

// From returns the connection of an HTTP request's context, or nil.
func From(ctx context.Context) *Conn {
	conn, _ := ctx.Value(connKey{}).(*Conn)
	return conn
}

// Begin keeps the connection open until End. It is for a call whose caller has shown who it is.
func (c *Conn) Begin() {
	if c != nil {
		c.calls.Add(1)
		c.trusted.Store(true)
	}
}

// Resume is for a call whose caller is not yet known. If an earlier one on the connection has shown who it is,
// it does as Begin does, and reports true.
func (c *Conn) Resume() bool {
	if c == nil || !c.trusted.Load() {
		return false
	}
	c.Begin()
	return true
}

// End undoes one Begin.
func (c *Conn) End() {
	if c != nil {
		c.usedAt.Store(int64(time.Since(epoch)))
		c.calls.Add(-1)
	}
}

// Crowded reports whether a new connection is waiting to be admitted.
func (c *Conn) Crowded() bool { return c != nil && c.limiter.waiting.Load() > 0 }

func (c *Conn) idle() time.Duration { return time.Since(epoch) - time.Duration(c.usedAt.Load()) }

func (c *Conn) Read(p []byte) (int, error) {
	c.reading.Store(true)
	defer c.reading.Store(false)
	return c.Conn.Read(p)
}

// CloseWrite lets net/http end its last answer without a reset.
func (c *Conn) CloseWrite() error {
	if tcp, ok := c.Conn.(*net.TCPConn); ok {
		return tcp.CloseWrite()
	}
	return errors.ErrUnsupported
}

// Close returns the connection's weight to the Limiter, once its descriptor is free.
func (c *Conn) Close() error {
	defer c.limiter.forget(c)
	return c.Conn.Close()
}
