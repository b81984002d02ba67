package server_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/netip"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"trestle/client"
	"trestle/proto/clusterpb"
	"trestle/proto/tablepb"
	"trestle/server"
	"trestle/server/devissuer"
	"trestle/server/servertest"
	"trestle/test/harness"
	"trestle/test/must"
)

// tokenLab is a node with the account "shop" and its table "Orders", and an issuer whose tokens it takes.
type tokenLab struct {
	harness.Endpoint
	*devissuer.Issuer
	t          testing.TB
	cfg        server.Config
	node       *server.Node
	stopIssuer func()
	// trust is nil if the node has no TLS.
	trust *tls.Config
	log   sharedLog
}

type sharedLog struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *sharedLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *sharedLog) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func newTokenLab(t testing.TB, change func(*server.Config)) *tokenLab {
	key := bytes.Repeat([]byte{1}, 64)
	l := &tokenLab{t: t, Endpoint: harness.Endpoint{Port: harness.Ports(t), Account: "shop", Key: base64.StdEncoding.EncodeToString(key)}}
	var err error
	l.Issuer, l.stopIssuer, err = devissuer.Serve(harness.Address(0))
	must.OK(t, err)
	t.Cleanup(l.stopIssuer)
	cert, private := harness.NewCertificate(time.Now().Add(time.Hour))
	l.cfg = servertest.Local(server.Config{
		Port: l.Port, OIDC: l.Config(), Logger: slog.New(slog.NewTextHandler(&l.log, &slog.HandlerOptions{Level: slog.LevelDebug})),
		TLS: &tls.Config{Certificates: []tls.Certificate{must.Get(tls.X509KeyPair([]byte(cert), []byte(private)))}},
	})
	if change(&l.cfg); l.cfg.TLS != nil {
		l.trust = &tls.Config{RootCAs: x509.NewCertPool()}
		l.trust.RootCAs.AppendCertsFromPEM([]byte(cert))
	}
	l.node = must.Get(server.Start(l.cfg))
	t.Cleanup(func() { must.OK(t, l.node.Shutdown(context.Background())) })
	must.OK(t, l.node.Init(t.Context(), server.Genesis{Replicas: 1, Ranges: 1, Account: l.Account, Keys: [][]byte{key, key}}))
	must.OK(t, l.node.WaitReady(t.Context()))
	must.OK(t, l.connect().CreateTable(t.Context(), "Orders"))
	l.grant("shop", subject, devissuer.Subject, clusterpb.Principal_ROLE_OWNER)
	return l
}

const subject, group = clusterpb.Principal_KIND_SUBJECT, clusterpb.Principal_KIND_GROUP

// grant revokes if the role is 0.
func (l *tokenLab) grant(account string, kind clusterpb.Principal_Kind, name string, role clusterpb.Principal_Role, tables ...string) {
	conn := must.Get(server.Dial(l.cfg.Secrets, l.Address(0)))
	defer conn.Close()
	change := &clusterpb.SetPrincipal{Account: account, Principal: &clusterpb.Principal{Kind: kind, Name: name, Role: role, Tables: tables}, Remove: role == 0}
	must.OK(l.t, must.ErrorOf(clusterpb.NewAdminServiceClient(conn).ChangePrincipal(l.t.Context(), &clusterpb.ChangePrincipalRequest{Change: change})))
}

func (l *tokenLab) url(offset int) string {
	return server.NodeInfo{Address: l.Address(offset), TLS: l.trust != nil}.RESTURL()
}

func (l *tokenLab) connect(options ...client.Option) *client.Client {
	return harness.Connect(l.t, "AccountKey="+l.Key+";TableEndpoint="+l.url(0)+"/shop", append(options, client.WithTLS(l.trust))...)
}

func always(token string) client.Option {
	return client.WithTokenSource(func(context.Context) (string, time.Time, error) { return token, time.Time{}, nil })
}

// send returns an answer's status, error code, challenge and body. Further headers are names and values in turn.
func (l *tokenLab) send(method, url, token, body string, headers ...string) string {
	request := must.Get(http.NewRequestWithContext(l.t.Context(), method, url, strings.NewReader(body)))
	if request.Header.Set("Content-Type", "application/json"); token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := (&http.Transport{TLSClientConfig: l.trust, DisableKeepAlives: true}).RoundTrip(request)
	must.OK(l.t, err)
	defer response.Body.Close()
	answer, _, _ := strings.Cut(string(must.Get(io.ReadAll(response.Body))), `\nRequestId`)
	return fmt.Sprintf("%d %s [%s] %s", response.StatusCode, response.Header.Get("X-Ms-Error-Code"), response.Header.Get("WWW-Authenticate"), answer)
}

func (l *tokenLab) get(path, token string, headers ...string) string {
	return l.send(http.MethodGet, l.url(0)+path, token, "", headers...)
}

func (l *tokenLab) console(call, token, body string) string {
	return l.send(http.MethodPost, l.url(server.AdminPortOffset)+"/api/"+call, token, body)
}

func (l *tokenLab) dial(token string) (context.Context, *grpc.ClientConn) {
	transport := insecure.NewCredentials()
	if l.trust != nil {
		transport = credentials.NewTLS(l.trust)
	}
	conn := must.Get(grpc.NewClient(l.node.GRPCAddr(), grpc.WithTransportCredentials(transport)))
	l.t.Cleanup(func() { _ = conn.Close() })
	return metadata.AppendToOutgoingContext(l.t.Context(), tablepb.AccountHeader, "shop", tablepb.AuthorizationHeader, "Bearer "+token), conn
}

func (l *tokenLab) identify(token string) error {
	ctx, conn := l.dial(token)
	return must.ErrorOf(tablepb.NewTableServiceClient(conn).IdentifyNode(ctx, new(tablepb.IdentifyNodeRequest)))
}

// withManyGroups returns a token that is larger than a multiplexed call may be.
func (l *tokenLab) withManyGroups(sub, last string) string {
	var groups []string
	for range 199 {
		groups = append(groups, uuid.NewString())
	}
	return l.Token(devissuer.Claims{"sub": sub, "groups": append(groups, last)})
}

func TestBearerTokens(t *testing.T) {
	t.Parallel()
	l := newTokenLab(t, func(*server.Config) {})
	l.grant("shop", group, "staff", clusterpb.Principal_ROLE_READER, "Orders")
	l.grant("", group, "ops", clusterpb.Principal_ROLE_MONITOR)
	owner, reader, operator := l.Token(nil), l.withManyGroups("ann", "staff"), l.Token(devissuer.Claims{"sub": "olga", "groups": "ops"})
	// A subject is not the group of its name, nor a group the subject.
	stranger, expired := l.withManyGroups("staff", devissuer.Subject), l.Token(devissuer.Claims{"exp": time.Now().Add(-time.Hour).Unix()})
	challenge := "[Bearer authorization_uri=" + l.URL() + " resource_id=https://storage.azure.com]"

	t.Run("REST", func(t *testing.T) {
		must.Contain(t, l.get("/shop/Tables", owner), "200  []", "Orders")
		must.Contain(t, l.get("/shop/Orders()", reader), "200  []")
		must.Contain(t, l.get("/shop/Others()", reader), "403 AuthorizationPermissionMismatch []", "subject/ann")
		must.Contain(t, l.send(http.MethodPost, l.url(0)+"/shop/Orders", reader, `{"PartitionKey":"a","RowKey":"1"}`), "403 AuthorizationPermissionMismatch []")
		must.Contain(t, l.get("/shop/Tables", operator), "403 AuthorizationPermissionMismatch []")
		must.Contain(t, l.get("/shop/Tables", stranger), "403 AuthorizationPermissionMismatch []")
		must.Equal(t, l.get("/nosuch/Tables", stranger), l.get("/shop/Tables", stranger))
		must.Contain(t, l.get("/shop/Tables", expired), "401 InvalidAuthenticationInfo "+challenge, "has expired")
		must.Contain(t, l.get("/shop/Tables", l.Token(devissuer.Claims{"aud": "mail"})), "401 InvalidAuthenticationInfo "+challenge)
		must.Contain(t, l.get("/shop/?restype=service&comp=properties", "junk"), "401 InvalidAuthenticationInfo "+challenge, "<?xml")
		must.Contain(t, l.get("/shop/Tables", ""), "401 NoAuthenticationInformation "+challenge)
		must.Contain(t, l.get("/shop/Tables", "", "Authorization", "Basic eDp5"), "400 InvalidAuthenticationInfo []")
	})

	t.Run("gRPC", func(t *testing.T) {
		must.OK(t, l.identify(reader))
		for token, want := range map[string]codes.Code{stranger: codes.PermissionDenied, expired: codes.Unauthenticated} {
			must.Equal(t, status.Code(l.identify(token)), want)
			ctx, conn := l.dial(token)
			must.Equal(t, status.Code(must.ErrorOf(must.Get(tablepb.NewMultiplexServiceClient(conn).Multiplex(ctx)).Recv())), want)
		}
		// The token stands in for the owner's key, which the connection string has.
		must.Equal(t, errors.Is(l.connect(always(reader)).DeleteTable(t.Context(), "Orders"), client.ErrForbidden), true)
		must.Equal(t, errors.Is(l.connect(always(expired)).DeleteTable(t.Context(), "Orders"), client.ErrUnauthenticated), true)
	})

	t.Run("Console", func(t *testing.T) {
		must.Contain(t, l.console("session", reader, `{"account":"shop"}`), "200 ", `"credential":"subject/ann","roles":["reader of Orders"]`)
		must.Contain(t, l.console("accounts/shop/delete-table", reader, `{"table":"Orders"}`), "403 ", "needs the role owner")
		must.Contain(t, l.console("accounts/shop/tables", owner, `{}`), "200 ", "Orders")
		must.Contain(t, l.console("accounts/shop/sas", owner, `{"permissions":"r","hours":1}`), "403 ", "is made from a key")
		must.Contain(t, l.console("accounts/shop/connection-string", owner, `{}`), "403 ", "is made from a key")
		must.Contain(t, l.console("cluster", owner, `{}`), "403 ", "has a role in the cluster")
		must.Contain(t, l.console("accounts", operator, `{}`), "200 ", "shop")
		must.Contain(t, l.console("accounts/shop/tables", operator, `{}`), "403 ")
		must.Contain(t, l.console("session", expired, `{"account":"shop"}`), "401 ", "has expired")
		must.Contain(t, l.send(http.MethodPost, l.Admin("/api/accounts/shop/tables"), owner, `{}`), "401 ", "only over TLS")
	})

	t.Run("MultiplexedCallsUseTheStreamsToken", func(t *testing.T) {
		l.grant("shop", group, "night", clusterpb.Principal_ROLE_READER)
		ctx, conn := l.dial(l.withManyGroups("ned", "night"))
		stream := must.Get(tablepb.NewMultiplexServiceClient(conn).Multiplex(ctx))
		must.Get(stream.Recv())
		get := func(id uint64, own ...string) string {
			request := must.Get((&tablepb.GetEntityRequest{Table: "Orders"}).MarshalVT())
			call := &tablepb.Call{Id: id, Method: tablepb.TableService_GetEntity_FullMethodName, Metadata: own, Request: request}
			must.OK(t, stream.Send(&tablepb.MultiplexRequest{Calls: []*tablepb.Call{call}}))
			return must.Get(stream.Recv()).Replies[0].Failure.Error.Code
		}
		must.Equal(t, get(1), "ResourceNotFound")
		must.Equal(t, get(2, tablepb.AccountHeader, "shop", tablepb.AuthorizationHeader, "Bearer "+expired), "InvalidAuthenticationInfo")
		l.grant("shop", group, "night", 0)
		must.Equal(t, get(3), "AuthorizationPermissionMismatch")
	})

	t.Run("ChangeStreams", func(t *testing.T) {
		orders := l.connect().Table("Orders")
		must.OK(t, orders.SetHistory(t.Context(), time.Hour))
		l.grant("shop", subject, "fay", clusterpb.Principal_ROLE_READER)
		var streams [2]tablepb.TableService_StreamChangesClient
		open := func(i int, token string) error {
			ctx, conn := l.dial(token)
			streams[i] = must.Get(tablepb.NewTableServiceClient(conn).StreamChanges(ctx, &tablepb.ReadChangesRequest{Table: "Orders"}))
			return must.ErrorOf(streams[i].Recv())
		}
		var brief string
		must.Eventually(t, "a stream to open in its token's last second", func() error {
			// Clocks are allowed a minute.
			brief = l.Token(devissuer.Claims{"exp": time.Now().Add(time.Second - time.Minute).Unix()})
			return open(0, brief)
		})
		must.OK(t, open(1, l.Token(devissuer.Claims{"sub": "fay"})))
		var asked atomic.Int32
		follower := l.connect(client.WithTokenSource(func(context.Context) (string, time.Time, error) {
			return []string{brief, owner}[min(asked.Add(1)-1, 1)], time.Time{}, nil
		}))
		must.OK(t, must.ErrorOf(follower.Table("Orders").QueryPage(t.Context(), client.Query{})))
		l.grant("shop", subject, "fay", 0)
		for i, want := range []codes.Code{codes.Unauthenticated, codes.PermissionDenied} {
			var ended error
			must.Await(t, "the stream's end", func() bool {
				must.Get(orders.InsertOrReplace(t.Context(), client.Entity{}))
				_, ended = streams[i].Recv()
				return ended != nil
			})
			must.Equal(t, status.Code(ended), want)
		}
		for _, err := range follower.Table("Orders").ChangePages(t.Context(), client.FeedQuery{Start: client.FromNow()}) {
			must.OK(t, err)
		}
		must.Equal(t, asked.Load(), 2)
	})

	t.Run("Rotation", func(t *testing.T) {
		l.Rotate()
		l.Withdraw()
		must.Contain(t, l.get("/shop/Tables", l.Token(nil)), "200 ")
		must.Contain(t, l.get("/shop/Tables", owner), "401 ", "not signed by a key")
	})

	must.OK(t, l.HasMetric(`trestle_oidc_keys 1\n`))
	log := l.log.String()
	must.Contain(t, log, "action=authenticate result=AuthorizationPermissionMismatch credential=subject/staff",
		"action=authenticate result=InvalidAuthenticationInfo credential=subject/developer")
	if strings.Contains(log, "NoAuthenticationInformation") {
		t.Error("a request with no credential is audited as a refused one")
	}
	for part := range strings.SplitSeq(strings.Join([]string{owner, reader, operator, stranger, expired}, "."), ".") {
		if strings.Contains(log, part[:30]) {
			t.Errorf("the log has %.30s", part)
		}
	}
}

func TestATokenNeedsTLSOrAProxyThatHasIt(t *testing.T) {
	t.Parallel()
	for proxy, want := range map[string]string{"127.0.0.1/32": "200 ", "192.0.2.1/32": "only over TLS"} {
		l := newTokenLab(t, func(cfg *server.Config) {
			cfg.TLS, cfg.TrustedProxies = nil, []netip.Prefix{netip.MustParsePrefix(proxy)}
		})
		token := l.Token(nil)
		must.Contain(t, l.get("/shop/Tables", token, "X-Forwarded-Proto", "https"), want)
		must.Contain(t, l.get("/shop/Tables", token), "403 AuthenticationFailed []", "only over TLS")
		must.Contain(t, fmt.Sprint(l.identify(token)), "Unauthenticated", "only over TLS")
	}
}

func TestWithoutAnIssuerNothingIsChallenged(t *testing.T) {
	t.Parallel()
	l := newTokenLab(t, func(cfg *server.Config) { cfg.OIDC = server.OIDC{} })
	must.Contain(t, l.get("/shop/Tables", l.Token(nil)), "403 AuthenticationFailed []", "no --oidc-issuer")
	must.Contain(t, l.get("/shop/Tables", ""), "403 AuthenticationFailed []")
}

func TestANodeRestartsWhileTheIssuerIsDown(t *testing.T) {
	t.Parallel()
	l := newTokenLab(t, func(cfg *server.Config) { cfg.DataDir = t.TempDir() })
	must.Contain(t, l.get("/shop/Tables", l.Token(nil)), "200 ")
	l.stopIssuer()
	must.OK(t, l.node.Shutdown(t.Context()))
	l.node = must.Get(server.Start(l.cfg))
	must.OK(t, l.node.WaitReady(t.Context()))
	must.Contain(t, l.get("/shop/Tables", l.Token(nil)), "200 ")
	must.OK(t, l.HasMetric(`trestle_oidc_fetch_failures_total [1-9]`))
}

// With one processor, the time of a get is the CPU that both ends spend on it.
func BenchmarkGetByCredential(b *testing.B) {
	l := newTokenLab(b, func(*server.Config) {})
	must.Get(l.connect().Table("Orders").Insert(b.Context(), client.Entity{}))
	for _, credential := range []struct {
		name    string
		options []client.Option
	}{{"key", nil}, {"token", []client.Option{always(l.Token(nil))}}, {"200groups", []client.Option{always(l.withManyGroups(devissuer.Subject, "staff"))}}} {
		orders := l.connect(credential.options...).Table("Orders")
		for _, callers := range []int{1, 32} {
			b.Run(fmt.Sprint(credential.name, "/", callers), func(b *testing.B) {
				b.SetParallelism(callers)
				b.RunParallel(func(pb *testing.PB) {
					for pb.Next() {
						must.Get(orders.Get(b.Context(), "", ""))
					}
				})
			})
		}
	}
}

func TestAForgedTokenThatIsToldToTryAgainCountsAsRefused(t *testing.T) {
	t.Parallel()
	l := newTokenLab(t, func(*server.Config) {})
	_, signed, _ := strings.Cut(l.Token(devissuer.Claims{"iat": time.Now().Unix()}), ".")
	forged := base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"RS256","kid":"unknown"}`)) + "." + signed
	for _, try := range []func() string{
		func() string { return l.get("/shop/Tables", forged) },
		func() string { return l.identify(forged).Error() },
		func() string { return l.console("session", forged, `{"account":"shop"}`) },
	} {
		must.Await(t, "the fetches to be used up", func() bool { return strings.Contains(try(), "key may be new") })
	}
	for line := range strings.Lines(l.send(http.MethodGet, l.Admin("/metrics"), "", "")) {
		if strings.HasPrefix(line, "trestle_requests_total") && strings.Contains(line, `"busy"`) && !strings.HasSuffix(line, " 0\n") {
			t.Errorf("a stranger's request counts as the server's failure: %s", line)
		}
	}
	must.Await(t, "its audit record", func() bool { return regexp.MustCompile(`action=authenticate .*ServerBusy`).MatchString(l.log.String()) })
}
