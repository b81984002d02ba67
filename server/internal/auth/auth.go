// Package auth checks credentials, and says what their holders may do. Every interface shares it.
// Every error is an *errcode.Error, and none holds a key or a signature.
package auth

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"

	"trestle/proto/clusterpb"
	"trestle/proto/errcode"
)

// MaxClockSkew is how far from now the time of a signed request may be.
const MaxClockSkew = 15 * time.Minute

// Directory is where accounts' keys and tables' access policies are found.
type Directory interface {
	Account(ctx context.Context, name string) (*clusterpb.Account, error)
	CachedTable(ctx context.Context, account, name string) (*clusterpb.Table, error)
}

// Authenticator checks signatures against a Directory.
type Authenticator struct {
	directory Directory
	uses      uses
	bearers   bearers
	// A client signs the same text for a whole second, over gRPC and for inserts. recent has the last that passed.
	recent [64]atomic.Pointer[signed]
	// A signature does not name its key. hints has the place of the one that a client last used, to try that first.
	hints [256]atomic.Int32
}

// signed has the very record of the account, which is replaced when its keys change.
type signed struct {
	key             Key
	text, signature string
}

// New returns an Authenticator for the accounts in d.
func New(d Directory) *Authenticator { return &Authenticator{directory: d} }

// VerifyKey checks a base64 HMAC-SHA256 of text under any key of the account, and that signedAt is within MaxClockSkew of now.
func (a *Authenticator) VerifyKey(ctx context.Context, account, text, signature string, signedAt time.Time, peer Peer) (Grant, error) {
	if now := time.Now(); now.Sub(signedAt).Abs() > MaxClockSkew {
		return Grant{}, errcode.New(errcode.AuthenticationFailed,
			"The request is dated %s, but the server's time is %s; they may differ by at most 15 minutes.",
			signedAt.UTC().Format(time.RFC3339), now.UTC().Format(time.RFC3339))
	}
	key, err := a.signer(ctx, account, text, signature, peer)
	if err != nil {
		return Grant{}, err
	}
	return a.Use(key)
}

// account gives an unknown account no keys, so that it gets the same answer as a wrong key.
func (a *Authenticator) account(ctx context.Context, name string) (*clusterpb.Account, error) {
	account, err := a.directory.Account(ctx, name)
	if errcode.Is(err, errcode.AuthenticationFailed) {
		return nil, nil
	}
	return account, err
}

func (a *Authenticator) signer(ctx context.Context, name, text, signature string, peer Peer) (Key, error) {
	account, err := a.account(ctx, name)
	if err != nil {
		return Key{}, err
	}
	recent := &a.recent[xxhash.Sum64String(text)%uint64(len(a.recent))]
	if s := recent.Load(); s != nil && s.key.account == account && s.text == text && hmac.Equal([]byte(s.signature), []byte(signature)) {
		return s.key, nil
	}
	given, malformed := base64.StdEncoding.DecodeString(signature)
	address := peer.Addr.As16()
	hint := &a.hints[(xxhash.Sum64String(name)^xxhash.Sum64(address[:]))%uint64(len(a.hints))]
	key, found := findKey(account, int(hint.Load()), func(secret []byte) bool {
		mac := hmac.New(sha256.New, secret)
		mac.Write([]byte(text))
		return malformed == nil && hmac.Equal(given, mac.Sum(nil))
	})
	if !found {
		return Key{}, errcode.New(errcode.AuthenticationFailed,
			"The signature matches no key of an account named %.80q. The text to sign was %.1000q.", name, text)
	}
	hint.Store(int32(key.place))
	recent.Store(&signed{key, text, signature})
	return key, nil
}

// SharedKeyLiteText returns what a REST request signs under SharedKeyLite. SharedKey signs three more lines before it.
// The path is as it was sent, still encoded.
func SharedKeyLiteText(date, account, path string, query url.Values) string {
	var component string
	if query.Has("comp") {
		component = "?comp=" + query.Get("comp")
	}
	return date + "\n/" + account + path + component
}
