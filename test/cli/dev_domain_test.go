package cli_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"

	"trestle/test/harness"
	"trestle/test/must"
)

// azureOnLoopback returns Azure's client for a connection string, and takes every host name for loopback.
func azureOnLoopback(t *testing.T, connection string, trust *tls.Config) *aztables.ServiceClient {
	transport := &http.Transport{TLSClientConfig: trust, DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
		_, port, _ := net.SplitHostPort(address)
		return new(net.Dialer).DialContext(ctx, network, net.JoinHostPort(harness.Host, port))
	}}
	t.Cleanup(transport.CloseIdleConnections)
	options := &aztables.ClientOptions{ClientOptions: azcore.ClientOptions{Transport: &http.Client{Transport: transport}}}
	options.Retry.MaxRetries = -1
	return must.Get(aztables.NewServiceClientFromConnectionString(connection, options))
}

func TestDevTakesAnAccountInTheHostName(t *testing.T) {
	t.Parallel()
	cache := t.TempDir()
	harness.Binary(t)
	dev := harness.NewShell(t, "HOME="+cache, "XDG_CACHE_HOME="+cache, "LocalAppData="+cache).Start("dev", "--in-memory", "--oidc", "--port", freePort(t))
	printed, roots := dev.WaitForLog(`For \.NET, use (.*)\n`)[1], x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(must.ReadFile(t, dev.WaitForLog(`TRESTLE_TLS_CA='(.*)'`)[1])))

	// The table's name could be taken for the account's.
	table := azureOnLoopback(t, printed, &tls.Config{RootCAs: roots}).NewClient("devstoreaccount1")
	must.OK(t, must.ErrorOf(table.CreateTable(t.Context(), nil)))
	must.OK(t, must.ErrorOf(table.AddEntity(t.Context(), []byte(`{"PartitionKey":"p","RowKey":"1"}`), nil)))
	batch := []aztables.TransactionAction{{ActionType: aztables.TransactionTypeAdd, Entity: []byte(`{"PartitionKey":"p","RowKey":"2"}`)}}
	must.OK(t, must.ErrorOf(table.SubmitTransaction(t.Context(), batch, nil)))

	for _, other := range []string{
		strings.Replace(printed, ".localhost", ".table.localhost", 1), strings.Replace(printed, ".localhost", ".trestle.internal", 1),
		printed + "/devstoreaccount1", strings.Replace(printed, "devstoreaccount1.localhost", "db.localhost", 1) + "/devstoreaccount1",
	} {
		service := azureOnLoopback(t, other, &tls.Config{RootCAs: roots, ServerName: "localhost"})
		must.OK(t, must.ErrorOf(service.NewClient("devstoreaccount1").GetEntity(t.Context(), "p", "2", nil)))
		must.OK(t, must.ErrorOf(service.GetProperties(t.Context(), nil)))
	}
}

func TestDevFindsTheAccountInAnyFormOfAddress(t *testing.T) {
	t.Parallel()
	dev := harness.StartDev(t, "--in-memory")
	signed := dev.Shell(t).Run("sas", "account", "--permissions", "l")
	for _, test := range []struct {
		host, path string
		want       int
	}{
		{"devstoreaccount1", "/Tables", 200}, {"devstoreaccount1", "/devstoreaccount1/Tables", 200},
		{"devstoreaccount1.localhost", "/Tables/", 200}, {"devstoreaccount1.localhost", "//Tables", 200},
		{"db.localhost", "/devstoreaccount1/Tables/", 200},
		// The name under --domain is the account's, even if there is none such.
		{"nosuch.localhost", "/devstoreaccount1", 403},
	} {
		request := must.Get(http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+dev.Address(0)+test.path+"?$format=application/json&"+signed, nil))
		request.Host = test.host
		response, err := http.DefaultClient.Do(request)
		must.OK(t, err)
		if must.OK(t, response.Body.Close()); response.StatusCode != test.want {
			t.Errorf("%s%s answers %d, want %d", test.host, test.path, response.StatusCode, test.want)
		}
	}
}
