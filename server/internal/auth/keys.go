package auth

import (
	"context"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
)

// Key is one of an account's own two keys, or a named one.
type Key struct {
	account *clusterpb.Account
	// place counts the account's own first, and then its principals, among which the keys come first.
	place int
}

// principal returns the key's role, and nil for one of the account's own.
func (k Key) principal() []*clusterpb.Principal {
	if i := k.place - len(k.account.Keys); i >= 0 {
		return k.account.Principals[i : i+1]
	}
	return nil
}

// Secret returns what the key signs with.
func (k Key) Secret() []byte {
	if named := k.principal(); named != nil {
		return named[0].Secret
	}
	return k.account.Keys[k.place]
}

// findKey tries the key at one place first. A named key that was restored without its secret matches nothing.
func findKey(account *clusterpb.Account, first int, matches func(secret []byte) bool) (Key, bool) {
	count := len(account.GetKeys()) + clusterpb.CountKeys(account.GetPrincipals())
	for i := range count {
		if key := (Key{account, (first + i) % count}); len(key.Secret()) > 0 && matches(key.Secret()) {
			return key, true
		}
	}
	return Key{}, false
}

// FindKey returns the key of an account whose secret matches. It says the same of an unknown account as of a wrong key.
func (a *Authenticator) FindKey(ctx context.Context, name string, matches func(secret []byte) bool) (key Key, found bool, err error) {
	account, err := a.account(ctx, name)
	key, found = findKey(account, 0, matches)
	return key, found, err
}

// Use returns the Grant of a request that has proved that it holds a key.
func (a *Authenticator) Use(key Key) (Grant, error) { return a.use(key, keyCredentials) }

// credentials is how the audit trail names an account's own two keys, and the start of the name of any other.
type credentials struct {
	own    [2]string
	prefix string
}

var (
	keyCredentials = credentials{[2]string{"key/1", "key/2"}, "key/"}
	sasCredentials = credentials{[2]string{"sas/1", "sas/2"}, "sas/"}
)

func (a *Authenticator) use(key Key, as credentials) (Grant, error) {
	g := Grant{account: key.account, principals: key.principal()}
	switch {
	case g.principals == nil:
		g.principals, g.credential = wholeOwner, as.own[key.place]
	case g.principals[0].HasExpired(int64(entity.TicksOf(time.Now()))):
		expired := g.principals[0]
		return Grant{credential: as.prefix + expired.Name, account: key.account}, errcode.New(errcode.AuthenticationFailed, "The key %q expired at %v.", expired.Name, entity.Ticks(expired.Expires))
	default:
		g.credential = as.prefix + g.principals[0].Name
	}
	a.NoteUse(key.account.Name, g.credential[len(as.prefix):])
	return g, nil
}
