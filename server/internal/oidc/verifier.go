// Package oidc verifies the bearer tokens of one OpenID Connect issuer. No error or log line quotes a token.
//
// go-jose parses and checks signatures and claims. The keys are followed here, since go-oidc's key set fetches for
// every bad signature, and otherwise never: strangers could flood the issuer, and a withdrawn key would stay good.
package oidc

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"trestle/proto/errcode"
	"trestle/proto/tablepb"
	"trestle/server/internal/auth"
)

// StorageAudience is the one that Azure's SDKs ask for, whatever their endpoint.
const StorageAudience = "https://storage.azure.com"

const (
	clockAllowance = time.Minute
	// OpenID Connect allows a subject so many.
	maxSubjectBytes = 255
)

// All are asymmetric, so that what verifies a token can't make one.
var algorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
}

// Verifier is an auth.Issuer.
type Verifier struct {
	cfg           Config
	keys          *keyring
	verifications prometheus.Counter
}

// New takes a Config that has passed Check. The Verifier has no keys until it is Run.
func New(cfg Config, store Store, metrics prometheus.Registerer, logger *slog.Logger) *Verifier {
	if cfg.SubjectClaim = cmp.Or(cfg.SubjectClaim, DefaultSubjectClaim); len(cfg.GroupsClaims) == 0 {
		cfg.GroupsClaims = []string{DefaultGroupsClaim}
	}
	return &Verifier{cfg, newKeyring(cfg, store, metrics, logger), promauto.With(metrics).NewCounter(prometheus.CounterOpts{
		Name: "trestle_oidc_verifications_total", Help: "Bearer tokens that were checked in full, since they were not in the cache.",
	})}
}

// Run follows the issuer's keys until ctx ends.
func (v *Verifier) Run(ctx context.Context) { v.keys.run(ctx) }

// Challenge has Azure's form, without quotes. Some of its SDKs then ask for a new token, with the URL's first segment as
// the tenant and the resource as the scope. JavaScript's throws unless that is an https URL, so it is not our own audience.
func (v *Verifier) Challenge() string {
	return "Bearer authorization_uri=" + v.cfg.Issuer + " resource_id=" + StorageAudience
}

func invalid(format string, args ...any) error {
	return errcode.New(errcode.InvalidAuthenticationInfo, "The bearer token "+format+".", args...)
}

// Verify returns a token's holder. It names the subject beside an error too, if the issuer did sign the token.
func (v *Verifier) Verify(ctx context.Context, token string) (auth.Identity, error) {
	if len(token) > tablepb.MaxTokenBytes {
		return auth.Identity{}, invalid("takes %d bytes; the limit is %d", len(token), tablepb.MaxTokenBytes)
	}
	if set := v.keys.current.Load(); set != nil {
		if h := set.verified.get(token); h != nil && time.Now().Before(h.expires) {
			return h.Identity, nil
		}
	}
	return v.verify(ctx, token)
}

func (v *Verifier) verify(ctx context.Context, token string) (none auth.Identity, _ error) {
	v.verifications.Inc()
	var standard jwt.Claims
	parsed, err := jwt.ParseSigned(token, algorithms)
	if err != nil || parsed.UnsafeClaimsWithoutVerification(&standard) != nil {
		return none, invalid("is not a JWT with an asymmetric signature")
	}
	// Another issuer's token is no reason to fetch keys.
	if standard.Issuer != v.cfg.Issuer {
		return none, invalid("is not from the issuer %s", v.cfg.Issuer)
	}
	set, claims, err := v.checkSignature(ctx, parsed, standard.IssuedAt.Time())
	if err != nil {
		return none, err
	}
	subject, _ := claimAt(claims, v.cfg.SubjectClaim).(string)
	if subject == "" || len(subject) > maxSubjectBytes || strings.ContainsFunc(subject, unicode.IsControl) {
		return none, invalid("needs a claim %q of 1 to %d bytes of text", v.cfg.SubjectClaim, maxSubjectBytes)
	}
	if err := v.checkTerms(standard); err != nil {
		return auth.Identity{Subject: subject}, err
	}
	h := &holder{auth.Identity{Subject: subject, Groups: v.groupsOf(claims)}, standard.Expiry.Time().Add(clockAllowance)}
	set.verified.put(token, h)
	return h.Identity, nil
}

func (v *Verifier) checkSignature(ctx context.Context, token *jwt.JSONWebToken, issued time.Time) (*keySet, map[string]any, error) {
	set, arrived := v.keys.current.Load(), time.Now()
	claims := set.claimsOf(token)
	if claims == nil {
		v.keys.hurry(ctx)
		if latest := v.keys.current.Load(); latest != set {
			set, claims = latest, latest.claimsOf(token)
		}
	}
	switch {
	case claims != nil:
		return set, claims, nil
	case set == nil:
		return nil, nil, errcode.New(errcode.ServerBusy, "This node can't check bearer tokens until it has the keys of the issuer %s. Its log has the cause.", v.cfg.Issuer)
	case !set.has(token.Headers[0].KeyID) && v.keys.areOlderThan(arrived) && v.keys.areOlderThan(issued.Add(clockAllowance)):
		return nil, nil, auth.ErrKeyMayBeNew
	case v.keys.isFailing():
		return nil, nil, invalid("is not signed by a known key of the issuer, which can't be asked for new ones just now")
	}
	return nil, nil, invalid("is not signed by a key of the issuer")
}

// claimsOf returns nil unless one of the keys has signed the token.
func (s *keySet) claimsOf(token *jwt.JSONWebToken) (claims map[string]any) {
	if s == nil {
		return nil
	}
	header := token.Headers[0]
	for _, key := range s.keys {
		fits := (header.KeyID == "" || key.KeyID == header.KeyID) && (key.Algorithm == "" || key.Algorithm == header.Algorithm)
		if fits && token.Claims(key.Key, &claims) == nil {
			return claims
		}
	}
	return nil
}

func (v *Verifier) checkTerms(claims jwt.Claims) error {
	now := time.Now()
	switch err := claims.ValidateWithLeeway(jwt.Expected{AnyAudience: v.cfg.Audiences, Time: now}, clockAllowance); {
	case claims.Expiry == nil:
		return invalid("has no expiry")
	case errors.Is(err, jwt.ErrInvalidAudience):
		return invalid("is not for the audience %s", strings.Join(v.cfg.Audiences, " or "))
	case errors.Is(err, jwt.ErrExpired):
		return invalid("has expired; the server's time is %s", now.UTC().Format(time.RFC3339))
	case err != nil:
		return invalid("is not valid yet; the server's time is %s", now.UTC().Format(time.RFC3339))
	}
	return nil
}

// groupsOf takes each claim as one name or a list of them.
func (v *Verifier) groupsOf(claims map[string]any) (groups []string) {
	for _, name := range v.cfg.GroupsClaims {
		claim := claimAt(claims, name)
		items, isList := claim.([]any)
		if !isList {
			items = []any{claim}
		}
		for _, item := range items {
			if group, ok := item.(string); ok {
				groups = append(groups, group)
			}
		}
	}
	slices.Sort(groups)
	return slices.Compact(groups)
}

// claimAt tries each dot as the end of an outer claim's name, since names have dots too, as in kubernetes.io.namespace.
func claimAt(claims map[string]any, path string) any {
	if claim, found := claims[path]; found {
		return claim
	}
	for i := range len(path) {
		if outer, ok := claims[path[:i]].(map[string]any); ok && path[i] == '.' {
			return claimAt(outer, path[i+1:])
		}
	}
	return nil
}
