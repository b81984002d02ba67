package console_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"trestle/proto/clusterpb"
	"trestle/server"
	"trestle/server/internal/console"
	"trestle/server/secret"
	"trestle/server/servertest"
	"trestle/test/harness"
	"trestle/test/must"
)

var firstKey, secondKey = bytes.Repeat([]byte{1}, 64), bytes.Repeat([]byte{2}, 64)

type object = map[string]any

// browser makes calls as the page does, to a real node that has the account "shop".
type browser struct {
	t       *testing.T
	node    harness.Endpoint
	secrets secret.Ring
	client  *http.Client
	scheme  string
	header  http.Header
}

func start(t *testing.T, cfg server.Config) browser {
	t.Parallel()
	b := browser{t: t, client: &http.Client{Transport: new(http.Transport)}, scheme: "http", header: http.Header{"Content-Type": {"application/json"}}}
	b.node = harness.Endpoint{Port: harness.Ports(t), Account: "shop", Key: base64.StdEncoding.EncodeToString(firstKey)}
	cfg = servertest.Local(cfg)
	cfg.Port, b.secrets = b.node.Port, cfg.Secrets
	cfg.Logger = slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	node, err := server.Start(cfg)
	must.OK(t, err)
	t.Cleanup(func() { must.OK(t, node.Shutdown(context.Background())) })
	must.OK(t, node.Init(t.Context(), server.Genesis{Replicas: 1, Ranges: 2, Account: "shop", Keys: [][]byte{firstKey, secondKey}}))
	must.OK(t, node.WaitReady(t.Context()))
	return b
}

func (b browser) admin() clusterpb.AdminServiceClient {
	conn, err := server.Dial(b.secrets, b.node.Address(0))
	must.OK(b.t, err)
	b.t.Cleanup(func() { _ = conn.Close() })
	return clusterpb.NewAdminServiceClient(conn)
}

func (b browser) with(name, value string) browser {
	b.header = b.header.Clone()
	b.header.Set(name, value)
	return b
}

func (b browser) withToken(token string) browser { return b.with("Authorization", "Bearer "+token) }

func (b browser) asOperator() browser {
	return b.withToken(console.OperatorToken(b.secrets, clusterpb.Principal_ROLE_MONITOR, time.Now().Add(time.Hour)))
}

func credentials(account string, key []byte) object {
	return object{"account": account, "key": base64.StdEncoding.EncodeToString(key)}
}

func (b browser) signIn(key []byte) browser {
	return b.withToken(decode[struct{ Token string }](b, "sign-in", credentials("shop", key)).Token)
}

func (b browser) send(method, path string, args any) (status int, header http.Header, body string) {
	b.t.Helper()
	encoded, err := json.Marshal(args)
	must.OK(b.t, err)
	req, err := http.NewRequestWithContext(b.t.Context(), method, b.scheme+"://"+b.node.Address(server.AdminPortOffset)+path, bytes.NewReader(encoded))
	must.OK(b.t, err)
	req.Header, req.Host = b.header, b.header.Get("Host")
	resp, err := b.client.Do(req)
	must.OK(b.t, err)
	defer resp.Body.Close()
	content, err := io.ReadAll(resp.Body)
	must.OK(b.t, err)
	return resp.StatusCode, resp.Header, string(content)
}

// expect makes a call. A name that starts with a slash is within the account "shop".
func (b browser) expect(want int, name string, args any) string {
	b.t.Helper()
	if strings.HasPrefix(name, "/") {
		name = "accounts/shop" + name
	}
	status, _, body := b.send(http.MethodPost, "/api/"+name, args)
	if status != want {
		b.t.Fatalf("%s answered %d, want %d: %.300s", name, status, want, body)
	}
	return body
}

func (b browser) do(name string, args any) string {
	b.t.Helper()
	return b.expect(http.StatusOK, name, args)
}

func decode[T any](b browser, name string, args any) (result T) {
	b.t.Helper()
	must.OK(b.t, json.Unmarshal([]byte(b.do(name, args)), &result))
	return result
}
