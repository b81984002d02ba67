package restclient

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// idleLimit is below the 5 s after which Node.js, and so Azurite, closes a connection.
const idleLimit = 4 * time.Second

// connection is the transport for one caller: an HTTP/1.1 connection, which it opens again whenever it has to.
// It does on the caller's goroutine, with one write, what http.Transport hands between three goroutines.
// In bench's BenchmarkREST, a small request and its handler take about 37 µs of CPU this way, and 64 µs through a Transport.
type connection struct {
	Options
	endpoint *url.URL

	conn     net.Conn
	reader   *bufio.Reader
	unwatch  func() bool
	lastUsed time.Time
	out      []byte
	in       bytes.Buffer
}

// exchange keeps a connection no longer than the ctx with which it was opened.
func (c *connection) exchange(ctx context.Context, m message) (Answer, error) {
	if c.conn == nil || time.Since(c.lastUsed) > idleLimit {
		if err := c.open(ctx); err != nil {
			return Answer{}, err
		}
	}
	a, err := c.roundTrip(m)
	if c.lastUsed = time.Now(); err != nil {
		c.Close()
		return a, cmp.Or(ctx.Err(), err)
	}
	return a, nil
}

func (c *connection) open(ctx context.Context) error {
	c.Close()
	dialer := &net.Dialer{Timeout: c.Timeout}
	dial := dialer.DialContext
	if c.endpoint.Scheme == "https" {
		dial = (&tls.Dialer{NetDialer: dialer, Config: c.TLS}).DialContext
	}
	conn, err := dial(ctx, "tcp", net.JoinHostPort(c.endpoint.Hostname(), cmp.Or(c.endpoint.Port(), c.endpoint.Scheme)))
	if err != nil {
		return err
	}
	c.conn, c.reader = conn, bufio.NewReaderSize(conn, 16<<10)
	c.unwatch = context.AfterFunc(ctx, func() { _ = conn.Close() })
	return nil
}

func (c *connection) Close() {
	if c.conn != nil {
		c.unwatch()
		_ = c.conn.Close() // No answer is awaited.
		c.conn = nil
	}
}

func (c *connection) roundTrip(m message) (Answer, error) {
	out := appendAll(c.out[:0], m.method, " ", m.target, " HTTP/1.1\r\nHost: ", c.endpoint.Host, "\r\n")
	for _, field := range m.header {
		out = appendAll(out, field.Name, ": ", field.Value, "\r\n")
	}
	if m.body != nil {
		out = appendAll(out, "Content-Length: ", strconv.Itoa(len(m.body)), "\r\n")
	}
	c.out = append(append(out, "\r\n"...), m.body...)
	if err := c.conn.SetDeadline(time.Now().Add(c.Timeout)); err != nil {
		return Answer{}, err
	}
	if _, err := c.conn.Write(c.out); err != nil {
		return Answer{}, err
	}
	response, err := http.ReadResponse(c.reader, nil) //nolint:bodyclose // It is read to its end, or its connection is closed.
	if err != nil {
		return Answer{}, err
	}
	if response.Close {
		defer c.Close()
	}
	c.in.Reset()
	return c.readAnswer(response, &c.in)
}
