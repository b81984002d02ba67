package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
)

const probeTimeout = time.Second

// tlsWatch picks out the connections that fail because the client and the server disagree about TLS.
// gRPC gives a call only the text of such a failure, and the same code as for an outage.
type tlsWatch struct {
	credentials.TransportCredentials
	endpoint
	latest atomic.Pointer[error]
}

func newTLSWatch(e endpoint, config *tls.Config) (*tlsWatch, error) {
	switch {
	case e.secure:
		return &tlsWatch{TransportCredentials: credentials.NewTLS(config), endpoint: e}, nil
	case config != nil:
		return nil, errors.New("a TLS configuration was given, but the endpoint is http; use https")
	default:
		return &tlsWatch{TransportCredentials: insecure.NewCredentials(), endpoint: e}, nil
	}
}

// cause returns the ErrTLS behind the failure of a call that was never sent, or nil.
func (w *tlsWatch) cause(err error) error {
	// The text says whether the latest connection failed so, or only an earlier one.
	if latest := w.latest.Load(); latest != nil && status.Code(err) == codes.Unavailable && strings.Contains(err.Error(), ErrTLS.Error()) {
		return *latest
	}
	return nil
}

func (w *tlsWatch) fail(cause error) error {
	err := fmt.Errorf("%w with %s: %w", ErrTLS, w.address, cause)
	w.latest.Store(&err)
	return err
}

func (w *tlsWatch) ClientHandshake(ctx context.Context, authority string, raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn, info, err := w.TransportCredentials.ClientHandshake(ctx, authority, raw)
	if err == nil && !w.secure {
		conn = &plainConn{Conn: conn, diagnose: sync.OnceValue(func() error {
			if !speaksTLS(raw.RemoteAddr().String(), authority) {
				return nil
			}
			return w.fail(errors.New("the endpoint is http, but the server expects TLS; use https"))
		})}
	}
	if refusal, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		err = w.fail(fmt.Errorf("its certificate is not trusted: %w", refusal.Err))
	} else if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		err = w.fail(errors.New("the endpoint is https, but the server does not speak TLS; use http"))
	} else if isAlert(err) && !strings.HasSuffix(err.Error(), "internal error") {
		err = w.fail(err)
	}
	return conn, info, err
}

// isAlert reports whether a server refused a handshake, in TLS's own terms.
func isAlert(err error) bool {
	failure, ok := errors.AsType[*net.OpError](err)
	return ok && failure.Op == "remote error"
}

// speaksTLS begins a handshake that cannot succeed, since it trusts nobody.
func speaksTLS(address, authority string) bool {
	name, _, _ := net.SplitHostPort(authority)
	config := &tls.Config{ServerName: name, RootCAs: x509.NewCertPool(), NextProtos: []string{"h2"}}
	conn, err := tls.DialWithDialer(&net.Dialer{Timeout: probeTimeout}, "tcp", address, config)
	if err == nil {
		_ = conn.Close() // Nothing was sent.
	}
	_, certified := errors.AsType[*tls.CertificateVerificationError](err)
	return err == nil || certified || isAlert(err)
}

// plainConn asks why a server did not begin with HTTP/2. One that expects TLS may just hang up, as one that is stopping does.
type plainConn struct {
	net.Conn
	diagnose func() error
	answered atomic.Bool
}

func (c *plainConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.answered.Load() {
		return n, err
	}
	// HTTP/2 begins with the length of a short frame.
	if n > 0 && p[0] == 0 {
		c.answered.Store(true)
	} else if cause := c.explain(err); cause != nil {
		return 0, cause
	}
	return n, err
}

func (c *plainConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	if err != nil && !c.answered.Load() {
		err = cmp.Or(c.explain(err), err)
	}
	return n, err
}

func (c *plainConn) explain(err error) error {
	if errors.Is(err, net.ErrClosed) {
		return nil // The client gave up on a silent server.
	}
	return c.diagnose()
}
