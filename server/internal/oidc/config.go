package oidc

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
)

// The claims that name a token's holder, unless a Config names others.
const (
	DefaultSubjectClaim = "sub"
	DefaultGroupsClaim  = "groups"
)

// Config says whose tokens a node takes. Each field is a flag of "trestle serve", by which errors name it.
type Config struct {
	// Issuer is exactly as tokens have it.
	Issuer string
	// A token must be for one of the Audiences.
	Audiences []string
	// A claim within another is named with a dot between the two.
	SubjectClaim string
	GroupsClaims []string
	// Keys is the URL or the file of a key set, for an issuer whose discovery document can't be had.
	Keys string
	// CAFile has the only authorities that may certify the issuer. TokenFile has a token to show it. Each is read at every fetch.
	CAFile, TokenFile string
}

// IsSet reports whether anything is configured.
func (c Config) IsSet() bool {
	return c.Issuer+c.SubjectClaim+c.Keys+c.CAFile+c.TokenFile != "" || len(c.Audiences)+len(c.GroupsClaims) > 0
}

// Check finds what is wrong with a Config without asking the issuer.
func (c Config) Check() error {
	switch {
	case c.Issuer == "":
		return errors.New("the other --oidc flags need --oidc-issuer")
	case len(c.Audiences) == 0 || slices.Contains(c.Audiences, ""):
		return fmt.Errorf("--oidc-issuer needs --oidc-audience, or tokens for any other service would do; Azure's SDKs ask for %s", StorageAudience)
	case strings.ContainsFunc(c.Issuer, func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune(`?#@",=`, r) }):
		return errors.New("--oidc-issuer must be a plain URL, as in the iss claim of its tokens")
	}
	if err := checkURL(c.Issuer, true); err != nil {
		return fmt.Errorf("--oidc-issuer: %w", err)
	}
	if err := c.checkKeys(); err != nil {
		return fmt.Errorf("--oidc-keys: %w", err)
	}
	_, err := c.newClient()
	return err
}

func (c Config) keysAreInFile() bool { return c.Keys != "" && !strings.Contains(c.Keys, "://") }

func (c Config) checkKeys() error {
	if c.Keys == "" {
		return nil
	} else if !c.keysAreInFile() {
		return checkURL(c.Keys, true)
	}
	document, err := os.ReadFile(c.Keys)
	if err != nil {
		return err
	}
	keys, err := parseKeys(document)
	if err == nil && len(keys) == 0 {
		return errors.New("the file has no public key that can sign")
	}
	return err
}

// checkURL refuses a URL whose answer could be changed on the way. Whoever can do that can make any token.
func checkURL(text string, mayBePlain bool) error {
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" {
		return fmt.Errorf("%.200q is not a URL", withoutSecrets(text))
	}
	addr, _ := netip.ParseAddr(u.Hostname())
	if u.Scheme == "https" || u.Scheme == "http" && mayBePlain && (addr.IsLoopback() || u.Hostname() == "localhost") {
		return nil
	}
	return fmt.Errorf("%.200q must begin with https://, unless the issuer is on loopback", withoutSecrets(text))
}
