// Package rest serves Azure Table storage's REST protocol. It decodes requests, has them authorized,
// hands them to the router and encodes the answers. Rules about the data itself live below it.
package rest

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"net/url"
	"runtime/debug"
	"strings"
	"time"

	"github.com/google/uuid"

	"trestle/proto/clusterpb"
	"trestle/proto/errcode"
	"trestle/router"
	"trestle/server/internal/auth"
	"trestle/server/internal/conns"
	"trestle/server/internal/inject"
	"trestle/server/internal/monitor"
)

const (
	maxBodyBytes = 4 << 20
	// maxHeaderBytes covers the request line too, with the longest filter wholly percent-encoded.
	maxHeaderBytes = 256 << 10

	headerTimeout   = 20 * time.Second
	requestTimeout  = 2 * time.Minute // To send a whole request.
	exchangeTimeout = 5 * time.Minute // To send a request and take its answer.
	idleTimeout     = 5 * time.Minute
)

// Options configures a server.
type Options struct {
	// TLS, if set, is for ServeTLS.
	TLS *tls.Config
	// Domain, if set, lets clients address an account as the host ACCOUNT.Domain.
	Domain string
	// AnyDomain lets them do so under every domain, for the accounts that exist.
	AnyDomain bool
	// TrustedProxies are the peers whose X-Forwarded-For and X-Forwarded-Proto are believed.
	TrustedProxies []netip.Prefix
	// KeyIsPublished says that a signature proves nothing, so a web page needs a CORS rule to write.
	KeyIsPublished bool
	Logger         *slog.Logger
	// Recorder is told of each request. With nil, requests are logged but their counts go nowhere.
	Recorder *monitor.Recorder
	// Injector is nil but in development.
	Injector *inject.Injector
}

// NewServer returns a server with its limits set. The caller serves it and shuts it down.
func NewServer(r *router.Router, a *auth.Authenticator, o Options) *http.Server {
	o.Logger = cmp.Or(o.Logger, slog.Default())
	if o.Recorder == nil {
		o.Recorder = monitor.NewRecorder(nil, o.Logger, 0)
	}
	o.Domain = strings.ToLower(strings.Trim(o.Domain, "."))
	// The limits count one request for each connection. So HTTP/2 gets one stream, and HTTP/1.1 is preferred.
	if o.TLS = o.TLS.Clone(); o.TLS != nil {
		o.TLS.NextProtos = []string{"http/1.1", "h2"}
	}
	stopping, stop := context.WithCancel(context.Background())
	server := &http.Server{
		TLSConfig: o.TLS,
		HTTP2: &http.HTTP2Config{
			MaxConcurrentStreams: 1, MaxReadFrameSize: 16 << 10, MaxReceiveBufferPerConnection: pieceBytes, MaxReceiveBufferPerStream: pieceBytes,
		},
		ConnContext:       conns.WithConn,
		ConnState:         followState,
		Handler:           &handler{r, a, stopping, o},
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       requestTimeout,
		WriteTimeout:      exchangeTimeout,
		IdleTimeout:       idleTimeout,
		ErrorLog:          monitor.HTTPErrorLog(o.Logger),
	}
	server.RegisterOnShutdown(stop)
	return server
}

type handler struct {
	router        *router.Router
	authenticator *auth.Authenticator
	// stopping ends when the server begins to shut down, which long polls must not hold up.
	stopping context.Context
	Options
}

// call is the state of one HTTP request.
type call struct {
	*handler
	http *http.Request
	id   string

	writer http.ResponseWriter
	began  time.Time
	// clientWait is the time spent waiting for the client.
	clientWait time.Duration
	seen       monitor.Request
	// ctx has the one time limit of all the server's work on the request.
	ctx    context.Context
	cancel context.CancelFunc

	address
	peer auth.Peer
	// grant is seen's.
	grant *auth.Grant
	room  *router.Room
	// conn is set once the caller is authenticated.
	conn      *conns.Conn
	corsRules []*corsRule
	// confirmed is the table as the catalog's leader returned it, if this request had to ask.
	confirmed *clusterpb.Table
	// challenged says that the request is refused for want of a good bearer token.
	challenged bool
	speaksXML  bool
	bodyRead   bool
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c := &call{handler: h, http: r, writer: w, began: time.Now(), id: uuid.NewString(), bodyRead: r.ContentLength == 0}
	c.grant, c.seen.ID = &c.seen.Grant, c.id
	defer c.release()
	c.beginSpan()
	answer, err := c.serve()
	if err != nil {
		answer = c.failure("", errcode.From(err))
	}
	c.describeSpan(answer)
	c.record()
	c.send(answer)
}

func (c *call) release() {
	c.room.Release()
	c.conn.End()
}

func (c *call) serve() (_ response, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			c.seen.Panic = fmt.Sprintf("%v\n%s", cause, debug.Stack())
			err = errcode.New(errcode.InternalError, "The server failed; its log has the cause under this RequestId.")
		}
	}()

	path, rawQuery := splitTarget(c.http.RequestURI)
	query, err := parseQuery(rawQuery)
	if err != nil {
		return response{}, err
	}
	c.speaksXML = query.Has("comp")
	c.peer = PeerOf(c.http, c.TrustedProxies)
	if c.address, err = c.addressOf(c.http.Host, path, query, c.peer.Secure); err != nil {
		return response{}, err
	}
	timeout := router.MaxTimeout
	if query.Has("timeout") {
		if timeout, err = parseTimeout(query.Get("timeout")); err != nil {
			return response{}, err
		}
	}
	c.ctx, c.cancel = context.WithDeadline(c.http.Context(), c.began.Add(timeout))
	defer func() { c.cancel() }()

	if err := c.fetchCORS(c.ctx); err != nil {
		return response{}, err
	}
	if c.http.Method == http.MethodOptions {
		return c.preflight()
	}
	if err := c.refuseCrossOriginPost(); err != nil {
		return response{}, err
	}
	c.seen.Claimed, c.seen.Address = c.account, c.peer.Addr
	revision := c.router.Catalog().Revision()
	if err := c.identify(path, query); err != nil {
		return response{}, err
	}
	c.conn = conns.From(c.ctx)
	c.conn.Begin()
	if err := c.checkVersion(); err != nil {
		return response{}, err
	}
	req, err := newRequest(c.http.Method, c.resourcePath, query, c.http.Header)
	if err != nil {
		return response{}, err
	}
	c.seen.Operation, c.seen.Table = req.operation(), req.Table
	c.routeSpan(req)
	if err := c.admit(req); err != nil {
		return response{}, err
	}
	if err := checkMD5(req.header, req.body); err != nil {
		return response{}, err
	}
	// A client can hold its body back for minutes, and must not outlast a revocation or an expiry that way.
	if c.router.Catalog().Revision() != revision || c.clientWait > 0 {
		if err := c.identify(path, query); err != nil {
			return response{}, err
		}
	}
	answer, err := c.route(c.seen.Context(c.room.Context(c.ctx)), req)
	// Nor may a reader that has waited get changes that were made after its credential's end.
	if err == nil && c.seen.Waited > 0 {
		if err = c.identify(path, query); err == nil {
			err = c.grant.Allow(auth.Query, auth.Table(req.Table))
		}
	}
	return answer, err
}

// identify finds what the caller may do now.
func (c *call) identify(path string, query url.Values) (err error) {
	c.seen.Account = ""
	if *c.grant, err = c.authenticate(c.ctx, path, query); err == nil {
		c.seen.Account = c.account
	}
	return err
}

func (c *call) record() {
	c.seen.Protocol, c.seen.Duration = monitor.REST, time.Since(c.began)-c.clientWait
	c.seen.Abandoned = c.seen.Failure != nil && c.http.Context().Err() != nil
	c.Recorder.Record(&c.seen)
}
