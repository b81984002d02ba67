package cli

import (
	"errors"

	"github.com/spf13/pflag"

	"trestle/server/internal/oidc"
)

func (o *serveOptions) registerOIDC(flags *pflag.FlagSet) {
	c := &o.OIDC
	flags.StringVar(&c.Issuer, "oidc-issuer", "", "take the bearer tokens of the OpenID Connect issuer at `URL`, exactly as their iss claim has it")
	flags.StringSliceVar(&c.Audiences, "oidc-audience", nil, "a token must be for one of these, as `NAME,...`; Azure's SDKs ask for "+oidc.StorageAudience)
	flags.StringVar(&c.SubjectClaim, "oidc-subject-claim", "", "`CLAIM` that names a token's subject, such as Entra's oid (default "+oidc.DefaultSubjectClaim+")")
	flags.StringSliceVar(&c.GroupsClaims, "oidc-groups-claim", nil,
		"claims that name its groups, as `CLAIM,...`, such as roles or realm_access.roles (default "+oidc.DefaultGroupsClaim+")")
	flags.StringVar(&c.Keys, "oidc-keys", "", "URL or `FILE` of the issuer's JSON Web Key Set, in place of discovery")
	flags.StringVar(&c.CAFile, "oidc-ca", "", "PEM `FILE` with the issuer's authorities, in place of the system's")
	flags.StringVar(&c.TokenFile, "oidc-token-file", "", "`FILE` with a token that the issuer wants before it gives its keys, as Kubernetes does")
}

func (o *serveOptions) checkOIDC() error {
	c := &o.OIDC
	if c.Audiences, c.GroupsClaims = trimAll(c.Audiences), trimAll(c.GroupsClaims); !c.IsSet() {
		return nil
	}
	if err := c.Check(); err != nil {
		return err
	}
	if o.tlsCert == "" && len(o.TrustedProxies) == 0 {
		return errors.New("bearer tokens are taken only over TLS: give --tls-cert and --tls-key, or the --trusted-proxies that have it")
	}
	return nil
}
