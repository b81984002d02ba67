package rest

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strings"

	"trestle/proto/errcode"
	"trestle/server/internal/auth"
)

func (c *call) authenticate(ctx context.Context, path string, query url.Values) (auth.Grant, error) {
	authorization := c.http.Header.Get("Authorization")
	switch token, isBearer := auth.BearerToken(authorization); {
	case isBearer:
		grant, err := c.authenticator.VerifyToken(ctx, c.account, token, c.peer)
		c.challenged = errcode.Is(err, errcode.InvalidAuthenticationInfo)
		return grant, err
	case authorization == "" && query.Has("sig"):
		return c.authenticator.VerifySAS(ctx, c.account, query, c.peer)
	case authorization == "":
		c.seen.Anonymous = true
		code := errcode.AuthenticationFailed
		if c.challenged = c.authenticator.Challenge() != ""; c.challenged {
			code = errcode.NoAuthenticationInformation
		}
		return auth.Grant{}, errcode.New(code, "The request has neither an Authorization header nor a SAS.")
	}
	return c.verifySharedKey(ctx, authorization, path, query)
}

func (c *call) verifySharedKey(ctx context.Context, authorization, path string, query url.Values) (none auth.Grant, _ error) {
	scheme, credentials, _ := strings.Cut(authorization, " ")
	account, signature, wellFormed := strings.Cut(credentials, ":")
	switch {
	case !wellFormed || scheme != "SharedKey" && scheme != "SharedKeyLite":
		return none, errcode.New(errcode.InvalidAuthenticationInfo, "Authorization must be SharedKey or SharedKeyLite, then ACCOUNT:SIGNATURE.")
	case account != c.account:
		return none, errcode.New(errcode.AuthenticationFailed,
			"The request is signed for the account %.80q, but its URL names the account %.80q.", account, c.account)
	}

	header := c.http.Header
	date := cmp.Or(header.Get("X-Ms-Date"), header.Get("Date"))
	signedAt, err := http.ParseTime(date)
	if err != nil {
		return none, errcode.New(errcode.AuthenticationFailed,
			"A signed request needs an x-ms-date or Date such as %q, not %.40q.", http.TimeFormat, date)
	}
	var before string
	if scheme == "SharedKey" {
		before = c.http.Method + "\n" + header.Get("Content-Md5") + "\n" + header.Get("Content-Type") + "\n"
	}
	verify := func(path string) (auth.Grant, error) {
		return c.authenticator.VerifyKey(ctx, account, before+auth.SharedKeyLiteText(date, account, path, query), signature, signedAt, c.peer)
	}
	// Some SDKs sign a secondary's path as if it were the primary's.
	if rest, ok := strings.CutPrefix(path, "/"+account+secondarySuffix); ok {
		if grant, err := verify("/" + account + rest); grant.Credential() != "" {
			return grant, err
		}
	}
	return verify(path)
}
