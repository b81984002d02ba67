// Package devissuer is an OpenID Connect issuer that gives anyone a token. It is for "trestle dev" and for tests.
package devissuer

import (
	"cmp"
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"trestle/server/internal/oidc"
)

const (
	// Audience and Subject are those of a token that names no others.
	Audience = oidc.StorageAudience
	Subject  = "developer"
	// Lifetime is how long such a token lasts.
	Lifetime = time.Hour

	// Tenant is in the issuer's URL where Entra's is, so Azure's SDKs treat a challenge as they would in production.
	Tenant = "00000000-0000-0000-0000-000000000000"
)

// Issuer is an http.Handler.
type Issuer struct {
	http.ServeMux
	origin string

	mu sync.Mutex
	// The last of the keys signs.
	keys []jose.JSONWebKey
}

// New returns an issuer with one new key, for its caller to serve at an origin such as http://127.0.0.1:10007.
func New(origin string) *Issuer {
	i := &Issuer{origin: origin}
	i.Rotate()
	i.HandleFunc("GET /"+Tenant+"/.well-known/openid-configuration", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, map[string]string{"issuer": i.URL(), "jwks_uri": origin + "/keys"})
	})
	i.HandleFunc("GET /keys", func(w http.ResponseWriter, _ *http.Request) { writeJSON(w, i.Keys()) })
	i.HandleFunc("GET /token", i.serveToken)
	return i
}

// Serve serves a new issuer at an address, until stop is called.
func Serve(address string) (_ *Issuer, stop func(), _ error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, nil, err
	}
	i := New("http://" + listener.Addr().String())
	server := &http.Server{Handler: i, ReadHeaderTimeout: 10 * time.Second}
	go server.Serve(listener) //nolint:errcheck // It ends only when it is stopped.
	return i, func() { _ = server.Close() }, nil
}

// URL returns what tokens name as their issuer.
func (i *Issuer) URL() string { return i.origin + "/" + Tenant }

// TokenURL is where a GET gives a token. Its query may have a subject, any number of group, and a lifetime such as 90s.
func (i *Issuer) TokenURL() string { return i.origin + "/token" }

// Config returns what makes a node take the issuer's tokens.
func (i *Issuer) Config() oidc.Config {
	return oidc.Config{Issuer: i.URL(), Audiences: []string{Audience}}
}

// Keys returns the public keys.
func (i *Issuer) Keys() (set jose.JSONWebKeySet) {
	i.mu.Lock()
	defer i.mu.Unlock()
	for _, key := range i.keys {
		set.Keys = append(set.Keys, key.Public())
	}
	return set
}

// Rotate publishes a new key beside the others, and signs with it from now on.
func (i *Issuer) Rotate() {
	private, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		panic(err)
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	i.keys = append(i.keys, jose.JSONWebKey{Key: private, KeyID: rand.Text(), Algorithm: string(jose.RS256), Use: "sig"})
}

// Withdraw stops publishing all keys but the newest.
func (i *Issuer) Withdraw() {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.keys = i.keys[len(i.keys)-1:]
}

// Claims replace those that a token would otherwise have. A nil value leaves one out.
type Claims map[string]any

// Token returns a signed token. It panics if the claims can't be JSON.
func (i *Issuer) Token(claims Claims) string {
	now := time.Now()
	all := map[string]any{"iss": i.URL(), "aud": Audience, "sub": Subject, "iat": now.Unix(), "exp": now.Add(Lifetime).Unix(), "jti": rand.Text()}
	maps.Copy(all, claims)
	maps.DeleteFunc(all, func(_ string, value any) bool { return value == nil })
	i.mu.Lock()
	key := i.keys[len(i.keys)-1]
	i.mu.Unlock()
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.RS256, Key: key}, new(jose.SignerOptions).WithType("JWT"))
	if err != nil {
		panic(err)
	}
	token, err := jwt.Signed(signer).Claims(all).Serialize()
	if err != nil {
		panic(err)
	}
	return token
}

func (i *Issuer) serveToken(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	lifetime, err := time.ParseDuration(cmp.Or(query.Get("lifetime"), Lifetime.String()))
	if err != nil {
		http.Error(w, fmt.Sprintf("The lifetime must be such as 90s or 2h: %v.", err), http.StatusBadRequest)
		return
	}
	claims := Claims{"sub": cmp.Or(query.Get("subject"), Subject), "exp": time.Now().Add(lifetime).Unix()}
	if query.Has("group") {
		claims[oidc.DefaultGroupsClaim] = query["group"]
	}
	w.Header().Set("Content-Type", "text/plain")
	_, _ = io.WriteString(w, i.Token(claims)) // The client has gone.
}

func writeJSON(w http.ResponseWriter, value any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value) // The client has gone.
}
