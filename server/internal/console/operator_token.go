package console

import (
	"crypto/ed25519"
	"encoding/base64"
	"maps"
	"slices"
	"strings"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/server/internal/auth"
	"trestle/server/secret"
)

// tokenRoles is what each first part of an operator's token asks for.
var tokenRoles = map[role]clusterpb.Principal_Role{
	operatorRole: clusterpb.Principal_ROLE_MONITOR, "auditor": clusterpb.Principal_ROLE_AUDITOR, "admin": clusterpb.Principal_ROLE_ADMIN,
}

// TokenRoles returns the roles that an operator's token can have, the least first.
func TokenRoles() []clusterpb.Principal_Role { return slices.Sorted(maps.Values(tokenRoles)) }

// OperatorToken returns a token with one of the TokenRoles, which ends with its proof.
// A credential's has that one's name in place of an account.
func OperatorToken(proof secret.Proof, as clusterpb.Principal_Role, expires time.Time) string {
	t := token{account: proof.Operator(), expires: expires}
	for name, role := range tokenRoles {
		if role == as {
			t.role = name
		}
	}
	if credential, is := proof.(secret.Credential); is {
		return t.claims() + base64.RawURLEncoding.EncodeToString(credential.Sign(t.claims()))
	}
	return t.sign(proof.(secret.Ring).ConsoleKeys()[0], nil)
}

// operatorOf returns the viewer of an OperatorToken that is in date. It has only the role that the token asks for.
func (c *console) operatorOf(t token, text string) (v viewer, valid bool, err error) {
	asked := tokenRoles[t.role]
	if t.isSigned(text, c.Secrets, nil) {
		return viewer{Role: operatorRole, grant: auth.ConsoleGrant(asked)}, true, nil
	}
	signer := c.signerOf(t, text)
	if signer == nil {
		return v, false, nil
	}
	c.Auth.NoteUse("", signer.Name)
	// No node is asked when a token is made, so any credential can ask for any role.
	if asked != clusterpb.Principal_ROLE_MONITOR && asked != signer.Role && signer.Role != clusterpb.Principal_ROLE_ADMIN {
		err = errcode.New(errcode.AuthorizationPermissionMismatch,
			"The token asks for the role %s, but the credential %q that made it has the role %s.", asked.Label(), signer.Name, signer.Role.Label())
		asked = clusterpb.Principal_ROLE_UNSPECIFIED
	}
	return viewer{Role: operatorRole, grant: auth.OperatorGrant(&clusterpb.Principal{Name: signer.Name, Role: asked})}, true, err
}

// signerOf returns the credential that made a token, or nil if none that still stands did.
func (c *console) signerOf(t token, text string) *clusterpb.Principal {
	encoded, _ := strings.CutPrefix(text, t.claims())
	signature, err := base64.RawURLEncoding.Strict().DecodeString(encoded)
	for _, p := range clusterpb.FindPrincipals(c.Router.Catalog().Principals(""), clusterpb.Principal_KIND_KEY, t.account) {
		if err == nil && ed25519.Verify(p.PublicKey, []byte(t.claims()), signature) && !p.HasExpired(int64(entity.TicksOf(time.Now()))) {
			return p
		}
	}
	return nil
}
