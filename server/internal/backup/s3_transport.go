package backup

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/minio/minio-go/v7"

	"trestle/proto/wait"
)

const (
	// A connection on which no byte moves for this long is given up.
	stallTimeout = 30 * time.Second
	leastS3Tries = 3
)

// s3Timeouts are shorter in tests.
type s3Timeouts struct{ stall, retry time.Duration }

// loadTrust adds the authorities in AWS_CA_BUNDLE to those that the S3 client has by default.
func loadTrust() (*tls.Config, error) {
	usual, err := minio.DefaultTransport(true)
	if err != nil {
		return nil, err
	}
	trust, bundle := usual.TLSClientConfig, os.Getenv("AWS_CA_BUNDLE")
	if bundle == "" {
		return trust, nil
	}
	if trust.RootCAs == nil {
		if trust.RootCAs, err = x509.SystemCertPool(); err != nil {
			trust.RootCAs = x509.NewCertPool()
		}
	}
	authorities, err := os.ReadFile(bundle)
	if err != nil {
		return nil, fmt.Errorf("read AWS_CA_BUNDLE: %w", err)
	}
	if !trust.RootCAs.AppendCertsFromPEM(authorities) {
		return nil, fmt.Errorf("AWS_CA_BUNDLE names %s, which has no certificate in PEM form", bundle)
	}
	return trust, nil
}

func newTransport(trust *tls.Config, stall time.Duration) (*http.Transport, error) {
	transport, err := minio.DefaultTransport(false)
	if err != nil {
		return nil, err
	}
	// An idle connection is closed before it could seem to stall.
	transport.TLSClientConfig, transport.IdleConnTimeout = trust, stall/2
	dial := transport.DialContext
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return watchedConn{conn, stall}, nil
	}
	return transport, nil
}

// watchedConn fails once it has stalled. One deadline serves both ways, since the read of an answer waits all through an upload.
type watchedConn struct {
	net.Conn
	stall time.Duration
}

func (c watchedConn) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.stall)) // If this fails, so does the read.
	return c.Conn.Read(p)
}

func (c watchedConn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.stall))
	return c.Conn.Write(p)
}

// errAdvanced marks a failure that came after some progress, and so doesn't count towards giving up.
var errAdvanced = errors.New("the download was cut short")

// try repeats a call on a file through an outage. A server that has never answered is more likely mistyped, and gets only a few tries.
func (b *bucket) try(ctx context.Context, name string, call func() error) error {
	backoff := wait.Backoff{First: 20 * time.Millisecond, Longest: 2 * time.Second, Jitter: 0.5}
	for tries, since := 1, time.Now(); ; tries++ {
		err := call()
		advanced := errors.Is(err, errAdvanced)
		if advanced {
			tries, since = 0, time.Now()
			backoff.Reset()
		}
		if err == nil || advanced || minio.ToErrorResponse(err).StatusCode != 0 {
			b.answered.Store(true)
		}
		if !isTransient(err) {
			return b.explain(name, err)
		}
		if tries >= leastS3Tries && (!b.answered.Load() || time.Since(since) > b.timeouts.retry) {
			return b.explain(name, fmt.Errorf("gave up after %v: %w", time.Since(since).Round(time.Second), err))
		}
		if !backoff.Pause(ctx) {
			return ctx.Err()
		}
	}
}

func isTransient(err error) bool {
	if answer, ok := errors.AsType[minio.ErrorResponse](err); ok {
		return answer.StatusCode >= 500 && answer.StatusCode != http.StatusNotImplemented ||
			answer.StatusCode == http.StatusTooManyRequests || answer.StatusCode == http.StatusRequestTimeout || answer.Code == "RequestTimeout"
	}
	// A file's error, such as that of a missing token, would pass for a net.Error.
	_, ofFile := errors.AsType[*os.PathError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, ofNetwork := errors.AsType[net.Error](err)
	return ofNetwork && !ofFile && !untrusted || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, errAdvanced) || errors.Is(err, errNotResumed)
}
