package rest

import (
	"bytes"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"trestle/router"
	"trestle/server/internal/auth"
	"trestle/test/must"
)

func TestHTTP2IsOnlyForClientsThatHaveNothingElse(t *testing.T) {
	certified := httptest.NewTLSServer(nil)
	certified.Close()
	alone := router.New(router.Config{Cluster: noCluster{}})
	defer alone.Close()
	server := NewServer(alone, auth.New(oneKey{}), Options{TLS: &tls.Config{Certificates: certified.TLS.Certificates}})
	listener := must.Get(net.Listen("tcp", "127.0.0.1:0"))
	go func() { _ = server.ServeTLS(ChargeHeaders(listener, alone.Uploads()), "", "") }()
	defer server.Close()

	for _, want := range []int{1, 2} {
		transport := &http.Transport{TLSClientConfig: certified.Client().Transport.(*http.Transport).TLSClientConfig.Clone(), Protocols: new(http.Protocols)}
		defer transport.CloseIdleConnections()
		transport.TLSClientConfig.NextProtos = nil
		transport.Protocols.SetHTTP1(want == 1)
		transport.Protocols.SetHTTP2(true)
		for _, padding := range []int{0, 100 << 10, 0} {
			response, err := (&http.Client{Transport: transport}).Get("https://" + listener.Addr().String() + "/shop/Tables?p=" + strings.Repeat("x", padding))
			must.OK(t, err)
			body, _ := io.ReadAll(response.Body)
			if _ = response.Body.Close(); response.ProtoMajor != want || !bytes.Contains(body, []byte("odata.error")) {
				t.Errorf("got %s over %s, want a refusal over HTTP/%d", body, response.Proto, want)
			}
		}
	}
}
