// Package servertest runs a real node inside a test's process.
package servertest

import (
	"context"
	"encoding/base64"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"trestle/client"
	"trestle/proto/tablepb"
	"trestle/server"
	"trestle/server/secret"
)

// Server is one node that keeps its data in memory and has the development account.
type Server struct {
	// REST is the account's URL.
	REST string
	// GRPC is HOST:PORT.
	GRPC             string
	ConnectionString string
}

// Start starts a node with the given number of ranges, and stops it when the test ends.
func Start(t testing.TB, ranges int) *Server {
	t.Helper()
	return StartWith(t, ranges, server.Config{})
}

// StartWith is Start with further settings. It sets the addresses and the secret itself.
func StartWith(t testing.TB, ranges int, cfg server.Config) *Server {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	var err error
	cfg.Secrets, err = secret.Parse(secret.Generate())
	check(err)
	cfg.Host, cfg.ClusterHost, cfg.AdminHost = "127.0.0.1", "127.0.0.1", "127.0.0.1"
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	}
	node, err := server.Start(cfg)
	check(err)
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		check(node.Shutdown(ctx))
	})

	key, err := base64.StdEncoding.DecodeString(tablepb.DevKey)
	check(err)
	check(node.Init(t.Context(), server.Genesis{Replicas: 1, Ranges: ranges, Account: tablepb.DevAccount, Keys: [][]byte{key, key}}))
	check(node.WaitReady(t.Context()))

	scheme := "http"
	if cfg.TLS != nil {
		scheme = "https"
	}
	s := &Server{REST: fmt.Sprintf("%s://%s/%s", scheme, node.RESTAddr(), tablepb.DevAccount), GRPC: node.GRPCAddr()}
	s.ConnectionString = client.Account{Name: tablepb.DevAccount, Key: key, TableEndpoint: s.REST, GrpcEndpoint: scheme + "://" + s.GRPC}.ConnectionString()
	return s
}
