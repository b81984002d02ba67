package admin

import (
	"context"
	"crypto/ed25519"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
)

const (
	leastSecretBytes = 32
	// OpenID Connect allows a subject so many.
	maxIdentityBytes = 255
	maxTables        = 100
)

// A key's name is also a label of a host name, in an operator's handshake.
var keyName = regexp.MustCompile(`^[a-z]([a-z0-9-]{0,38}[a-z0-9])?$`)

// ChangePrincipal adds or revokes a named key, a grant or an operator's credential.
func (s *Service) ChangePrincipal(ctx context.Context, req *clusterpb.ChangePrincipalRequest) (*clusterpb.ChangePrincipalResponse, error) {
	change := req.Change
	if change.GetPrincipal() == nil {
		return nil, status.Error(codes.InvalidArgument, "the request has no principal")
	}
	if change.Account != "" && !entity.IsAccountName(change.Account) {
		return nil, noAccount(change.Account)
	}
	change.Principal.Created = int64(entity.TicksOf(time.Now()))
	if err := checkChange(change); err != nil {
		return nil, err
	}
	return &clusterpb.ChangePrincipalResponse{}, s.changeAccount(ctx, change.Account, &clusterpb.Command{Kind: &clusterpb.Command_SetPrincipal{SetPrincipal: change}})
}

func invalid(format string, args ...any) error {
	return status.Errorf(codes.InvalidArgument, format, args...)
}

func checkChange(change *clusterpb.SetPrincipal) error {
	p := change.Principal
	switch p.Kind {
	case clusterpb.Principal_KIND_KEY:
		if !keyName.MatchString(p.Name) {
			return invalid("a name must be 1 to 40 lower-case letters, digits and hyphens, beginning with a letter and not ending with a hyphen, not %.50q", p.Name)
		}
	case clusterpb.Principal_KIND_SUBJECT, clusterpb.Principal_KIND_GROUP:
		if p.Name == "" || len(p.Name) > maxIdentityBytes || p.Name != strings.TrimSpace(p.Name) || strings.ContainsFunc(p.Name, unicode.IsControl) {
			return invalid("a %s must be 1 to %d bytes, with no control character and no space at either end, not %.50q", p.Kind.Label(), maxIdentityBytes, p.Name)
		}
	default:
		return invalid("the principal has no known kind")
	}
	if change.Remove {
		change.Principal = &clusterpb.Principal{Kind: p.Kind, Name: p.Name, Role: p.Role}
		return nil
	}
	return checkAddition(p, change.Account == "")
}

func checkAddition(p *clusterpb.Principal, ofCluster bool) error {
	roles, isKey := clusterpb.AccountRoles(), p.IsKey()
	if ofCluster {
		roles = clusterpb.ClusterRoles()
	}
	switch {
	case !slices.Contains(roles, p.Role):
		return invalid("the role %s is not one that can be had there", p.Role.Label())
	case ofCluster && len(p.Tables) > 0:
		return invalid("a role in the cluster can't be for some tables")
	case len(p.Tables) > maxTables:
		return invalid("a role can be for at most %d tables", maxTables)
	case p.HasExpired(p.Created):
		return invalid("the expiry, %v, has passed", entity.Ticks(p.Expires))
	case isKey && len(p.Secret) < leastSecretBytes, isKey && ofCluster && (len(p.Secret) != ed25519.SeedSize || len(p.PublicKey) != ed25519.PublicKeySize):
		return invalid("the key is too short")
	}
	for _, table := range p.Tables {
		if err := entity.CheckTableName(table); err != nil {
			return invalid("%.80q can't be a table's name: %s", table, errcode.From(err).Message)
		}
	}
	return nil
}

// ListPrincipals returns an account's named keys and grants, or the cluster's operators and grants.
func (s *Service) ListPrincipals(ctx context.Context, req *clusterpb.ListPrincipalsRequest) (*clusterpb.ListPrincipalsResponse, error) {
	if err := s.sync(ctx); err != nil {
		return nil, err
	}
	catalog := s.Router.Catalog()
	if req.Account != "" && catalog.LiveAccount(req.Account) == nil {
		return nil, noAccount(req.Account)
	}
	return &clusterpb.ListPrincipalsResponse{Principals: clusterpb.WithoutSecrets(catalog.Principals(req.Account)), Uses: catalog.KeyUses(req.Account)}, nil
}
