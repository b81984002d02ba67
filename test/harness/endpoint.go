package harness

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"trestle/client"
	"trestle/server"
)

// Endpoint is how clients reach one account through one node.
type Endpoint struct {
	// Host is the package's Host if it is empty.
	Host string
	// Port is the first of the node's ports.
	Port         int
	Account, Key string
}

// Address returns the host with the port at an offset from the first.
func (e Endpoint) Address(offset int) string {
	return net.JoinHostPort(cmp.Or(e.Host, Host), strconv.Itoa(e.Port+offset))
}

// REST returns the account's base URL.
func (e Endpoint) REST() string { return "http://" + e.Address(0) + "/" + e.Account }

// GRPC returns the URL of the node's public gRPC port.
func (e Endpoint) GRPC() string { return "http://" + e.Address(server.GRPCPortOffset) }

// ConnectionString suits both Azure's SDKs and Trestle's.
func (e Endpoint) ConnectionString() string {
	return fmt.Sprintf("DefaultEndpointsProtocol=http;AccountName=%s;AccountKey=%s;TableEndpoint=%s;", e.Account, e.Key, e.REST())
}

var probeClient = &http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}

// Ready returns nil if the node says that it can serve requests.
func (e Endpoint) Ready() error {
	response, err := probeClient.Get("http://" + e.Address(server.AdminPortOffset) + "/readyz")
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("/readyz answers %s", response.Status)
	}
	return nil
}

// Client returns a client of the given endpoints, which prefers the first. It tries each only once,
// so that a test sees any error that the servers show.
func Client(t testing.TB, endpoints ...Endpoint) *client.Client {
	t.Helper()
	urls := make([]string, len(endpoints))
	for i, e := range endpoints {
		urls[i] = e.GRPC()
	}
	c, err := client.New(endpoints[0].ConnectionString()+"GrpcEndpoint="+strings.Join(urls, ","), client.WithRetryTime(0))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	return c
}
