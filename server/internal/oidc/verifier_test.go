package oidc

import (
	"context"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"trestle/proto/errcode"
	"trestle/server/internal/auth"
	"trestle/test/must"
)

const issuerURL = "https://issuer.test/realms/shop"

type claims = map[string]any

func newKey(id string) jose.JSONWebKey {
	_, private, _ := ed25519.GenerateKey(nil)
	return jose.JSONWebKey{Key: private, KeyID: id, Algorithm: string(jose.EdDSA)}
}

func sign(key jose.JSONWebKey, changes claims) string {
	all := claims{"iss": issuerURL, "aud": "tables", "sub": "ann", "exp": time.Now().Add(30 * 24 * time.Hour).Unix()}
	maps.Copy(all, changes)
	maps.DeleteFunc(all, func(_ string, value any) bool { return value == nil })
	signer := must.Get(jose.NewSigner(jose.SigningKey{Algorithm: jose.SignatureAlgorithm(key.Algorithm), Key: key}, nil))
	return must.Get(jwt.Signed(signer).Claims(all).Serialize())
}

// world is the issuer and the disk of a Verifier whose time is a bubble's.
type world struct {
	*Verifier
	t             *testing.T
	published     atomic.Pointer[[]jose.JSONWebKey]
	down, hanging atomic.Bool
	fetches       atomic.Int32
	stored        atomic.Value
	stop          func()
}

func (w *world) IssuerKeys() json.RawMessage {
	stored, _ := w.stored.Load().(json.RawMessage)
	return stored
}

func (w *world) SetIssuerKeys(keys json.RawMessage) error { w.stored.Store(keys); return nil }

func (w *world) publish(keys ...jose.JSONWebKey) {
	var public []jose.JSONWebKey
	for _, key := range keys {
		public = append(public, key.Public())
	}
	w.published.Store(&public)
}

func (w *world) restart(cfg Config) {
	w.stop()
	w.Verifier = New(cfg, w, nil, slog.New(slog.DiscardHandler))
	w.keys.fetch = func(ctx context.Context) ([]jose.JSONWebKey, error) {
		if w.fetches.Add(1); w.hanging.Load() {
			ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
			defer cancel()
			<-ctx.Done()
		}
		if w.down.Load() || w.hanging.Load() {
			return nil, errors.New("no answer")
		}
		return parseKeys(must.Get(json.Marshal(jose.JSONWebKeySet{Keys: *w.published.Load()})))
	}
	ctx, cancel := context.WithCancel(w.t.Context())
	w.stop = func() { cancel(); synctest.Wait() }
	go w.Run(ctx)
	synctest.Wait()
}

func inWorld(t *testing.T, test func(*testing.T, *world, jose.JSONWebKey)) {
	synctest.Test(t, func(t *testing.T) {
		w, key := &world{t: t, stop: func() {}}, newKey("first")
		w.publish(key)
		w.restart(Config{Issuer: issuerURL, Audiences: []string{"other", "tables"}})
		test(t, w, key)
	})
}

func (w *world) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// expect takes a part of the refusal, or "" for none. It returns how long the answer took.
func (w *world) expect(token, want string) time.Duration {
	w.t.Helper()
	began := time.Now()
	_, err := w.Verify(w.t.Context(), token)
	if got := fmt.Sprint(err); (want == "") != (err == nil) || !strings.Contains(got, want) {
		w.t.Errorf("got %s, want %q", got, want)
	}
	return time.Since(began)
}

const unsigned, unknownForNow = "not signed by a key", "can't be asked"

func TestWhatATokenNeeds(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world, key jose.JSONWebKey) {
		in := func(d time.Duration) int64 { return time.Now().Add(d).Unix() }
		good, unnamed := strings.Split(sign(key, nil), "."), key
		unnamed.KeyID = ""
		secret := jose.JSONWebKey{Key: []byte(key.Public().Key.(ed25519.PublicKey)), KeyID: key.KeyID, Algorithm: "HS256"}
		curve := jose.JSONWebKey{Key: must.Get(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), KeyID: key.KeyID, Algorithm: "ES256"}
		for name, test := range map[string]struct{ token, want string }{
			"good":                {sign(key, nil), ""},
			"no key id":           {sign(unnamed, nil), ""},
			"several audiences":   {sign(key, claims{"aud": []string{"mail", "tables"}}), ""},
			"clocks a little off": {sign(key, claims{"exp": in(-50 * time.Second), "nbf": in(50 * time.Second)}), ""},
			"another audience":    {sign(key, claims{"aud": "mail"}), "not for the audience other or tables"},
			"no audience":         {sign(key, claims{"aud": nil}), "not for the audience"},
			"another issuer":      {sign(key, claims{"iss": issuerURL + "/"}), "not from the issuer"},
			"no issuer":           {sign(key, claims{"iss": nil}), "not from the issuer"},
			"expired":             {sign(key, claims{"exp": in(-70 * time.Second)}), "has expired"},
			"no expiry":           {sign(key, claims{"exp": nil}), "has no expiry"},
			"early":               {sign(key, claims{"nbf": in(70 * time.Second)}), "not valid yet"},
			"no subject":          {sign(key, claims{"sub": nil}), `needs a claim "sub"`},
			"subject of 2 lines":  {sign(key, claims{"sub": "a\nb"}), `needs a claim "sub"`},
			"long subject":        {sign(key, claims{"sub": strings.Repeat("a", 256)}), `needs a claim "sub"`},
			"too large":           {sign(key, claims{"pad": strings.Repeat("a", 20<<10)}), "the limit is"},
			"another's key":       {sign(newKey(key.KeyID), nil), unsigned},
			"another algorithm":   {sign(curve, nil), unsigned},
			"changed claims":      {good[0] + "." + strings.Split(sign(key, claims{"sub": "bob"}), ".")[1] + "." + good[2], unsigned},
			"public key as HMAC":  {sign(secret, nil), "not a JWT"},
			"no signature":        {base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + good[1] + ".", "not a JWT"},
			"empty":               {"", "not a JWT"},
		} {
			// The second answer may come from the cache.
			for range 2 {
				_, err := w.Verify(t.Context(), test.token)
				if test.want == "" && err != nil || test.want != "" && (!errcode.Is(err, errcode.InvalidAuthenticationInfo) || !strings.Contains(err.Error(), test.want)) {
					t.Errorf("%s: got %v, want %q", name, err, test.want)
				}
			}
		}
		// Only the issuer's word may reach the audit trail.
		for token, want := range map[string]string{sign(key, claims{"exp": 1}): "ann", sign(newKey(key.KeyID), claims{"exp": 1}): ""} {
			who, _ := w.Verify(t.Context(), token)
			must.Equal(t, who.Subject, want)
		}
	})
}

func TestClaimsOfEachIssuer(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world, key jose.JSONWebKey) {
		token := sign(key, claims{
			"oid": "1234", "groups": []any{"b", 7, "a"}, "roles": []string{"a", "Tables.Write"},
			"realm_access": claims{"roles": []string{"clerk"}}, "kubernetes.io": claims{"namespace": "shop"},
		})
		must.Equal(t, must.Get(w.Verify(t.Context(), token)), auth.Identity{Subject: "ann", Groups: []string{"a", "b"}})
		cfg := w.cfg
		cfg.SubjectClaim, cfg.GroupsClaims = "oid", []string{"groups", "roles", "realm_access.roles", "kubernetes.io.namespace", "absent.too"}
		w.restart(cfg)
		must.Equal(t, must.Get(w.Verify(t.Context(), token)), auth.Identity{Subject: "1234", Groups: []string{"Tables.Write", "a", "b", "clerk", "shop"}})
	})
}

func TestATokenIsVerifiedOnceAndLeavesTheCacheAtItsExpiry(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world, key jose.JSONWebKey) {
		token := sign(key, claims{"exp": time.Now().Add(time.Hour).Unix()})
		w.expect(token, "")
		w.pass(time.Hour + clockAllowance - time.Second)
		w.expect(token, "")
		must.Equal(t, testutil.ToFloat64(w.verifications), 1)
		w.pass(2 * time.Second)
		w.expect(token, "has expired")
	})
}

func TestTheCacheIsBounded(t *testing.T) {
	var c cache
	for i := range 1000 {
		token := fmt.Sprintf("%20000d", i)
		if c.put(token, new(holder)); c.get(token) == nil {
			t.Fatal("the newest token is missing")
		}
	}
	must.Equal(t, len(c.holders), maxCacheBytes/costOf(strings.Repeat(" ", 20000), new(holder)))
}

func TestANewKeyWorksAtOnceAndAWithdrawnOneEnds(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world, first jose.JSONWebKey) {
		second, old := newKey("second"), sign(first, nil)
		w.publish(first, second)
		must.Equal(t, w.expect(sign(second, nil), ""), 0)
		w.expect(old, "")

		// Nothing but time tells the node, and the id lives on in another key.
		w.publish(second, newKey(first.KeyID))
		w.pass(refreshInterval)
		w.expect(old, unsigned)
		w.expect(sign(second, nil), "")
	})
}

func TestStrangersNeitherFloodTheIssuerNorKeepANewKeyOut(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world, key jose.JSONWebKey) {
		for range 10 {
			w.expect(sign(key, claims{"iss": "https://other.test"}), "not from the issuer")
		}
		must.Equal(t, w.fetches.Load(), 1)
		for i := range 120 {
			must.Equal(t, w.expect(sign(newKey(fmt.Sprint(i)), nil), unsigned), 0)
			w.pass(time.Second / 2)
		}
		if got := w.fetches.Load(); got > fetchBurst+int32(time.Minute/fetchSpacing) {
			t.Errorf("a minute took %d fetches", got)
		}
		next := newKey("next")
		w.publish(key, next)
		w.expect(sign(next, nil), unsigned)
		w.pass(fetchSpacing)
		w.expect(sign(next, nil), "")
	})
}

func TestATokenWhoseKeyMayBeNewIsToldToTryAgain(t *testing.T) {
	inWorld(t, func(_ *testing.T, w *world, key jose.JSONWebKey) {
		const mayBeNew = "Try again"
		issued := func(ago time.Duration) claims { return claims{"iat": time.Now().Add(-ago).Unix()} }
		w.pass(time.Minute)
		for range fetchBurst {
			w.expect(sign(newKey("stranger"), issued(0)), unsigned)
			w.pass(time.Millisecond)
		}
		next := newKey("next")
		w.publish(key, next)
		token := sign(next, issued(clockAllowance/2))
		w.expect(token, mayBeNew)
		w.expect(sign(newKey("withdrawn"), issued(2*clockAllowance)), unsigned)
		w.expect(sign(newKey(key.KeyID), issued(0)), unsigned)
		w.pass(fetchSpacing)
		w.expect(token, "")

		w.down.Store(true)
		w.pass(time.Hour)
		w.expect(sign(newKey("later"), issued(time.Minute)), mayBeNew)
		w.expect(sign(newKey("withdrawn"), issued(2*time.Hour)), unknownForNow)
	})
}

func TestASilentIssuerHoldsUpFewRequestsAndNoneWithAKnownKey(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world, key jose.JSONWebKey) {
		w.hanging.Store(true)
		stranger := sign(newKey("stranger"), nil)
		var all sync.WaitGroup
		var waited atomic.Int64
		for range 2 * maxWaiting {
			all.Go(func() { waited.Add(int64(w.expect(stranger, unsigned))) })
		}
		synctest.Wait()
		must.Equal(t, w.expect(sign(key, nil), ""), 0)
		all.Wait()
		must.Equal(t, time.Duration(waited.Load()), maxWaiting*maxWait)
		w.pass(fetchTimeout)
		must.Equal(t, w.expect(stranger, unknownForNow), 0)
	})
}

func TestKeysOutlastAnOutageAndARestartInIt(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world, key jose.JSONWebKey) {
		const noKeys = "ServerBusy"
		token, cfg := sign(key, nil), w.cfg
		w.down.Store(true)
		w.pass(time.Hour)
		w.expect(token, "")
		must.Equal(t, w.keys.age(), time.Hour)
		must.Equal(t, testutil.ToFloat64(w.keys.failures), float64(w.fetches.Load()-1))

		other := Config{Issuer: "https://other.test", Audiences: cfg.Audiences}
		w.restart(other)
		w.expect(sign(key, claims{"iss": other.Issuer}), noKeys)

		w.stop()
		w.pass(maxKeyAge - time.Hour - time.Minute)
		w.restart(cfg)
		w.expect(token, "")
		w.pass(2 * time.Minute)
		w.expect(token, noKeys)
		w.restart(cfg)
		w.expect(token, noKeys)

		w.down.Store(false)
		w.pass(30 * time.Second)
		w.expect(token, "")

		// What is on the disk counts for nothing while the issuer answers.
		w.stop()
		w.publish(newKey("second"))
		w.restart(cfg)
		w.expect(token, unsigned)
	})
}
