//go:build faults && linux

package faults

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"trestle/server/devissuer"
	"trestle/test/harness"
	"trestle/test/internal/sandbox"
	"trestle/test/must"
)

// issuer gives the bearer tokens of a run. It changes its key, and is down for much of the time.
type issuer struct {
	*devissuer.Issuer
	// flags have a node trust it, and take the clients for proxies that have TLS.
	flags []string
	down  atomic.Bool
	// forged claims to be from it, but has another's signature.
	forged string
	client *http.Client
}

func startIssuer(t *testing.T) *issuer {
	link := must.Get(sandbox.NewHost())
	t.Cleanup(func() { must.OK(t, link.Remove()) })
	cert, key := harness.NewCertificate(time.Now().Add(24*time.Hour), net.ParseIP(link.Gateway))
	pair := must.Get(tls.X509KeyPair([]byte(cert), []byte(key)))
	listener := must.Get(tls.Listen("tcp", link.Gateway+":0", &tls.Config{Certificates: []tls.Certificate{pair}}))
	origin := "https://" + listener.Addr().String()
	i := &issuer{Issuer: devissuer.New(origin), forged: devissuer.New(origin).Token(devissuer.Claims{"iat": nil}), client: &http.Client{Transport: new(http.Transport)}}
	i.flags = []string{
		"--oidc-issuer", i.URL(), "--oidc-audience", devissuer.Audience, "--oidc-ca", must.TempFile(t, cert), "--trusted-proxies", sandbox.HostNetwork,
	}
	server := &http.Server{ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0), Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if i.down.Load() {
			panic(http.ErrAbortHandler)
		}
		i.ServeHTTP(w, r)
	})}
	go server.Serve(listener) //nolint:errcheck // It ends when it is closed.
	t.Cleanup(func() { _ = server.Close() })
	t.Cleanup(i.client.CloseIdleConnections)
	return i
}

// ask returns the error code of a request with a token, which is empty for success, or an error if no answer came.
func (i *issuer) ask(ctx context.Context, e harness.Endpoint, method, token string) (code string, _ error) {
	req := must.Get(http.NewRequestWithContext(ctx, method, e.REST()+"/growing(PartitionKey='none',RowKey='none')", nil))
	for name, value := range map[string]string{
		"Authorization": "Bearer " + token, "X-Forwarded-Proto": "https", "x-ms-version": "2020-12-06", "Accept": "application/json", "If-Match": "*",
	} {
		req.Header.Set(name, value)
	}
	resp, err := i.client.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	// Only someone with the role is told that the entity is missing.
	if code = resp.Header.Get("x-ms-error-code"); code == "ResourceNotFound" {
		code = ""
	}
	_, err = io.Copy(io.Discard, resp.Body)
	return code, err
}

const noRole, badToken = "AuthorizationPermissionMismatch", "InvalidAuthenticationInfo"

// startTokens holds every answer to a token to the right one or to "try again", whatever is down: a client gives up at a refusal.
func startTokens(w *workload, i *issuer) {
	w.Shell().Run("grant", "create", w.Nodes[0].Account, "--subject", devissuer.Subject, "--role", "reader")
	w.every(3*time.Second, func(a *actor) {
		if i.down.Store(!i.down.Load()); a.random.IntN(2) == 0 {
			i.Rotate()
			a.counts.add("issuer's keys", 1)
		}
	})
	first := i.Token(nil)
	cases := []struct {
		what, method, want string
		token              func() string
	}{
		{"tokens of the first key", http.MethodGet, "", func() string { return first }},
		{"tokens of the latest key", http.MethodGet, "", func() string { return i.Token(nil) }},
		{"tokens beyond their role", http.MethodDelete, noRole, func() string { return first }},
		{"tokens of strangers", http.MethodGet, noRole, func() string { return i.Token(devissuer.Claims{"sub": "stranger"}) }},
		{"expired tokens", http.MethodGet, badToken, func() string { return i.Token(devissuer.Claims{"exp": 1e9}) }},
		{"forged tokens", http.MethodGet, badToken, func() string { return i.forged }},
	}
	endpoints := w.Endpoints()
	w.every(150*time.Millisecond, func(a *actor) {
		ctx, cancel := a.request()
		defer cancel()
		c, node := pick(a.random, cases), a.random.IntN(len(endpoints))
		switch code, err := i.ask(ctx, endpoints[node], c.method, c.token()); {
		case err != nil || code == "ServerBusy" || code == "OperationTimedOut":
		case code == c.want:
			a.counts.add(c.what, 1)
		default:
			a.t.Errorf("at %v, node %d answered one of the %s with %q, not %q", time.Since(a.began), node, c.what, code, c.want)
		}
	})
}
