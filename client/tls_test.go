package client

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"log"
	"net"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"trestle/test/must"
)

// certified returns a server whose certificate names 127.0.0.1, and a configuration that trusts it.
func certified(t *testing.T, maxVersion uint16) (*stub, *tls.Config) {
	issuer := httptest.NewTLSServer(nil)
	issuer.Close()
	roots := x509.NewCertPool()
	roots.AddCert(issuer.Certificate())
	security := credentials.NewTLS(&tls.Config{Certificates: issuer.TLS.Certificates, MaxVersion: maxVersion})
	return (&stub{node: "certified"}).start(t, grpc.Creds(security)), &tls.Config{RootCAs: roots}
}

// patient returns a client that would outlast the test if it retried.
func patient(t *testing.T, config *tls.Config, endpoints ...string) *Client {
	return open(t, "UseDevelopmentStorage=true;GrpcEndpoint="+strings.Join(endpoints, ","), WithTLS(config), WithRetryTime(time.Hour))
}

func TestAFaultOfTLSIsNamedAndNotRetried(t *testing.T) {
	s, trusting := certified(t, tls.VersionTLS12)
	secure, plain := "https://"+s.address, healthy(t).address
	pinned, checked := trusting.Clone(), trusting.Clone()
	pinned.VerifyPeerCertificate = func([][]byte, [][]*x509.Certificate) error { return errors.New("not the pinned one") }
	checked.VerifyConnection = func(tls.ConnectionState) error { return errors.New("of another identity") }
	proxy := httptest.NewUnstartedServer(nil)
	proxy.EnableHTTP2, proxy.TLS, proxy.Config.ErrorLog = true, &tls.Config{ClientAuth: tls.RequireAnyClientCert}, log.New(io.Discard, "", 0)
	proxy.StartTLS()
	defer proxy.Close()
	for want, c := range map[string]*Client{
		"not trusted: not the pinned one":                  patient(t, pinned, secure),
		"not trusted: of another identity":                 patient(t, checked, secure),
		"certificate required":                             patient(t, trusting, proxy.URL),
		"not trusted: x509: certificate signed by unknown": patient(t, nil, secure, secure),
		"not other.test":                                   patient(t, &tls.Config{RootCAs: trusting.RootCAs, ServerName: "other.test"}, secure),
		"has expired":                                      patient(t, &tls.Config{RootCAs: trusting.RootCAs, Time: func() time.Time { return time.Now().AddDate(200, 0, 0) }}, secure),
		"protocol version":                                 patient(t, &tls.Config{RootCAs: trusting.RootCAs, MinVersion: tls.VersionTLS13}, secure),
		"does not speak TLS; use http":                     patient(t, nil, "https://"+plain),
		"the server expects TLS; use https":                patient(t, nil, "http://"+s.address),
	} {
		for _, try := range []func(context.Context, *Client) error{insert, get} {
			ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
			err := try(ctx, c)
			if !errors.Is(err, ErrTLS) || errors.Is(err, ErrUnavailable) || ctx.Err() != nil || !strings.Contains(err.Error(), want) {
				t.Fatalf("got %v, want only ErrTLS, with %q", err, want)
			}
			cancel()
		}
	}
	s.expectCalls(t, 0)
	if _, ok := errors.AsType[x509.UnknownAuthorityError](get(t.Context(), patient(t, nil, secure))); !ok {
		t.Error("the error hides its cause")
	}

	expectError(t, insert(t.Context(), patient(t, trusting, secure)), nil)
	if _, err := New("UseDevelopmentStorage=true;GrpcEndpoint=http://"+s.address, WithTLS(trusting)); err == nil {
		t.Error("a TLS configuration was accepted for a plain-text endpoint")
	}
}

func TestANodeWithAFaultOfTLSIsPassedOver(t *testing.T) {
	good, trusting := certified(t, 0)
	bad := "https://" + healthy(t).address
	expectError(t, insert(t.Context(), patient(t, trusting, bad, "https://"+good.address)), nil)

	// The node that is down may come back, so the call may be tried again.
	down := "https://" + closedPort(t)
	for _, endpoints := range [][]string{{bad, down}, {down, bad}} {
		c := patient(t, trusting, endpoints...)
		c.retryTime = 0
		err := insert(t.Context(), c)
		expectError(t, err, ErrUnavailable)
		must.Equal(t, errors.Is(err, ErrTLS), false)
		must.Contain(t, err.Error(), "does not speak TLS")
	}
}

func TestANameIsNotGivenUpForTheFirstOfItsAddresses(t *testing.T) {
	good, trusting := certified(t, 0)
	c := patient(t, trusting, "https://"+healthy(t).address)
	c.nodes.given[0].address = "tables.invalid:1"
	c.nodes.lookup = func(context.Context, string) ([]string, error) { return []string{"bad", "good"}, nil }
	dial, byAddress := c.nodes.dial, map[string]string{"bad:1": healthy(t).address, "good:1": good.address}
	c.nodes.dial = func(_ endpoint, address string) (*link, error) {
		return dial(endpoint{address: byAddress[address], secure: true}, byAddress[address])
	}
	expectError(t, insert(t.Context(), c), nil)
	good.expectCalls(t, 1)
}

func TestAServerThatHangsUpOrHasGoneIsOnlyUnavailable(t *testing.T) {
	serve := func(answer string) net.Listener {
		listener := listen(t)
		go func() {
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				_, _ = conn.Write([]byte(answer))
				_ = conn.Close()
			}
		}()
		return listener
	}
	for _, scheme := range []string{"http://", "https://"} {
		expectError(t, insert(t.Context(), open(t, "UseDevelopmentStorage=true;GrpcEndpoint="+scheme+serve("").Addr().String())), ErrUnavailable)
	}

	plain := serve("This is not TLS.")
	c := open(t, "UseDevelopmentStorage=true;GrpcEndpoint=https://"+plain.Addr().String())
	must.Await(t, "the fault to show", func() bool { return errors.Is(get(t.Context(), c), ErrTLS) })
	must.OK(t, plain.Close())
	must.Await(t, "the fault to be forgotten", func() bool { return errors.Is(get(t.Context(), c), ErrUnavailable) })
}
