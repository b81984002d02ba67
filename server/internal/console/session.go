package console

import (
	"context"
	"crypto/hmac"
	"encoding/base64"
	"log/slog"
	"strings"
	"time"

	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/tablepb"
	"trestle/server/internal/monitor"
	"trestle/server/internal/rest"
)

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
	key     []byte
}

func (c *console) viewerOf(x *exchange) (viewer, error) {
	if c.Development {
		return viewer{Role: developerRole, Account: tablepb.DevAccount}, nil
	}
	text, _ := strings.CutPrefix(x.Header.Get("Authorization"), "Bearer ")
	switch t, inDate := parseToken(text); {
	case inDate && t.role == operatorRole && t.isSigned(text, c.Secrets, nil):
		return viewer{Role: operatorRole}, nil
	case inDate && t.role == accountRole:
		key, err := c.findKey(x.Context(), t.account, func(key []byte) bool { return t.isSigned(text, c.Secrets, key) })
		if key != nil || err != nil {
			return viewer{Role: accountRole, Account: t.account, key: key}, err
		}
	}
	if text != "" {
		c.logRefusal(x, "token", "")
	}
	return viewer{}, errcode.New(errcode.AuthenticationFailed, "The token or session is not valid: it may have expired, or its key been replaced.")
}

// findKey returns nil both for a wrong key and for an unknown account, so that a stranger can't tell them apart.
func (c *console) findKey(ctx context.Context, name string, matches func(key []byte) bool) ([]byte, error) {
	if !entity.IsAccountName(name) {
		return nil, nil
	}
	account, err := c.Router.Account(ctx, name)
	if err != nil && !errcode.Is(err, errcode.AuthenticationFailed) {
		return nil, err
	}
	for _, key := range account.GetKeys() {
		if matches(key) {
			return key, nil
		}
	}
	return nil, nil
}

// keyFor returns the key by which the viewer holds an account, and fails if there is none.
func (c *console) keyFor(x *exchange, account string) ([]byte, error) {
	v, err := c.viewerOf(x)
	switch {
	case err != nil:
		return nil, err
	case v.Role == accountRole && v.Account == account:
		return v.key, nil
	case v.Role != developerRole:
		return nil, errcode.New(errcode.AuthorizationFailure, "This needs a key of the account %.40q.", account)
	}
	key, err := c.findKey(x.Context(), account, func([]byte) bool { return true })
	if key == nil && err == nil {
		err = errcode.New(errcode.ResourceNotFound, "There is no account %.40q.", account)
	}
	return key, err
}

func (c *console) session(x *exchange) (any, error) { return c.viewerOf(x) }

// signIn trades an account's key for a token, so that the page need not keep the key.
func (c *console) signIn(x *exchange) (any, error) {
	var args struct {
		Account string `json:"account"`
		Key     string `json:"key"`
	}
	if err := x.decode(&args, maxSignInBytes); err != nil {
		return nil, err
	}
	given, malformed := base64.StdEncoding.DecodeString(args.Key)
	var existing string
	key, err := c.findKey(x.Context(), args.Account, func(key []byte) bool {
		existing = args.Account
		return malformed == nil && hmac.Equal(key, given)
	})
	if err != nil {
		return nil, err
	}
	if key == nil {
		c.logRefusal(x, "key", existing)
		return nil, errcode.New(errcode.AuthenticationFailed, "That is not a key of an account with that name.")
	}
	session := token{role: accountRole, account: args.Account, expires: time.Now().Add(sessionLifetime)}
	return map[string]string{"token": session.sign(c.Secrets.ConsoleKeys()[0], key)}, nil
}

// newRefusalLog tells operators of wrong keys and tokens. Anyone can cause a refusal, so the log is rate-limited.
func newRefusalLog(logger *slog.Logger) *monitor.LimitedLog {
	return monitor.NewLimitedLog(logger, slog.LevelWarn, "console sign-in refused")
}

// logRefusal must be given only an account that exists, or none: what was typed for a name may be a secret.
func (c *console) logRefusal(x *exchange, credential, account string) {
	if !c.refusals.Admit() {
		return
	}
	attributes := []slog.Attr{slog.String("client", rest.PeerOf(x.Request, c.TrustedProxies).Addr.String()), slog.String("credential", credential)}
	if account != "" {
		attributes = append(attributes, slog.String("account", account))
	}
	c.refusals.Write(attributes...)
}
