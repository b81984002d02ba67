package copying

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"

	"trestle/test/harness"
)

type interceptor func(w http.ResponseWriter, r *http.Request, server http.Handler)

// behindProxy returns another address of a server, at which requests go to intercept.
func behindProxy(t *testing.T, e harness.Endpoint, intercept interceptor) harness.Endpoint {
	server := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: e.Address(0)})
	server.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { intercept(w, r, server) }))
	t.Cleanup(proxy.Close)
	e.Port = proxy.Listener.Addr().(*net.TCPAddr).Port
	return e
}

func passOn(w http.ResponseWriter, r *http.Request, server http.Handler) { server.ServeHTTP(w, r) }

func odataError(code, message string) string {
	return fmt.Sprintf(`{"odata.error":{"code":%q,"message":{"lang":"en-US","value":%q}}}`, code, message)
}

func refuse(w http.ResponseWriter, status int, code, message string) {
	http.Error(w, odataError(code, message), status)
}
