package bench

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"hash"
	"io"
	"net"
	"net/http"
	"strconv"
	"time"
)

const (
	// idleLimit is below the 5 s after which Node.js, and so Azurite, closes a connection.
	idleLimit = 4 * time.Second
	// maxAnswerBytes is above a page of the largest entities.
	maxAnswerBytes = 2 * PageRows * MaxEntitySize
)

// request is sent with the headers that every request has, and those in header, each ending in CRLF.
type request struct {
	method, path, query, header string
	body                        []byte
}

// answer is good until the next request.
type answer struct {
	status int
	header http.Header
	body   []byte
}

// connection sends signed requests over one HTTP/1.1 connection, which it opens again whenever it has to.
// It does on the caller's goroutine, with one write, what http.Transport hands between three.
type connection struct {
	account   account
	tlsConfig *tls.Config
	basePath  string

	conn     net.Conn
	reader   *bufio.Reader
	unwatch  func() bool
	lastUsed time.Time
	out      []byte
	in       bytes.Buffer

	// signature is that of signedPath in the second signedAt.
	mac              hash.Hash
	signedAt         int64
	date, signedPath string
	signature        []byte
}

func newConnection(a account, tlsConfig *tls.Config) *connection {
	return &connection{account: a, tlsConfig: tlsConfig, basePath: a.endpoint.EscapedPath(), mac: hmac.New(sha256.New, a.key)}
}

// do never sends a request twice. The connection lasts no longer than the ctx with which it was opened.
func (c *connection) do(ctx context.Context, r request) (answer, error) {
	now := time.Now()
	if c.conn == nil || now.Sub(c.lastUsed) > idleLimit {
		if err := c.open(ctx); err != nil {
			return answer{}, err
		}
	}
	a, err := c.exchange(c.format(r, now), now.Add(RequestTimeout))
	if err != nil {
		c.Close()
		return answer{}, cmp.Or(ctx.Err(), err)
	}
	c.lastUsed = time.Now()
	return a, nil
}

func (c *connection) open(ctx context.Context) (err error) {
	c.Close()
	endpoint, dialer := c.account.endpoint, &net.Dialer{Timeout: RequestTimeout}
	dial := dialer.DialContext
	if endpoint.Scheme == "https" {
		dial = (&tls.Dialer{NetDialer: dialer, Config: c.tlsConfig}).DialContext
	}
	conn, err := dial(ctx, "tcp", net.JoinHostPort(endpoint.Hostname(), cmp.Or(endpoint.Port(), endpoint.Scheme)))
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

func (c *connection) exchange(message []byte, deadline time.Time) (answer, error) {
	if err := c.conn.SetDeadline(deadline); err != nil {
		return answer{}, err
	}
	if _, err := c.conn.Write(message); err != nil {
		return answer{}, err
	}
	response, err := http.ReadResponse(c.reader, nil) //nolint:bodyclose // It is read to its end, or its connection is closed.
	if err != nil {
		return answer{}, err
	}
	c.in.Reset()
	if size, err := c.in.ReadFrom(io.LimitReader(response.Body, maxAnswerBytes)); err != nil {
		return answer{}, err
	} else if size == maxAnswerBytes {
		return answer{}, fmt.Errorf("an answer takes %d bytes or more", maxAnswerBytes)
	}
	if response.Close {
		c.Close()
	}
	return answer{response.StatusCode, response.Header, c.in.Bytes()}, nil
}

func (c *connection) format(r request, now time.Time) []byte {
	c.sign(r.path, now)
	out, separator := appendAll(c.out[:0], r.method, " ", c.basePath, r.path), "?"
	for _, query := range []string{r.query, c.account.sas} {
		if query != "" {
			out, separator = appendAll(out, separator, query), "&"
		}
	}
	out = appendAll(out, " HTTP/1.1\r\nHost: ", c.account.endpoint.Host, "\r\nx-ms-date: ", c.date,
		"\r\nx-ms-version: 2019-02-02\r\nDataServiceVersion: 3.0\r\n", acceptJSON, r.header)
	if c.account.sas == "" {
		out = append(appendAll(out, "Authorization: SharedKeyLite ", c.account.name, ":"), c.signature...)
		out = append(out, "\r\n"...)
	}
	if r.body != nil {
		out = appendAll(out, "Content-Length: ", strconv.Itoa(len(r.body)), "\r\n")
	}
	c.out = append(append(out, "\r\n"...), r.body...)
	return c.out
}

func (c *connection) sign(path string, now time.Time) {
	if second := now.Unix(); second != c.signedAt {
		c.signedAt, c.date = second, now.UTC().Format(http.TimeFormat)
	} else if path == c.signedPath {
		return
	}
	c.out = appendAll(c.out[:0], c.date, "\n/", c.account.name, c.basePath, path)
	c.mac.Reset()
	c.mac.Write(c.out)
	c.signedPath, c.signature = path, base64.StdEncoding.AppendEncode(c.signature[:0], c.mac.Sum(c.out[:0]))
}

func appendAll(to []byte, pieces ...string) []byte {
	for _, piece := range pieces {
		to = append(to, piece...)
	}
	return to
}
