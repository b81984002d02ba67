package client_test

import (
	"context"
	"encoding/base64"
	"log/slog"
	"testing"

	"trestle/proto/tablepb"
	"trestle/server"
	"trestle/server/secret"
)

// connectionString leads the examples to a real node. With "make run" it would be "UseDevelopmentStorage=true".
var connectionString string

func TestMain(m *testing.M) {
	ctx := context.Background()
	secrets, err := secret.Parse(secret.Generate())
	check(err)
	key, err := base64.StdEncoding.DecodeString(tablepb.DevKey)
	check(err)
	const host = "127.0.0.1"
	node, err := server.Start(server.Config{Host: host, ClusterHost: host, AdminHost: host, Secrets: secrets, Logger: slog.New(slog.DiscardHandler)})
	check(err)
	check(node.Init(ctx, server.Genesis{Replicas: 1, Ranges: 2, Account: tablepb.DevAccount, Keys: [][]byte{key, key}}))
	check(node.WaitReady(ctx))
	connectionString = "UseDevelopmentStorage=true;GrpcEndpoint=http://" + node.GRPCAddr()
	m.Run()
	check(node.Shutdown(ctx))
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
