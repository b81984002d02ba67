package console_test

import (
	"crypto/tls"
	"encoding/base64"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"time"

	"trestle/proto/clusterpb"
	"trestle/server"
	"trestle/server/internal/console"
	"trestle/server/secret"
	"trestle/test/must"
)

var dataCalls = strings.Fields(`tables create-table delete-table settings create-index drop-index set-expiry sas connection-string
	deleted-tables undelete-table set-protection query count export get insert edit delete`)

func TestEachViewerReachesOnlyItsOwn(t *testing.T) {
	stranger := start(t, server.Config{})
	// The other account has the same keys, so only its name keeps the session out.
	other := &clusterpb.Account{Name: "other", Keys: [][]byte{firstKey, secondKey}}
	_, err := stranger.admin().CreateAccount(t.Context(), &clusterpb.CreateAccountRequest{Account: other})
	must.OK(t, err)
	shop, operator := stranger.signIn(firstKey), stranger.asOperator()
	for _, name := range dataCalls {
		stranger.expect(http.StatusUnauthorized, "/"+name, object{})
		stranger.with("Host", "localhost").expect(http.StatusUnauthorized, "/"+name, object{})
		operator.expect(http.StatusForbidden, "/"+name, object{})
		shop.expect(http.StatusForbidden, "accounts/other/"+name, object{})
	}
	shop.do("/tables", object{})
	for _, name := range []string{"cluster", "workload", "protection", "accounts"} {
		stranger.expect(http.StatusUnauthorized, name, object{})
		shop.expect(http.StatusForbidden, name, object{})
		if body := operator.do(name, object{}); strings.Contains(body, shop.node.Key) {
			t.Errorf("%s shows a key", name)
		}
	}

	for name, args := range map[string]object{"chart": {}, "events": {}, "ranges": {}, "range": {"id": 1}, "node": {"id": nodesOf(operator)[0].ID}} {
		stranger.expect(http.StatusUnauthorized, name, args)
		shop.expect(http.StatusForbidden, name, args)
		operator.do(name, args)
	}

	renamed := strings.Replace(shop.header.Get("Authorization"), ".shop.", ".other.", 1)
	stranger.with("Authorization", renamed).expect(http.StatusUnauthorized, "accounts/other/tables", object{})
	wrongKey := stranger.expect(http.StatusUnauthorized, "sign-in", credentials("shop", firstKey[1:]))
	if unknown := stranger.expect(http.StatusUnauthorized, "sign-in", credentials("nobody", firstKey)); unknown != wrongKey {
		t.Errorf("an unknown account gets %s, but a wrong key gets %s", unknown, wrongKey)
	}
}

func TestAnOperatorsTokenMustBeInDateAndOfThisCluster(t *testing.T) {
	b := start(t, server.Config{})
	foreign, err := secret.Parse(secret.Generate())
	must.OK(t, err)
	good := console.OperatorToken(b.secrets, clusterpb.Principal_ROLE_MONITOR, time.Now().Add(console.MaxTokenLifetime))
	b.withToken(good).do("cluster", object{})
	for _, token := range []string{
		console.OperatorToken(b.secrets, clusterpb.Principal_ROLE_MONITOR, time.Now().Add(-time.Second)),
		console.OperatorToken(b.secrets, clusterpb.Principal_ROLE_MONITOR, time.Now().Add(2*console.MaxTokenLifetime)),
		console.OperatorToken(foreign, clusterpb.Principal_ROLE_MONITOR, time.Now().Add(time.Hour)),
		strings.Replace(good, "operator", "developer", 1), good[:len(good)-1], "...",
	} {
		b.withToken(token).expect(http.StatusUnauthorized, "cluster", object{})
	}
}

func TestASessionHoldsOnlyItsOwnKeyAndEndsWithIt(t *testing.T) {
	b := start(t, server.Config{})
	first, second := b.signIn(firstKey), b.signIn(secondKey)
	if got := second.do("/connection-string", object{}); !strings.Contains(got, base64.StdEncoding.EncodeToString(secondKey)) {
		t.Errorf("the second key's session is given %s", got)
	}
	rotation := &clusterpb.SetAccountKey{Account: "shop", Index: 0, Key: make([]byte, 64)}
	_, err := b.admin().RotateKey(t.Context(), &clusterpb.RotateKeyRequest{Key: rotation})
	must.OK(t, err)
	first.expect(http.StatusUnauthorized, "/tables", object{})
	second.do("/tables", object{})
}

func TestTheAccountsLimitsApply(t *testing.T) {
	b := start(t, server.Config{}).signIn(firstKey)
	b.expect(http.StatusBadRequest, "/create-table", object{"table": "no spaces"})
	b.expect(http.StatusBadRequest, "sign-in", object{"key": strings.Repeat("k", 5000)})
	_, err := b.admin().LimitRate(t.Context(), &clusterpb.LimitRateRequest{Limit: &clusterpb.SetRateLimit{Account: "shop", RateLimit: 1}})
	must.OK(t, err)
	for range 100 {
		if status, _, _ := b.send(http.MethodPost, "/api/accounts/shop/connection-string", object{}); status == http.StatusServiceUnavailable {
			return
		}
	}
	t.Error("100 requests passed a limit of one a second")
}

func TestSignInNeedsTLSOrLoopback(t *testing.T) {
	issuer := httptest.NewTLSServer(nil)
	issuer.Close()
	local := start(t, server.Config{
		TLS: &tls.Config{Certificates: issuer.TLS.Certificates}, TrustedProxies: []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")},
	})
	silent, err := net.Dial("tcp", local.node.Address(server.AdminPortOffset))
	must.OK(t, err)
	defer silent.Close()

	// The test stands in for a proxy, whose client is elsewhere.
	remote := local.with("X-Forwarded-For", "192.0.2.1")
	remote.expect(http.StatusForbidden, "sign-in", credentials("shop", firstKey))
	remote.asOperator().expect(http.StatusForbidden, "cluster", object{})
	local.signIn(firstKey).with("X-Forwarded-For", "192.0.2.1").expect(http.StatusForbidden, "/tables", object{})
	local.signIn(firstKey).with("X-Forwarded-Proto", "http").expect(http.StatusForbidden, "/tables", object{})
	remote.with("X-Forwarded-Proto", "https").signIn(firstKey).do("/tables", object{})
	if status, _, _ := remote.send(http.MethodGet, "/metrics", nil); status != http.StatusOK {
		t.Errorf("plain /metrics answered %d", status)
	}
	remote.scheme, remote.client = "https", issuer.Client()
	remote.signIn(firstKey).do("/tables", object{})
}

func TestOtherPagesCannotUseTheDevelopmentConsole(t *testing.T) {
	b := start(t, server.Config{Development: true})
	create := object{"table": "Orders"}
	for _, header := range [][2]string{
		{"Host", "rebound.example"}, {"Host", "127.0.0.1.rebound.example:10006"}, {"Host", "localhost.rebound.example"},
		{"Origin", "http://other.example"}, {"Origin", "http://127.0.0.1:1"}, {"Origin", "null"},
		{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"},
	} {
		b.with(header[0], header[1]).expect(http.StatusForbidden, "/create-table", create)
		b.with(header[0], header[1]).expect(http.StatusForbidden, "cluster", object{})
	}
	b.with("Content-Type", "text/plain").expect(http.StatusUnsupportedMediaType, "/create-table", create)
	if status, _, _ := b.send(http.MethodGet, "/api/accounts/shop/connection-string", nil); status != http.StatusNotFound {
		t.Errorf("a GET answered %d", status)
	}
	b.with("Host", "localhost:8080").with("Origin", "http://localhost:8080").do("/create-table", create)

	status, header, page := b.send(http.MethodGet, "/", nil)
	policy := header.Get("Content-Security-Policy")
	if status != http.StatusOK || !strings.Contains(page, "console.js") || strings.Contains(policy, "unsafe") ||
		!strings.Contains(policy, "default-src 'none'") || !strings.Contains(policy, "frame-ancestors 'none'") {
		t.Errorf("the page answered %d with the policy %q", status, policy)
	}
}
