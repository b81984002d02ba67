package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"trestle/proto/tablepb"
)

const (
	// A token with no known expiry is asked for again this often.
	tokenRereadInterval = time.Minute
	// A source is asked at most once in tokenPause, and once more if a node refuses its token. It has tokenTimeout to answer.
	tokenPause, tokenTimeout = time.Second, 30 * time.Second
)

// TokenSource returns a bearer token of the cluster's OpenID Connect issuer, and when that expires, or else the zero time.
// A client keeps the token for half of what is left of its life, or for a minute, or until a node refuses it.
// It never calls its source twice at once.
type TokenSource func(context.Context) (token string, expires time.Time, err error)

// WithTokenSource has the client show bearer tokens, in place of any key or SAS in the connection string.
// Every endpoint must be https. While the source fails and its last token has expired, calls fail with [ErrUnavailable].
func WithTokenSource(source TokenSource) Option { return func(o *options) { o.tokens = source } }

// TokenFile returns a source that reads a file, which may be replaced at any time, as Kubernetes does.
func TokenFile(path string) TokenSource {
	return func(context.Context) (string, time.Time, error) {
		file, err := os.Open(path)
		if err != nil {
			return "", time.Time{}, err
		}
		defer file.Close()
		content, err := io.ReadAll(io.LimitReader(file, 2*tablepb.MaxTokenBytes))
		token := strings.TrimSpace(string(content))
		if err == nil {
			err = checkToken(token)
		}
		return token, time.Time{}, err
	}
}

func checkToken(token string) error {
	if token == "" || len(token) > tablepb.MaxTokenBytes || !isMetadataWord(token) {
		return fmt.Errorf("a token must be 1 to %d bytes of ASCII, without spaces", tablepb.MaxTokenBytes)
	}
	return nil
}

// heldToken never changes once it is stored.
type heldToken struct {
	// pairs is a function to keep the token from whatever prints a Client.
	pairs            func() []string
	renewAt, expires time.Time
}

func (t *heldToken) isUsable() bool {
	return t != nil && (t.expires.IsZero() || time.Now().Before(t.expires))
}

func (t *heldToken) authorization() string { return t.pairs()[3] }

// tokens keeps a source's latest token. It renews that in the background, so a call waits only if it has none to show.
type tokens struct {
	source  TokenSource
	account string
	held    atomic.Pointer[heldToken]

	mu   sync.Mutex
	last *renewal
}

// renewal is one call of the source. ended and err are set once done is closed.
type renewal struct {
	afterRefusal bool
	done         chan struct{}
	ended        time.Time
	err          error
}

func (t *tokens) credentials(string, string) []string {
	if held := t.held.Load(); held != nil {
		return held.pairs()
	}
	return nil
}

// ready returns once there is a token to show. A nil *tokens needs none.
func (t *tokens) ready(ctx context.Context) (*heldToken, error) {
	if t == nil {
		return nil, nil
	}
	if held := t.held.Load(); held.isUsable() {
		if time.Now().After(held.renewAt) {
			t.renew(false)
		}
		return held, nil
	}
	err := t.renew(false).wait(ctx)
	return t.held.Load(), err
}

// replace reports whether there is now another token than one that a node has refused.
func (t *tokens) replace(ctx context.Context, refused *heldToken) bool {
	isNew := func() bool { return t.held.Load().authorization() != refused.authorization() }
	return isNew() || t.renew(true).wait(ctx) == nil && isNew()
}

// renew returns the call of the source that is under way or has just ended, or else begins one.
func (t *tokens) renew(afterRefusal bool) *renewal {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.last != nil && (t.last.ended.IsZero() || time.Since(t.last.ended) < tokenPause && (t.last.afterRefusal || !afterRefusal)) {
		return t.last
	}
	r := &renewal{afterRefusal: afterRefusal, done: make(chan struct{})}
	t.last = r
	go func() {
		defer close(r.done)
		err := t.fetch()
		t.mu.Lock()
		defer t.mu.Unlock()
		r.ended, r.err = time.Now(), err
	}()
	return r
}

func (t *tokens) fetch() error {
	// Other calls may come to wait for it, so no one call's context may end it.
	ctx, cancel := context.WithTimeout(context.Background(), tokenTimeout)
	defer cancel()
	token, expires, err := t.source(ctx)
	if err == nil {
		err = checkToken(token)
	}
	if err != nil {
		return fmt.Errorf("get a token: %w", err)
	}
	keep := tokenRereadInterval
	if !expires.IsZero() {
		keep = time.Until(expires) / 2
	}
	pairs := []string{tablepb.AccountHeader, t.account, tablepb.AuthorizationHeader, "Bearer " + token}
	t.held.Store(&heldToken{func() []string { return pairs }, time.Now().Add(keep), expires})
	return nil
}

func (r *renewal) wait(ctx context.Context) error {
	select {
	case <-r.done:
		return r.err
	case <-ctx.Done():
		return fmt.Errorf("get a token: %w", ctx.Err())
	}
}

func isTokenRefusal(err error) bool {
	answer, ok := errors.AsType[*Error](err)
	return ok && answer.Code == "InvalidAuthenticationInfo"
}

// isBearer reports whether some credentials are a token's.
func isBearer(credentials []string) bool {
	return len(credentials) == 4 && credentials[2] == tablepb.AuthorizationHeader
}

// hasLargeToken reports whether HTTP/2 would encode a token afresh for each call, which costs more than a get does.
func hasLargeToken(credentials []string) bool {
	const headerTableBytes = 4 << 10
	return isBearer(credentials) && len(credentials[3]) > headerTableBytes*3/4
}
