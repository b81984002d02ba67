// Package certificate serves a TLS certificate from files that may be replaced at any time.
package certificate

import (
	"bytes"
	"context"
	"crypto/tls"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"trestle/proto/wait"
)

// Polling sees every way of replacing a file, Kubernetes' swap of a symbolic link among them.
const pollInterval = time.Second

// Watch returns a server's configuration, whose certificate follows the files until ctx ends.
// While they don't hold a matching pair, as between the replacement of one and of the other, the last pair stays in use.
func Watch(ctx context.Context, certFile, keyFile string, logger *slog.Logger) (*tls.Config, error) {
	first, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return nil, err
	}
	var current atomic.Pointer[tls.Certificate]
	current.Store(&first)
	go func() {
		for failures := 0; wait.Pause(ctx, pollInterval); {
			next, err := tls.LoadX509KeyPair(certFile, keyFile)
			if err != nil {
				if failures++; failures == 2 {
					logger.Warn("cannot load the TLS certificate, so the last one stays in use", "error", err)
				}
				continue
			}
			if failures = 0; !slices.EqualFunc(next.Certificate, current.Load().Certificate, bytes.Equal) {
				current.Store(&next)
				logger.Info("loaded a new TLS certificate", "expires", next.Leaf.NotAfter)
			}
		}
	}()
	return &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return current.Load(), nil },
	}, nil
}
