package harness

import (
	"cmp"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"trestle/client"
	"trestle/test/must"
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
func (e Endpoint) GRPC() string { return "http://" + e.Address(grpcPortOffset) }

// Admin returns the URL of a path on the node's admin port.
func (e Endpoint) Admin(path string) string { return "http://" + e.Address(adminPortOffset) + path }

// ConnectionString suits both Azure's SDKs and Trestle's.
func (e Endpoint) ConnectionString() string {
	return fmt.Sprintf("DefaultEndpointsProtocol=http;AccountName=%s;AccountKey=%s;TableEndpoint=%s;", e.Account, e.Key, e.REST())
}

// Shell returns a shell whose commands work on the account's data.
func (e Endpoint) Shell(t testing.TB) Shell {
	return NewShell(t, "TRESTLE_CONNECTION_STRING="+e.ConnectionString())
}

var probeClient = &http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}

// Probe returns the page at a path on the admin port. If the status is not 200, it returns an error too.
func (e Endpoint) Probe(path string) (string, error) {
	response, err := probeClient.Get(e.Admin(path))
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s answers %s: %s", path, response.Status, page)
	}
	return string(page), err
}

// Ready returns nil if the node says that it can serve requests.
func (e Endpoint) Ready() error { return must.ErrorOf(e.Probe("/readyz")) }

// HasMetric returns nil if some line of the node's metrics matches a regular expression.
func (e Endpoint) HasMetric(pattern string) error {
	page, err := e.Probe("/metrics")
	if err == nil && !regexp.MustCompile(pattern).MatchString(page) {
		return fmt.Errorf("no metric matches %s", pattern)
	}
	return err
}

// Scrubbed returns nil once the node has read all its files since it started.
func (e Endpoint) Scrubbed() error { return e.HasMetric(`trestle_scrubs_total{of="files"} [1-9]`) }

// Client returns a client of the given endpoints, which prefers the first. It tries each only once,
// so that a test sees any error that the servers show.
func Client(t testing.TB, endpoints ...Endpoint) *client.Client {
	t.Helper()
	urls := make([]string, len(endpoints))
	for i, e := range endpoints {
		urls[i] = e.GRPC()
	}
	return Connect(t, endpoints[0].ConnectionString()+"GrpcEndpoint="+strings.Join(urls, ","), client.WithRetryTime(0))
}

// Connect returns a client that is closed when the test ends.
func Connect(t testing.TB, connectionString string, options ...client.Option) *client.Client {
	t.Helper()
	c, err := client.New(connectionString, options...)
	must.OK(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}
