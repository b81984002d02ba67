package clients

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"

	"trestle/server/devissuer"
	"trestle/test/harness"
	"trestle/test/must"
)

// tokenDev is a "trestle dev --oidc", as its own words describe it.
type tokenDev struct {
	*harness.Dev
	endpoint, certFile, tokenFile, tokenURL string
}

func startTokenDev(t *testing.T) tokenDev {
	dev := harness.StartDev(t, "--in-memory", "--oidc")
	told := dev.WaitForLog(`(?s)export TRESTLE_CONNECTION_STRING='TableEndpoint=(\S+)'\s+export TRESTLE_TLS_CA='(.+?)'\s+export TRESTLE_TOKEN_FILE='(.+?)'.*curl '(\S+)\?`)
	d := tokenDev{dev, told[1], told[2], told[3], told[4]}
	t.Cleanup(func() { _ = os.RemoveAll(filepath.Dir(d.certFile)) })
	// A wrong address could lead an SDK elsewhere, so none gets that far.
	if d.endpoint != "https://"+dev.Address(0)+"/"+dev.Account || d.tokenURL != "http://"+dev.Address(5)+"/token" {
		t.Fatalf("trestle dev names %s and %s", d.endpoint, d.tokenURL)
	}
	return d
}

func (d tokenDev) env() []string {
	return []string{"TRESTLE_CONNECTION_STRING=TableEndpoint=" + d.endpoint, "TRESTLE_TLS_CA=" + d.certFile, "TRESTLE_TOKEN_FILE=" + d.tokenFile}
}

// devCredential gets a token for each of its queries in turn, and then keeps to the last.
type devCredential struct {
	url     string
	queries []string
}

func (c *devCredential) GetToken(_ context.Context, options policy.TokenRequestOptions) (azcore.AccessToken, error) {
	if strings.Join(options.Scopes, " ") != devissuer.Audience+"/.default" {
		return azcore.AccessToken{}, errors.New("the SDK asks for another scope")
	}
	response, err := http.Get(c.url + "?" + c.queries[0])
	if err != nil {
		return azcore.AccessToken{}, err
	}
	defer response.Body.Close()
	c.queries = c.queries[min(1, len(c.queries)-1):]
	return azcore.AccessToken{Token: string(must.Get(io.ReadAll(response.Body))), ExpiresOn: time.Now().Add(time.Hour)}, nil
}

func TestBearerTokensOfTrestleDev(t *testing.T) {
	t.Parallel()
	d := startTokenDev(t)

	t.Run("GoSDK", func(t *testing.T) {
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM([]byte(must.ReadFile(t, d.certFile)))
		options := &aztables.ClientOptions{ClientOptions: azcore.ClientOptions{
			Retry: policy.RetryOptions{MaxRetries: -1}, Transport: &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}},
		}}
		tableFor := func(queries ...string) *aztables.Client {
			return must.Get(aztables.NewServiceClient(d.endpoint, &devCredential{d.tokenURL, queries}, options)).NewClient("Orders")
		}
		expectRefusal := func(err error, status int, code string) {
			t.Helper()
			if refusal, ok := errors.AsType[*azcore.ResponseError](err); !ok || refusal.StatusCode != status || refusal.ErrorCode != code {
				t.Errorf("got %v, want %d %s", err, status, code)
			}
		}
		// This SDK doesn't repeat a challenged request, but it does drop its token.
		table := tableFor("lifetime=-1h", "")
		expectRefusal(must.ErrorOf(table.CreateTable(t.Context(), nil)), http.StatusUnauthorized, "InvalidAuthenticationInfo")
		must.Get(table.CreateTable(t.Context(), nil))
		must.Get(table.SubmitTransaction(t.Context(), []aztables.TransactionAction{{ActionType: aztables.TransactionTypeAdd, Entity: entityAt("a/1")}}, nil))
		must.Get(table.GetEntity(t.Context(), "a", "1", nil))
		expectRefusal(must.ErrorOf(tableFor("subject=ann").GetEntity(t.Context(), "a", "1", nil)), http.StatusForbidden, "AuthorizationPermissionMismatch")
	})

	t.Run("CommandLine", func(t *testing.T) {
		sh := harness.NewShell(t, d.env()...)
		sh.Run("table", "create", "Notes")
		must.Contain(t, sh.Run("table", "list"), "Notes")
		stranger := must.Get((&devCredential{d.tokenURL, []string{"subject=bob&group=staff"}}).GetToken(t.Context(),
			policy.TokenRequestOptions{Scopes: []string{devissuer.Audience + "/.default"}})).Token
		sh.Refuses(`subject "bob" nor any of its 1 groups`, "table", "list", "--token-file", must.TempFile(t, stranger))
		sh.Run("grant", "create", d.Account, "--group", "staff", "--role", "reader", "--join", d.Address(0))
		must.Contain(t, sh.Run("table", "list", "--token-file", must.TempFile(t, stranger)), "Notes")
		sh.Refuses("--token-file: file name too long", "table", "list", "--token-file", stranger)
		sh.Refuses("only over TLS", "table", "list", "--connection-string", d.ConnectionString())
	})
}

func TestServeRefusesHalfAnIssuer(t *testing.T) {
	t.Parallel()
	const issuer = "--oidc-issuer=http://127.0.0.1:1"
	for want, flags := range map[string][]string{
		"needs --oidc-audience": {issuer},
		"need --oidc-issuer":    {"--oidc-subject-claim=oid"},
		"only over TLS":         {issuer, "--oidc-audience=tables"},
	} {
		harness.NewShell(t).Refuses(want, append([]string{"serve", "--data", "unused"}, flags...)...)
	}
}
