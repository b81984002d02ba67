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
	"trestle/test/must"
)

type interceptor func(w http.ResponseWriter, r *http.Request, server http.Handler)

// behindProxy returns another address of a server, at which requests go to intercept.
func behindProxy(t *testing.T, e harness.Endpoint, intercept interceptor) harness.Endpoint {
	server := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: e.Address(0)})
	server.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	e.Port = serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { intercept(w, r, server) }), (*httptest.Server).Start).Port
	return e
}

type listening struct {
	*httptest.Server
	Port int
}

// serve reserves the next port too, on which a copy looks for gRPC.
func serve(t *testing.T, handler http.Handler, start func(*httptest.Server)) listening {
	port := harness.Ports(t)
	listener, err := net.Listen("tcp", harness.Address(port))
	must.OK(t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler}}
	start(server)
	t.Cleanup(server.Close)
	return listening{server, port}
}

func passOn(w http.ResponseWriter, r *http.Request, server http.Handler) { server.ServeHTTP(w, r) }

func odataError(code, message string) string {
	return fmt.Sprintf(`{"odata.error":{"code":%q,"message":{"lang":"en-US","value":%q}}}`, code, message)
}

func refuse(w http.ResponseWriter, status int, code, message string) {
	http.Error(w, odataError(code, message), status)
}
