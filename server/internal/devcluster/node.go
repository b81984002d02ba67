package devcluster

import (
	"context"
	"crypto/tls"
	"log/slog"
	"os"
	"time"

	"trestle/server"
	"trestle/server/internal/datadir"
	"trestle/server/internal/inject"
	"trestle/server/internal/memory"
	"trestle/server/secret"
)

const stopTimeout = 10 * time.Second

// nodeSpec describes one node. A child reads it from standard input, where other users cannot see the secret.
type nodeSpec struct {
	DataDir, Host string
	Domain        string
	KeyFile       string
	Port          int
	Join          []string
	Secret        string
	SplitBytes    int64
	Memory        int64
	KeepDeleted   time.Duration
	LogLevel      slog.Level
	// These are set together, or not at all.
	TLSCert, TLSKey string
	OIDC            server.OIDC
}

func (s nodeSpec) start() (*server.Node, error) {
	secrets, err := secret.Parse(s.Secret)
	if err != nil {
		return nil, err
	}
	if s.DataDir != "" {
		if err := datadir.Prepare(s.DataDir, true); err != nil {
			return nil, err
		}
	}
	logger := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: s.LogLevel}))
	if len(s.Join) > 0 {
		logger = logger.With("port", s.Port)
	}
	var secure *tls.Config
	if s.TLSCert != "" {
		pair, err := tls.LoadX509KeyPair(s.TLSCert, s.TLSKey)
		if err != nil {
			return nil, err
		}
		secure = &tls.Config{Certificates: []tls.Certificate{pair}}
	}
	return server.Start(server.Config{
		DataDir: s.DataDir, EncryptionKeyFile: s.KeyFile, Port: s.Port, Host: s.Host, Domain: s.Domain, ClusterHost: loopback, AdminHost: loopback,
		Join: s.Join, Secrets: secrets, SplitBytes: s.SplitBytes, Logger: logger, Development: true, NeedsPreparing: true,
		Memory: memory.Adopt(s.Memory, logger), KeepDeleted: s.KeepDeleted, TLS: secure, OIDC: s.OIDC,
	})
}

// openOrder tells a node that the cluster has been prepared, and is now its user's.
type openOrder struct{ Faults inject.Faults }

func (o openOrder) carryOut(node *server.Node) {
	node.SetFaults(o.Faults)
	node.MarkPrepared()
}

func stop(node *server.Node) error {
	ctx, cancel := context.WithTimeout(context.Background(), stopTimeout)
	defer cancel()
	return node.Shutdown(ctx)
}
