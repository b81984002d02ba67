package console

import (
	"crypto/ed25519"
	"encoding/base64"
	"strings"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/server/internal/auth"
	"trestle/server/secret"
)

// CredentialToken is OperatorToken for the holder of a credential. It has that one's name in place of an account, and ends with it.
func CredentialToken(credential secret.Credential, expires time.Time) string {
	claims := token{role: operatorRole, account: credential.Operator(), expires: expires}.claims()
	return claims + base64.RawURLEncoding.EncodeToString(credential.Sign(claims))
}

// signerOf returns the viewer of a CredentialToken that is in date. Whatever the credential's role, its token only shows the cluster.
func (c *console) signerOf(t token, text string) (_ viewer, valid bool) {
	encoded, _ := strings.CutPrefix(text, t.claims())
	signature, err := base64.RawURLEncoding.Strict().DecodeString(encoded)
	for _, p := range clusterpb.FindPrincipals(c.Router.Catalog().Principals(""), clusterpb.Principal_KIND_KEY, t.account) {
		if err == nil && ed25519.Verify(p.PublicKey, []byte(t.claims()), signature) && !p.HasExpired(int64(entity.TicksOf(time.Now()))) {
			c.Auth.NoteUse("", p.Name)
			return viewer{Role: operatorRole, grant: auth.OperatorGrant(&clusterpb.Principal{Name: p.Name, Role: clusterpb.Principal_ROLE_MONITOR})}, true
		}
	}
	return viewer{}, false
}
