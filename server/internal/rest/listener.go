package rest

import (
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"trestle/router/admission"
	"trestle/server/internal/odata"
)

const (
	// freeHeaderBytes is already charged to each connection. It is enough for a TLS handshake and a whole record.
	freeHeaderBytes = 24 << 10
	// net/http holds headers several times over: as they came, as text, and decoded.
	headerCopies       = 4
	headerStallTimeout = 2 * time.Second
)

// ChargeHeaders wraps the listener of a [NewServer], so that large headers wait for memory from the uploads' pool.
// A handler could not do that, since net/http reads all of the headers before it calls one.
func ChargeHeaders(listener net.Listener, uploads *admission.Pool) net.Listener {
	return headerListener{listener, uploads}
}

type headerListener struct {
	net.Listener
	uploads *admission.Pool
}

func (l headerListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &headerConn{Conn: conn, uploads: l.uploads}, nil
}

type headerConn struct {
	net.Conn
	uploads *admission.Pool
	// serving is set from the end of a request's headers to the end of its answer.
	serving atomic.Bool

	mu      sync.Mutex
	read    int64
	ticket  admission.Ticket
	watch   *admission.Watch
	refused bool
}

func (c *headerConn) NetConn() net.Conn { return c.Conn }

// CloseWrite lets net/http end its last answer without a reset.
func (c *headerConn) CloseWrite() error {
	if conn, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return nil
}

func (c *headerConn) Read(p []byte) (int, error) {
	if c.serving.Load() {
		return c.Conn.Read(p)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.read > freeHeaderBytes && c.watch == nil {
		if c.refused = c.refused || c.charge() != nil; c.refused {
			// For this kind of error net/http writes nothing, and so leaves the answer to followState.
			return 0, &net.OpError{Op: "read", Net: "tcp", Err: admission.ErrFull}
		}
	}
	n, err := c.Conn.Read(p)
	if c.read += int64(n); c.watch != nil {
		c.watch.Moved(n)
	}
	return n, err
}

func (c *headerConn) charge() (err error) {
	host, _, _ := net.SplitHostPort(c.RemoteAddr().String())
	c.ticket, err = c.uploads.Admit(context.Background(), admission.Claim{Owner: "headers " + host, Amount: headerCopies * maxHeaderBytes})
	if err == nil {
		c.watch = c.uploads.Watch(headerStallTimeout, headerTimeout, func(bool) { _ = c.SetReadDeadline(time.Now()) })
	}
	return err
}

// followState is an http.Server's ConnState.
func followState(conn net.Conn, state http.ConnState) {
	inner := conn
	if secured, ok := conn.(*tls.Conn); ok {
		inner = secured.NetConn()
	}
	if c, ok := inner.(*headerConn); ok && c.enter(state) {
		refuseHeaders(conn, inner)
	}
}

// refuseHeaders answers a request that no handler will see, and lets the client finish sending it.
func refuseHeaders(conn, inner net.Conn) {
	body := odata.Error(admission.ErrFull.Code, admission.ErrFull.Message)
	answer := http.Response{
		StatusCode: http.StatusServiceUnavailable, ProtoMajor: 1, ProtoMinor: 1, Close: true,
		Header: http.Header{"Content-Type": {odata.MinimalMetadata.ContentType()}, "X-Ms-Error-Code": {string(admission.ErrFull.Code)}},
		Body:   io.NopCloser(bytes.NewReader(body)), ContentLength: int64(len(body)),
	}
	if conn.SetDeadline(time.Now().Add(discardTimeout)) == nil && answer.Write(conn) == nil {
		_, _ = io.CopyN(io.Discard, inner, maxDiscardBytes) // The connection closes whatever happens.
	}
}

// enter records a change of state. It reports whether a request has begun whose headers were refused for lack of memory.
func (c *headerConn) enter(state http.ConnState) (refused bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.watch != nil {
		c.watch.Stop()
	}
	if c.serving.Store(state == http.StateActive); state == http.StateActive {
		c.ticket.Set(min(c.ticket.Amount(), headerCopies*c.read))
	} else {
		c.ticket.Release()
	}
	c.read, c.watch = 0, nil
	return c.refused && state == http.StateActive
}
