package driver

import (
	"crypto/tls"
	"net/http"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"

	"trestle/client"
)

// OverTLS returns a driver of each kind for a connection string, whose endpoints go by the given name in messages.
func OverTLS(t testing.TB, name, connectionString string, config *tls.Config) (rest, grpc Driver) {
	t.Helper()
	transport := &http.Transport{TLSClientConfig: config.Clone()}
	t.Cleanup(transport.CloseIdleConnections)
	service, err := aztables.NewServiceClientFromConnectionString(connectionString, &aztables.ClientOptions{
		ClientOptions: azcore.ClientOptions{Retry: policy.RetryOptions{MaxRetries: -1}, Transport: &http.Client{Transport: transport}},
	})
	if err != nil {
		t.Fatal(err)
	}
	c, err := client.New(connectionString, client.WithTLS(config), client.WithRetryTime(0))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	return restDriver{service, name}, grpcDriver{c, name}
}
