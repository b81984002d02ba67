package rpc

import (
	"context"
	"net"
	"net/url"
	"strings"
	"time"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	"trestle/proto/errcode"
	"trestle/proto/tablepb"
	"trestle/server/internal/auth"
	"trestle/server/internal/monitor"
)

// caller is who made a call, and what they may do.
type caller struct {
	// The Grant is seen's.
	*auth.Grant
	account string
	// seen is what will be recorded of the call.
	seen monitor.Request
}

func newCaller(seen monitor.Request) *caller {
	c := &caller{seen: seen}
	c.Grant = &c.seen.Grant
	return c
}

type callerKey struct{}

// openStreamKey marks the context of a stream, or a long poll, whose signature was recent when it opened. Its key must stay good, but not its date.
type openStreamKey struct{}

func callerOf(ctx context.Context) *caller { return ctx.Value(callerKey{}).(*caller) }

func (g *gate) authenticate(ctx context.Context, from *caller, method, table string) (err error) {
	peer := peerOf(ctx)
	from.seen.Address = peer.Addr
	if from.account, err = header(ctx, tablepb.AccountHeader); err != nil {
		return err
	}
	if from.seen.Claimed = from.account; hasHeader(ctx, tablepb.SASHeader) {
		*from.Grant, err = g.verifySAS(ctx, from.account, peer)
	} else if token, isBearer := bearerToken(ctx); isBearer {
		*from.Grant, err = g.auth.VerifyToken(ctx, from.account, token, peer)
	} else {
		*from.Grant, err = g.verifySignature(ctx, from.account, method, table, peer)
	}
	return err
}

// bearerToken passes over the token of a signed call, which a proxy on the way may have wanted.
func bearerToken(ctx context.Context) (token string, isBearer bool) {
	values := metadata.ValueFromIncomingContext(ctx, tablepb.AuthorizationHeader)
	if len(values) != 1 || hasHeader(ctx, tablepb.SignatureHeader) || hasHeader(ctx, tablepb.SASHeader) {
		return "", false
	}
	return auth.BearerToken(values[0])
}

func (g *gate) verifySAS(ctx context.Context, account string, peer auth.Peer) (auth.Grant, error) {
	if hasHeader(ctx, tablepb.SignatureHeader) {
		return auth.Grant{}, errcode.New(errcode.AuthenticationFailed,
			"The call can have a %s or a %s, but not both.", tablepb.SASHeader, tablepb.SignatureHeader)
	}
	token, err := header(ctx, tablepb.SASHeader)
	if err != nil {
		return auth.Grant{}, err
	}
	query, err := url.ParseQuery(strings.TrimPrefix(token, "?"))
	if err != nil {
		return auth.Grant{}, errcode.New(errcode.AuthenticationFailed, "The %s must be encoded as the query of a URL.", tablepb.SASHeader)
	}
	return g.auth.VerifySAS(ctx, account, query, peer)
}

// peerOf describes the other end of the connection. What a proxy says about its own client is not believed.
func peerOf(ctx context.Context) (from auth.Peer) {
	if p, ok := peer.FromContext(ctx); ok {
		_, from.Secure = p.AuthInfo.(watchedInfo).AuthInfo.(credentials.TLSInfo)
		if tcp, ok := p.Addr.(*net.TCPAddr); ok {
			from.Addr = tcp.AddrPort().Addr()
		}
	}
	return from
}

func (g *gate) verifySignature(ctx context.Context, account, method, table string, peer auth.Peer) (none auth.Grant, _ error) {
	signature, err := header(ctx, tablepb.SignatureHeader)
	if err != nil {
		return none, err
	}
	date, err := header(ctx, tablepb.DateHeader)
	if err != nil {
		return none, err
	}
	signedAt, err := time.Parse(time.RFC3339, date)
	if err != nil {
		return none, errcode.New(errcode.AuthenticationFailed, "The %s must be a time such as 2026-01-02T03:04:05Z.", tablepb.DateHeader)
	}
	if ctx.Value(openStreamKey{}) != nil {
		signedAt = time.Now()
	}
	return g.auth.VerifyKey(ctx, account, tablepb.StringToSign(account, method, table, date), signature, signedAt, peer)
}

func header(ctx context.Context, name string) (string, error) {
	values := metadata.ValueFromIncomingContext(ctx, name)
	if len(values) != 1 {
		return "", errcode.New(errcode.AuthenticationFailed, "The call needs one %s in its metadata, and has %d.", name, len(values))
	}
	return values[0], nil
}

func hasHeader(ctx context.Context, name string) bool {
	return len(metadata.ValueFromIncomingContext(ctx, name)) > 0
}
