package oidc

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/go-jose/go-jose/v4"

	"trestle/test/must"
)

func keySetOf(keys ...any) string { return string(must.Get(json.Marshal(claims{"keys": keys}))) }

func TestOnlyKeysThatCanSignSafelyAreKept(t *testing.T) {
	forEncryption := new(newKey("enc")).Public()
	forEncryption.Use = "enc"
	keys := must.Get(parseKeys([]byte(keySetOf(
		claims{"kty": "future"}, forEncryption, newKey("private"), jose.JSONWebKey{Key: []byte("shared")},
		jose.JSONWebKey{Key: must.Get(rsa.GenerateKey(rand.Reader, 1024)).Public()}, new(newKey("good")).Public(),
	))))
	if len(keys) != 1 || keys[0].KeyID != "good" {
		t.Errorf("got %v", keys)
	}
	// A proxy's page of excuses must not withdraw every key.
	for _, document := range []string{"<html>", `{"error": "busy"}`} {
		must.Contain(t, fmt.Sprint(must.ErrorOf(parseKeys([]byte(document)))), "not a JSON Web Key Set")
	}
}

func TestFetching(t *testing.T) {
	set := keySetOf(new(newKey("only")).Public())
	plain := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("keys were fetched without TLS") }))
	defer plain.Close()
	issuer := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		origin := "https://" + r.Host
		realm, isDiscovery := strings.CutSuffix(r.URL.Path, "/.well-known/openid-configuration")
		switch keys := map[string]string{"/good": origin + "/keys", "/plain": plain.URL}[realm]; {
		case r.Header.Get("Authorization") != "Bearer own":
			w.WriteHeader(http.StatusUnauthorized)
		case isDiscovery:
			fmt.Fprintf(w, `{"issuer": %q, "jwks_uri": %q}`, origin+realm+"/", keys)
		case r.URL.Path == "/moved":
			http.Redirect(w, r, plain.URL, http.StatusFound)
		case r.URL.Path == "/huge":
			fmt.Fprint(w, set, strings.Repeat(" ", maxDocumentBytes))
		default:
			fmt.Fprint(w, set)
		}
	}))
	issuer.StartTLS()
	defer issuer.Close()
	private := Config{
		Issuer: issuer.URL + "/good/", Audiences: []string{"tables"}, TokenFile: must.TempFile(t, "own\n"),
		CAFile: must.TempFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issuer.Certificate().Raw}))),
	}
	for name, test := range map[string]struct {
		change func(*Config)
		want   string
	}{
		"discovery":            {func(*Config) {}, "<nil>"},
		"keys at a URL":        {func(c *Config) { c.Issuer, c.Keys = issuer.URL, issuer.URL+"/keys" }, "<nil>"},
		"keys in a file":       {func(c *Config) { c.Issuer, c.Keys = issuer.URL, must.TempFile(t, set) }, "<nil>"},
		"no authority":         {func(c *Config) { c.CAFile = "" }, "certificate"},
		"no token":             {func(c *Config) { c.TokenFile = "" }, "status 401"},
		"another name":         {func(c *Config) { c.Issuer = issuer.URL + "/good" }, "calls itself"},
		"keys in plain text":   {func(c *Config) { c.Issuer = issuer.URL + "/plain/" }, "must begin with https://"},
		"moved to plain text":  {func(c *Config) { c.Keys = issuer.URL + "/moved" }, "must begin with https://"},
		"a signature, refused": {func(c *Config) { c.Keys, c.TokenFile = issuer.URL+"/keys?sig=SECRET", "" }, "/keys: it answers with the status 401"},
		"a password, unsent": {func(c *Config) {
			c.Keys, c.CAFile = strings.Replace(issuer.URL, "//", "//SECRET@", 1)+"?sig=SECRET", ""
		}, issuer.URL + ": tls"},
		"huge": {func(c *Config) { c.Keys = issuer.URL + "/huge" }, "too large"},
	} {
		cfg := private
		test.change(&cfg)
		must.OK(t, cfg.Check())
		if keys, err := cfg.fetchKeys(t.Context()); !strings.Contains(fmt.Sprint(err), test.want) || strings.Contains(fmt.Sprint(err), "SECRET") || err == nil && len(keys) != 1 {
			t.Errorf("%s: got %d keys and %v, want %s", name, len(keys), err, test.want)
		}
	}
}

func TestABadConfigIsRefused(t *testing.T) {
	audiences, empty := []string{"tables"}, must.TempFile(t, `{"keys": []}`)
	for want, cfg := range map[string]Config{
		"need --oidc-issuer":          {Audiences: audiences},
		"needs --oidc-audience":       {Issuer: issuerURL},
		"must begin with https://":    {Issuer: "http://issuer.test", Audiences: audiences},
		"is not a URL":                {Issuer: "issuer.test", Audiences: audiences},
		"must be a plain URL":         {Issuer: issuerURL + "?a=b", Audiences: audiences},
		`--oidc-keys: "http://a.test`: {Issuer: issuerURL, Audiences: audiences, Keys: "http://a.test/keys"},
		"has no public key":           {Issuer: issuerURL, Audiences: audiences, Keys: empty},
		"holds no PEM":                {Issuer: issuerURL, Audiences: audiences, CAFile: empty},
		"--oidc-token-file: open":     {Issuer: issuerURL, Audiences: audiences, TokenFile: empty + "-missing"},
	} {
		must.Equal(t, cfg.IsSet(), true)
		must.Contain(t, fmt.Sprint(cfg.Check()), want)
	}
}

func TestNoSecretOfAnOddURLIsShown(t *testing.T) {
	for _, address := range []string{
		"https://u:SEC/RET@127.0.0.1/keys", "ftp://u:1/SECRET@127.0.0.1", "ftp://SECRET:1?x@127.0.0.1", "ftp://SECRET:1#x@127.0.0.1",
		"u:SECRET@127.0.0.1", "ftp://127.0.0.1?user=a@b&code=SECRET", "ftp://127.0.0.1#SECRET",
	} {
		if err := checkURL(address, false); err == nil || strings.Contains(err.Error(), "SEC") {
			t.Errorf("%s: got %v", address, err)
		}
	}
}
