package auth

import (
	"context"
	"slices"
	"strings"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/registry"
)

// Issuer is whose bearer tokens are taken.
type Issuer interface {
	// Verify returns a token's holder, with its groups sorted. It may name a subject beside an error.
	Verify(ctx context.Context, token string) (Identity, error)
	// Challenge is the WWW-Authenticate header of a refusal.
	Challenge() string
}

// ErrKeyMayBeNew is an Issuer's answer to a token that may well be good. A client would give up at a refusal.
var ErrKeyMayBeNew = errcode.New(errcode.ServerBusy, "The bearer token's key may be new, and this node has yet to hear of it from the issuer. Try again.")

// GrantCatalog is where subjects' and groups' roles are found.
type GrantCatalog interface {
	Catalog() *registry.Registry
	Sync(context.Context) error
}

type bearers struct {
	issuer Issuer
	grants GrantCatalog
}

// Trust has the Authenticator take an issuer's tokens. It comes before the first request.
func (a *Authenticator) Trust(issuer Issuer, grants GrantCatalog) {
	a.bearers = bearers{issuer, grants}
}

// Challenge returns what tells a client where to get a token, or "" if none is taken.
func (a *Authenticator) Challenge() string {
	if a.bearers.issuer == nil {
		return ""
	}
	return a.bearers.issuer.Challenge()
}

// BearerToken returns the token of an Authorization header, if it has that scheme.
func BearerToken(authorization string) (token string, isBearer bool) {
	scheme, token, _ := strings.Cut(authorization, " ")
	return strings.TrimLeft(token, " "), strings.EqualFold(scheme, "Bearer")
}

// VerifyToken returns what a bearer token may do in an account. Anyone whom the issuer knows can get a token, so one
// with no role is refused here, before it can use anything of the account's. It is told the same of an unknown account.
func (a *Authenticator) VerifyToken(ctx context.Context, name, token string, peer Peer) (Grant, error) {
	return a.verifyToken(ctx, token, peer, "an account of that name", func() (*clusterpb.Account, []*clusterpb.Principal, error) {
		account := a.bearers.grants.Catalog().LiveAccount(name)
		if account == nil {
			return nil, nil, nil
		}
		// This fails if the node's catalog is too old to go by.
		account, err := a.account(ctx, name)
		return account, account.GetPrincipals(), err
	})
}

// VerifyOperatorToken is VerifyToken for the cluster's roles. It goes by the last that the node has heard, since
// operators must see a cluster that has lost its quorum.
func (a *Authenticator) VerifyOperatorToken(ctx context.Context, token string, peer Peer) (Grant, error) {
	return a.verifyToken(ctx, token, peer, "the cluster", func() (*clusterpb.Account, []*clusterpb.Principal, error) {
		return nil, a.bearers.grants.Catalog().Principals(""), nil
	})
}

func (a *Authenticator) verifyToken(ctx context.Context, token string, peer Peer, place string, find func() (*clusterpb.Account, []*clusterpb.Principal, error)) (Grant, error) {
	switch {
	case a.bearers.issuer == nil:
		return Grant{}, refuse("This node takes no bearer tokens, since it has no --oidc-issuer; use an account key or a SAS.")
	case !peer.Secure:
		return Grant{}, refuse("A bearer token is taken only over TLS.")
	}
	who, err := a.bearers.issuer.Verify(ctx, token)
	for synced := false; err == nil; synced = true {
		account, principals, failure := find()
		if grant := IdentityGrant(who.among(principals), account, principals, int64(entity.TicksOf(time.Now()))); len(grant.principals) > 0 {
			return grant, nil
		}
		switch {
		case failure != nil:
			err = failure
		case synced:
			err = errcode.New(errcode.AuthorizationPermissionMismatch,
				`Neither the subject %q nor any of its %d groups has a role in %s. "trestle grant create" gives one.`, who.Subject, len(who.Groups), place)
		default:
			// A role that was just given through another node works at once, and every refusal takes the same time.
			err = a.bearers.grants.Sync(ctx)
		}
	}
	if who.Subject == "" {
		return Grant{}, err
	}
	return IdentityGrant(who, nil, nil, 0), err
}

// among spares IdentityGrant a search for each of hundreds of groups, where only a few have roles.
func (who Identity) among(principals []*clusterpb.Principal) Identity {
	if len(principals) >= len(who.Groups) {
		return who
	}
	var groups []string
	for _, p := range principals {
		if _, found := slices.BinarySearch(who.Groups, p.Name); found && p.Kind == clusterpb.Principal_KIND_GROUP {
			groups = append(groups, p.Name)
		}
	}
	return Identity{who.Subject, slices.Compact(groups)}
}

// Roles describes the grant's roles to its holder, each with its tables if it is only for some.
func (g *Grant) Roles() (roles []string) {
	for _, p := range g.principals {
		role := p.Role.Label()
		if len(p.Tables) > 0 {
			role += " of " + strings.Join(p.Tables, ", ")
		}
		if !slices.Contains(roles, role) {
			roles = append(roles, role)
		}
	}
	return roles
}
