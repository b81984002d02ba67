package oidc

import (
	"context"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
)

const (
	fetchTimeout     = 10 * time.Second
	maxDocumentBytes = 1 << 20
	maxRedirects     = 5
	minRSABits       = 2048
)

// fetchKeys returns the keys that the issuer now publishes.
func (c Config) fetchKeys(ctx context.Context) ([]jose.JSONWebKey, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	document, err := c.fetchKeySet(ctx)
	if err != nil {
		return nil, err
	}
	return parseKeys(document)
}

func (c Config) fetchKeySet(ctx context.Context) ([]byte, error) {
	if c.keysAreInFile() {
		return os.ReadFile(c.Keys)
	}
	issuer, err := c.newClient()
	if err != nil {
		return nil, err
	}
	defer issuer.CloseIdleConnections()
	if c.Keys != "" {
		return issuer.get(ctx, c.Keys)
	}
	document, err := issuer.get(ctx, strings.TrimSuffix(c.Issuer, "/")+"/.well-known/openid-configuration")
	if err != nil {
		return nil, err
	}
	var discovered struct {
		Issuer string `json:"issuer"`
		Keys   string `json:"jwks_uri"`
	}
	if err := json.Unmarshal(document, &discovered); err != nil {
		return nil, fmt.Errorf("read the discovery document: %w", err)
	}
	if discovered.Issuer != c.Issuer {
		return nil, fmt.Errorf("the issuer calls itself %.200q, and --oidc-issuer must be exactly that", discovered.Issuer)
	}
	if err := checkURL(discovered.Keys, isPlain(c.Issuer)); err != nil {
		return nil, fmt.Errorf("the discovery document's jwks_uri: %w", err)
	}
	return issuer.get(ctx, discovered.Keys)
}

func isPlain(url string) bool { return strings.HasPrefix(url, "http://") }

type issuerClient struct {
	*http.Client
	token string
}

func (c Config) newClient() (issuerClient, error) {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment}
	client := issuerClient{Client: &http.Client{Transport: transport, CheckRedirect: func(next *http.Request, before []*http.Request) error {
		if len(before) > maxRedirects {
			return errors.New("too many redirects")
		}
		return checkURL(next.URL.String(), isPlain(before[0].URL.String()))
	}}}
	if c.CAFile != "" {
		pem, err := os.ReadFile(c.CAFile)
		if err != nil {
			return client, fmt.Errorf("--oidc-ca: %w", err)
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
		if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(pem) {
			return client, errors.New("--oidc-ca holds no PEM certificate")
		}
	}
	if c.TokenFile != "" {
		token, err := os.ReadFile(c.TokenFile)
		if err != nil {
			return client, fmt.Errorf("--oidc-token-file: %w", err)
		}
		client.token = strings.TrimSpace(string(token))
	}
	return client, nil
}

func (c issuerClient) get(ctx context.Context, address string) (document []byte, err error) {
	defer func() {
		if failed, ok := errors.AsType[*url.Error](err); ok {
			err = failed.Err
		}
		if err != nil {
			err = fmt.Errorf("%s: %w", withoutSecrets(address), err)
		}
	}()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	if request.Header.Set("Cache-Control", "no-cache"); c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	response, err := c.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("it answers with the status %d", response.StatusCode)
	}
	return io.ReadAll(http.MaxBytesReader(nil, response.Body, maxDocumentBytes))
}

// withoutSecrets leaves out any password, and the query, which may hold a signature. The URL need not be valid.
func withoutSecrets(address string) string {
	u, err := url.Parse(address)
	// A password with a slash or a question mark in it has no clear end.
	if err != nil || u.Opaque != "" || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
		return "(hidden, since it may hold a secret)"
	}
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String()
}

// parseKeys leaves out the keys that it can't use, so that one of a new kind does not take the others with it.
func parseKeys(document []byte) (usable []jose.JSONWebKey, _ error) {
	var set struct {
		Keys []json.RawMessage `json:"keys"`
	}
	if json.Unmarshal(document, &set) != nil || set.Keys == nil {
		return nil, errors.New("the keys are not a JSON Web Key Set")
	}
	for _, encoded := range set.Keys {
		var key jose.JSONWebKey
		if key.UnmarshalJSON(encoded) != nil || !key.IsPublic() || key.Use != "" && key.Use != "sig" {
			continue
		}
		if public, ok := key.Key.(*rsa.PublicKey); !ok || public.N.BitLen() >= minRSABits {
			usable = append(usable, jose.JSONWebKey{Key: key.Key, KeyID: key.KeyID, Algorithm: key.Algorithm})
		}
	}
	return usable, nil
}
