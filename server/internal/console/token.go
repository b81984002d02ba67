package console

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"trestle/server/secret"
)

const (
	// MaxTokenLifetime is the longest that an operator's token may last.
	MaxTokenLifetime = 24 * time.Hour
	sessionLifetime  = 8 * time.Hour
	// The machine that made a token may have a clock that is ahead.
	clockAllowance = 15 * time.Minute
)

// token is written as ROLE.ACCOUNT.EXPIRY.SIGNATURE. No node stores it, so it works on any.
// An account's signature also covers the key that was given at sign-in, and so fails once that is rotated.
type token struct {
	role    role
	account string
	expires time.Time
}

func (t token) claims() string { return fmt.Sprintf("%s.%s.%d.", t.role, t.account, t.expires.Unix()) }

func (t token) sign(consoleKey, accountKey []byte) string {
	claims := t.claims()
	mac := hmac.New(sha256.New, consoleKey)
	mac.Write(append([]byte(claims), accountKey...))
	return claims + base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

// isJWT tells an issuer's token from one of the console's own, which has four parts.
func isJWT(text string) bool { return strings.Count(text, ".") == 2 }

// parseToken returns what a token claims, if that is in date. The caller must then check the signature.
func parseToken(text string) (token, bool) {
	parts := strings.SplitN(text, ".", 4)
	if len(parts) != 4 {
		return token{}, false
	}
	seconds, err := strconv.ParseInt(parts[2], 10, 64)
	t := token{role(parts[0]), parts[1], time.Unix(seconds, 0)}
	left := time.Until(t.expires)
	return t, err == nil && left > 0 && left <= MaxTokenLifetime+clockAllowance
}

func (t token) isSigned(text string, secrets secret.Ring, accountKey []byte) bool {
	return slices.ContainsFunc(secrets.ConsoleKeys(), func(consoleKey []byte) bool {
		return hmac.Equal([]byte(text), []byte(t.sign(consoleKey, accountKey)))
	})
}
