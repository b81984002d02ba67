// Package auth checks signatures, and says what their holders may do. Both front ends share it.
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
	// A client signs the same text for a whole second, over gRPC and for inserts. recent has the last that passed.
	recent [64]atomic.Pointer[signed]
}

// signed has the very record of the account, which is replaced when its keys change.
type signed struct {
	account         *clusterpb.Account
	text, signature string
}

// New returns an Authenticator for the accounts in d.
func New(d Directory) *Authenticator { return &Authenticator{directory: d} }

// VerifyKey checks a base64 HMAC-SHA256 of text under either key of the account,
// and that signedAt is within MaxClockSkew of now.
func (a *Authenticator) VerifyKey(ctx context.Context, account, text, signature string, signedAt time.Time) error {
	if now := time.Now(); now.Sub(signedAt).Abs() > MaxClockSkew {
		return errcode.New(errcode.AuthenticationFailed,
			"The request is dated %s, but the server's time is %s; they may differ by at most 15 minutes.",
			signedAt.UTC().Format(time.RFC3339), now.UTC().Format(time.RFC3339))
	}
	return a.verify(ctx, account, text, signature)
}

func (a *Authenticator) verify(ctx context.Context, name, text, signature string) error {
	// An unknown account has no keys, so it gets the same answer as a wrong key.
	account, err := a.directory.Account(ctx, name)
	if err != nil && !errcode.Is(err, errcode.AuthenticationFailed) {
		return err
	}
	recent := &a.recent[xxhash.Sum64String(text)%uint64(len(a.recent))]
	if s := recent.Load(); s != nil && s.account == account && s.text == text && hmac.Equal([]byte(s.signature), []byte(signature)) {
		return nil
	}
	if given, err := base64.StdEncoding.DecodeString(signature); err == nil {
		for _, key := range account.GetKeys() {
			mac := hmac.New(sha256.New, key)
			mac.Write([]byte(text))
			if hmac.Equal(given, mac.Sum(nil)) {
				recent.Store(&signed{account, text, signature})
				return nil
			}
		}
	}
	return errcode.New(errcode.AuthenticationFailed,
		"The signature matches no key of an account named %.80q. The text to sign was %.1000q.", name, text)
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
