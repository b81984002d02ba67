//go:build console

package console

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/base64"
	"testing"
	"time"

	"trestle/proto/clusterpb"
	"trestle/server"
	"trestle/server/devissuer"
	"trestle/server/servertest"
	"trestle/test/harness"
	"trestle/test/must"
)

func TestRoles(t *testing.T) {
	issuer, stop, err := devissuer.Serve(harness.Address(0))
	must.OK(t, err)
	defer stop()
	cert, private := harness.NewCertificate(time.Now().Add(time.Hour))
	at, ownKey, readersKey := harness.Endpoint{Port: harness.Ports(t)}, bytes.Repeat([]byte{1}, 64), bytes.Repeat([]byte{2}, 64)
	cfg := servertest.Local(server.Config{
		Port: at.Port, OIDC: issuer.Config(), TLS: &tls.Config{Certificates: []tls.Certificate{must.Get(tls.X509KeyPair([]byte(cert), []byte(private)))}},
	})
	node := must.Get(server.Start(cfg))
	defer func() { must.OK(t, node.Shutdown(context.Background())) }()
	must.OK(t, node.Init(t.Context(), server.Genesis{Replicas: 1, Ranges: 1, Account: "shop", Keys: [][]byte{ownKey, ownKey}}))
	must.OK(t, node.WaitReady(t.Context()))
	conn := must.Get(server.Dial(cfg.Secrets, at.Address(0)))
	defer conn.Close()
	for _, change := range []*clusterpb.SetPrincipal{
		{Account: "shop", Principal: &clusterpb.Principal{Kind: clusterpb.Principal_KIND_KEY, Name: "reports", Role: clusterpb.Principal_ROLE_READER, Secret: readersKey}},
		{Account: "shop", Principal: &clusterpb.Principal{Kind: clusterpb.Principal_KIND_SUBJECT, Name: "ann", Role: clusterpb.Principal_ROLE_WRITER}},
		{Principal: &clusterpb.Principal{Kind: clusterpb.Principal_KIND_GROUP, Name: "ops", Role: clusterpb.Principal_ROLE_MONITOR}},
	} {
		must.Get(clusterpb.NewAdminServiceClient(conn).ChangePrincipal(t.Context(), &clusterpb.ChangePrincipalRequest{Change: change}))
	}
	drive(t, "roles.spec.js", "https://"+at.Address(server.AdminPortOffset)+"/",
		"READERS_KEY="+base64.StdEncoding.EncodeToString(readersKey), "WRITERS_TOKEN="+issuer.Token(devissuer.Claims{"sub": "ann"}),
		"TOKEN="+issuer.Token(devissuer.Claims{"sub": "olga", "groups": "ops"}), "EXPIRED_TOKEN="+issuer.Token(devissuer.Claims{"exp": 1}))
}
