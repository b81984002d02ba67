package console

import (
	"context"
	"crypto/hmac"
	"encoding/base64"
	"net/netip"
	"time"

	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/tablepb"
	"trestle/router"
	"trestle/server/internal/auth"
	"trestle/server/internal/monitor"
	"trestle/server/internal/rest"
)

// signInTimeout outlasts an election, and is short enough that someone who waits is soon told of a lost quorum.
const signInTimeout = 4 * time.Second

type role string

const (
	// developerRole sees the cluster and every account. No token gives it.
	developerRole role = "developer"
	operatorRole  role = "operator"
	accountRole   role = "account"
)

// viewer is who is looking at the console.
type viewer struct {
	Role role `json:"role"`
	// Account is the viewer's own, or for a developer the one to show first.
	Account string `json:"account"`
	// key is nil unless the viewer signed in with one.
	key   []byte
	grant auth.Grant
}

// viewerOf may name an account, or a credential that is no longer good, beside an error.
// An issuer's token is not tied to an account, so it is taken for the given one, or with "" for the cluster.
func (c *console) viewerOf(x *exchange, account string) (v viewer, err error) {
	if c.Development {
		return viewer{Role: developerRole, Account: tablepb.DevAccount, grant: auth.DeveloperGrant(nil)}, nil
	}
	text, _ := auth.BearerToken(x.Header.Get("Authorization"))
	switch t, inDate := parseToken(text); {
	case isJWT(text):
		return c.holderOfToken(x, account, text)
	case inDate && tokenRoles[t.role] != 0:
		if operator, valid, err := c.operatorOf(t, text); valid {
			return operator, err
		}
	case inDate && t.role == accountRole:
		v, err = c.holderOfKey(x.Context(), t.account, func(key []byte) bool { return t.isSigned(text, c.Secrets, key) })
		if v.key != nil || err != nil {
			return v, err
		}
	}
	return v, errcode.New(errcode.AuthenticationFailed, "The token or session is not valid: it may have expired, or its key been replaced.")
}

func (c *console) holderOfToken(x *exchange, account, token string) (v viewer, err error) {
	ctx, cancel := context.WithTimeout(x.Context(), router.MaxTimeout)
	defer cancel()
	if peer := rest.PeerOf(x.Request, c.TrustedProxies); account == "" {
		v.Role = operatorRole
		v.grant, err = c.Auth.VerifyOperatorToken(ctx, token, peer)
	} else {
		v.Role, v.Account = accountRole, account
		v.grant, err = c.Auth.VerifyToken(ctx, account, token, peer)
	}
	return v, err
}

// holderOfKey returns a viewer with no key both for a wrong key and for an unknown account, so that a stranger can't tell them apart.
func (c *console) holderOfKey(ctx context.Context, account string, matches func(key []byte) bool) (v viewer, _ error) {
	if v = (viewer{Role: accountRole, Account: account}); !entity.IsAccountName(account) {
		return v, nil
	}
	key, found, err := c.Auth.FindKey(ctx, account, matches)
	if found {
		v.key = key.Secret()
		v.grant, err = c.Auth.Use(key)
	}
	return v, err
}

// grantFor returns what the viewer may do in an account, and any key by which it may.
func (c *console) grantFor(x *exchange, name string) (key []byte, _ auth.Grant, _ error) {
	v, err := c.viewerOf(x, name)
	switch {
	case err != nil || v.Role == accountRole && v.Account == name:
		return v.key, v.grant, err
	case v.Role != developerRole:
		return nil, v.grant, errcode.New(errcode.AuthorizationFailure, "This needs a key of the account %.40q.", name)
	}
	account, err := c.Router.Account(x.Context(), name)
	if errcode.Is(err, errcode.AuthenticationFailed) {
		err = errcode.New(errcode.ResourceNotFound, "There is no account %.40q.", name)
	}
	if err != nil {
		return nil, v.grant, err
	}
	return account.Keys[0], auth.DeveloperGrant(account), nil
}

// sessionView tells viewers who they are, as the audit trail names them, and what they may do.
type sessionView struct {
	viewer
	Credential string   `json:"credential"`
	Roles      []string `json:"roles"`
}

func (c *console) session(x *exchange) (any, error) {
	var args struct {
		Account string `json:"account"`
	}
	if err := x.decode(&args, maxSignInBytes); err != nil {
		return nil, err
	}
	defer x.limitWait(signInTimeout)()
	v, err := c.viewerOf(x, args.Account)
	// A page that has just opened has no token.
	if err != nil && x.Header.Get("Authorization") != "" {
		return nil, c.refuse(x, v, err)
	}
	// An account may still be cached when none of its data can be read. The cluster's page needs no quorum.
	if err == nil && v.Role == accountRole {
		err = c.Router.Sync(x.Context())
	}
	return sessionView{v, v.grant.Credential(), v.grant.Roles()}, err
}

// signIn trades an account's key for a token, so that the page need not keep the key.
func (c *console) signIn(x *exchange) (any, error) {
	var args struct {
		Account string `json:"account"`
		Key     string `json:"key"`
	}
	if err := x.decode(&args, maxSignInBytes); err != nil {
		return nil, err
	}
	defer x.limitWait(signInTimeout)()
	given, malformed := base64.StdEncoding.DecodeString(args.Key)
	v, err := c.holderOfKey(x.Context(), args.Account, func(key []byte) bool { return malformed == nil && hmac.Equal(key, given) })
	if v.key == nil && err == nil {
		err = errcode.New(errcode.AuthenticationFailed, "That is not a key of an account with that name.")
	}
	if err != nil {
		return nil, c.refuse(x, v, err)
	}
	session := token{role: accountRole, account: args.Account, expires: time.Now().Add(sessionLifetime)}
	return map[string]string{"token": session.sign(c.Secrets.ConsoleKeys()[0], v.key)}, nil
}

func (x *exchange) limitWait(timeout time.Duration) context.CancelFunc {
	ctx, cancel := context.WithTimeout(x.Context(), timeout)
	x.Request = x.WithContext(ctx)
	return cancel
}

// refuse records the failure of a call that is not about an account's data, and returns it.
func (c *console) refuse(x *exchange, v viewer, err error) error {
	c.Recorder.Record(&monitor.Request{Protocol: monitor.Console, Claimed: v.Account, Grant: v.grant, Address: c.addressOf(x), Failure: errcode.From(err)})
	return err
}

func (c *console) addressOf(x *exchange) netip.Addr {
	return rest.PeerOf(x.Request, c.TrustedProxies).Addr
}
