// Package servertest runs a real node inside a test's process, with any settings. It is for Trestle's own tests,
// and trestletest wraps it for applications.
package servertest

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"testing"

	"trestle/client"
	"trestle/proto/tablepb"
	"trestle/server"
	"trestle/server/secret"
	"trestle/test/must"
)

// Server is one node that keeps its data in memory and has the development account.
type Server struct {
	// REST is the account's URL.
	REST string
	// GRPC is HOST:PORT.
	GRPC             string
	ConnectionString string
	// Account is what ConnectionString says.
	Account client.Account
	Node    *server.Node
}

// Start starts a node with the given number of ranges, and stops it when the test ends.
func Start(t testing.TB, ranges int) *Server {
	t.Helper()
	return StartWith(t, ranges, server.Config{})
}

// StartWith is Start with further settings. It sets the addresses and the secret itself.
func StartWith(t testing.TB, ranges int, cfg server.Config) *Server {
	t.Helper()
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	}
	s, err := Run(t.Context(), ranges, cfg)
	must.OK(t, err)
	t.Cleanup(func() { must.OK(t, s.Close()) })
	return s
}

// Local returns cfg for a node that listens on loopback and has a new secret. Without a logger, it logs nothing.
func Local(cfg server.Config) server.Config {
	cfg.Secrets = must.Get(secret.Parse(secret.Generate()))
	cfg.Host, cfg.ClusterHost, cfg.AdminHost = "127.0.0.1", "127.0.0.1", "127.0.0.1"
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	return cfg
}

// Run is StartWith for a TestMain, which must close the server.
func Run(ctx context.Context, ranges int, cfg server.Config) (*Server, error) {
	node, err := server.Start(Local(cfg))
	if err != nil {
		return nil, err
	}
	s, key := &Server{GRPC: node.GRPCAddr(), Node: node}, must.Get(base64.StdEncoding.DecodeString(tablepb.DevKey))
	if err = node.Init(ctx, server.Genesis{Replicas: 1, Ranges: ranges, Account: tablepb.DevAccount, Keys: [][]byte{key, key}}); err == nil {
		err = node.WaitReady(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	scheme := "http"
	if cfg.TLS != nil {
		scheme = "https"
	}
	s.REST = fmt.Sprintf("%s://%s/%s", scheme, node.RESTAddr(), tablepb.DevAccount)
	s.Account = client.Account{Name: tablepb.DevAccount, Key: key, TableEndpoint: s.REST, GrpcEndpoint: scheme + "://" + s.GRPC}
	s.ConnectionString = s.Account.ConnectionString()
	return s, nil
}

// Close stops the node.
func (s *Server) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), must.Timeout)
	defer cancel()
	return s.Node.Shutdown(ctx)
}
