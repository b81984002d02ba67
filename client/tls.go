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
		return &tlsWatch{TransportCredentials: credentials.NewTLS(markRefusals(config)), endpoint: e}, nil
	case config != nil:
		return nil, errors.New("a TLS configuration was given, but the endpoint is http; use https")
	default:
		return &tlsWatch{TransportCredentials: insecure.NewCredentials(), endpoint: e}, nil
	}
}

// markRefusals has a caller's own checks of a certificate, such as a pin, fail as the standard ones do.
func markRefusals(given *tls.Config) *tls.Config {
	if given == nil {
		return nil
	}
	mark := func(err error) error {
		if err == nil {
			return nil
		}
		return &tls.CertificateVerificationError{Err: err}
	}
	config := given.Clone()
	if verify := given.VerifyPeerCertificate; verify != nil {
		config.VerifyPeerCertificate = func(raw [][]byte, chains [][]*x509.Certificate) error { return mark(verify(raw, chains)) }
	}
	if verify := given.VerifyConnection; verify != nil {
		config.VerifyConnection = func(state tls.ConnectionState) error { return mark(verify(state)) }
	}
	return config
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
	if err == nil {
		return &greetedConn{Conn: conn, explain: w.explainer(raw.RemoteAddr().String(), authority)}, info, nil
	}
	if refusal, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		err = w.fail(fmt.Errorf("its certificate is not trusted: %w", refusal.Err))
	} else if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		err = w.fail(errors.New("the endpoint is https, but the server does not speak TLS; use http"))
	} else if isLasting(err) {
		err = w.fail(err)
	}
	return conn, info, err
}

// explainer returns what finds the ErrTLS, if there is one, behind a server that did not begin with HTTP/2.
func (w *tlsWatch) explainer(address, authority string) func(error) error {
	// One that expects TLS may just hang up, as one that is stopping does.
	expectsTLS := sync.OnceValue(func() bool { return speaksTLS(address, authority) })
	return func(err error) error {
		switch {
		case w.secure && isLasting(err): // TLS 1.3 refuses a client's certificate only after the client's handshake.
			return w.fail(err)
		case w.secure || errors.Is(err, net.ErrClosed) || !expectsTLS(): // If it is closed, the client gave up on a silent server.
			return nil
		default:
			return w.fail(errors.New("the endpoint is http, but the server expects TLS; use https"))
		}
	}
}

// isLasting reports whether err is an alert that another try would get too.
func isLasting(err error) bool {
	return isAlert(err) && !strings.HasSuffix(err.Error(), "internal error")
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

// greetedConn asks why, if a server does not begin with HTTP/2.
type greetedConn struct {
	net.Conn
	explain  func(error) error
	answered atomic.Bool
}

func (c *greetedConn) Read(p []byte) (int, error) {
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

func (c *greetedConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	if err != nil && !c.answered.Load() {
		err = cmp.Or(c.explain(err), err)
	}
	return n, err
}
