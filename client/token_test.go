package client

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"

	"trestle/proto/tablepb"
	"trestle/test/must"
)

func connectWithTokens(t *testing.T, s *stub, source TokenSource) *Client {
	certified := httptest.NewTLSServer(nil) // For its certificate, which names 127.0.0.1.
	certified.Close()
	s.start(t, grpc.Creds(credentials.NewServerTLSFromCert(&certified.TLS.Certificates[0])))
	roots := x509.NewCertPool()
	roots.AddCert(certified.Certificate())
	return open(t, "AccountName=shop;GrpcEndpoint=https://"+s.address, WithTLS(&tls.Config{RootCAs: roots}), WithTokenSource(source))
}

func TestATokenIsNeverSentWithoutTLS(t *testing.T) {
	_, err := New("AccountName=shop;GrpcEndpoint=https://127.0.0.1:1,http://127.0.0.1:1", WithTokenSource(TokenFile("unread")))
	must.Contain(t, fmt.Sprint(err), "only over TLS")
}

func TestARefusedTokenIsReplacedOnce(t *testing.T) {
	s := &stub{answer: func(ctx context.Context) error {
		if metadata.ValueFromIncomingContext(ctx, tablepb.AuthorizationHeader)[0] != "Bearer good" {
			return refusal(codes.Unauthenticated, "InvalidAuthenticationInfo")
		}
		return nil
	}}
	file := must.TempFile(t, "stale\n")
	rotated, unchanged := connectWithTokens(t, s, func(ctx context.Context) (string, time.Time, error) {
		defer must.WriteFile(t, file, "good\n")
		return TokenFile(file)(ctx)
	}), &stub{answer: s.answer}
	expectError(t, insert(t.Context(), rotated), nil)
	s.expectCalls(t, 2)
	if printed := fmt.Sprintf("%+v %+v %+v", rotated, rotated.tokens, rotated.tokens.held.Load()); strings.Contains(printed, "good") {
		t.Errorf("the client prints as %s", printed)
	}

	expectError(t, insert(t.Context(), connectWithTokens(t, unchanged, TokenFile(must.TempFile(t, "stale")))), ErrUnauthenticated)
	unchanged.expectCalls(t, 1)
	missing := connectWithTokens(t, new(stub), TokenFile(file+"-missing"))
	expectError(t, insert(t.Context(), missing), ErrUnavailable)
}

func TestALargeTokenIsSentOnceForAStream(t *testing.T) {
	var token atomic.Value
	token.Store(strings.Repeat("a", tablepb.MaxCallBytes))
	var shown atomic.Value
	s := &stub{intercept: func(frame *tablepb.MultiplexRequest) *tablepb.MultiplexResponse {
		shown.Store(strings.Join(frame.Calls[0].Metadata, " "))
		return &tablepb.MultiplexResponse{Replies: []*tablepb.Reply{{Id: frame.Calls[0].Id, Response: []byte{tablepb.TagEntity, 0}}}}
	}}
	c := connectWithTokens(t, s, func(context.Context) (string, time.Time, error) { return token.Load().(string), time.Time{}, nil })
	first, l := must.Get(c.tokens.ready(t.Context())), c.nodes.known.Load().links[0]
	expectError(t, get(t.Context(), c), nil)
	must.Await(t, "a stream to open", func() bool { return l.stream.Load().isOpen() })
	expectError(t, get(t.Context(), c), nil)
	must.Equal(t, shown.Load(), any(""))

	token.Store("next")
	must.Equal(t, c.tokens.replace(t.Context(), first), true)
	expectError(t, get(t.Context(), c), nil)
	must.Equal(t, shown.Load(), any("trestle-account shop authorization Bearer next"))
}

func TestATokenIsRenewedEarlyAndOutlastsItsSource(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var asked atomic.Int32
		var down atomic.Bool
		held := &tokens{source: func(context.Context) (string, time.Time, error) {
			time.Sleep(time.Second)
			if n := asked.Add(1); !down.Load() {
				return fmt.Sprint(n), time.Now().Add(time.Hour), nil
			}
			return "", time.Time{}, errors.New("down")
		}}
		after := func(d time.Duration) string {
			time.Sleep(d)
			began := time.Now()
			token, err := held.ready(t.Context())
			if err != nil {
				return fmt.Sprint(err, " after ", time.Since(began))
			}
			return fmt.Sprint(token.authorization(), " after ", time.Since(began))
		}
		must.Equal(t, after(0), "Bearer 1 after 1s")
		must.Equal(t, after(29*time.Minute), "Bearer 1 after 0s")
		must.Equal(t, after(2*time.Minute), "Bearer 1 after 0s")
		must.Equal(t, after(time.Minute), "Bearer 2 after 0s")
		down.Store(true)
		must.Equal(t, after(50*time.Minute), "Bearer 2 after 0s")
		must.Equal(t, after(time.Minute), "Bearer 2 after 0s")
		must.Equal(t, after(10*time.Minute), "get a token: down after 1s")
		must.Equal(t, after(0), "get a token: down after 0s")
		down.Store(false)
		must.Equal(t, after(tokenPause), "Bearer 6 after 1s")
	})
}
