package otlp

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"trestle/test/harness"
	"trestle/test/must"
)

// writeIdentity stores a certificate and its key as NAME.crt and NAME.key. Its year tells it from others.
func writeIdentity(t *testing.T, name string, year int) {
	cert, key := harness.NewCertificate(time.Date(year, 6, 1, 0, 0, 0, 0, time.UTC), net.IPv4(127, 0, 0, 1))
	must.OK(t, os.WriteFile(name+".crt", []byte(cert), 0o600))
	must.OK(t, os.WriteFile(name+".key", []byte(key), 0o600))
}

// strictCollector speaks both protocols, and wants a client's certificate.
type strictCollector struct {
	*httptest.Server
	// year is that of the certificate of the last export.
	year atomic.Int32
}

// startStrictCollector moves to a folder that has the identities "collector" and "node".
func startStrictCollector(t *testing.T) *strictCollector {
	t.Chdir(t.TempDir())
	writeIdentity(t, "collector", 3000)
	writeIdentity(t, "node", 3001)
	c := new(strictCollector)
	c.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c.year.Store(int32(r.TLS.PeerCertificates[0].NotAfter.Year()))
		if _, _ = io.Copy(io.Discard, r.Body); r.Header.Get("Content-Type") == "application/grpc" {
			w.Header().Set("Content-Type", "application/grpc")
			w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
			_, _ = w.Write(make([]byte, 5)) // An empty message.
		}
	}))
	c.EnableHTTP2, c.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	c.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert, Certificates: []tls.Certificate{must.Get(tls.LoadX509KeyPair("collector.crt", "collector.key"))}}
	c.StartTLS()
	t.Cleanup(c.Close)
	return c
}

func TestSpansReachACollectorThatWantsACertificate(t *testing.T) {
	c := startStrictCollector(t)
	for _, protocol := range []string{"http/protobuf", "grpc"} {
		for _, identity := range []string{
			"_CLIENT_CERTIFICATE=node.crt _CLIENT_KEY=node.key",
			"_TRACES_CLIENT_CERTIFICATE=node.crt _CLIENT_KEY=node.key",
			"_TRACES_CLIENT_CERTIFICATE=node.crt _TRACES_CLIENT_KEY=node.key _CLIENT_CERTIFICATE=collector.crt _CLIENT_KEY=collector.key _INSECURE=true",
		} {
			c.year.Store(0)
			variables := fmt.Sprintf("_ENDPOINT=%s _PROTOCOL=%s _CERTIFICATE=collector.crt %s", c.URL, protocol, identity)
			if _, lines := run(t, 1, strings.Fields(variables)...); len(lines) > 0 || c.year.Load() != 3001 {
				t.Errorf("%s: the collector saw the certificate of %d, and the log has %q", variables, c.year.Load(), lines)
			}
		}
	}
}

func TestARenewedCertificateIsUsedWithoutARestart(t *testing.T) {
	c := startStrictCollector(t)
	setVariables(t, "_ENDPOINT="+c.URL, "_CERTIFICATE=collector.crt", "_CLIENT_CERTIFICATE=node.crt", "_CLIENT_KEY=node.key")
	s := must.Get(new(environment).read())
	writeIdentity(t, "node", 3002)
	client := http.Client{Transport: &http.Transport{TLSClientConfig: s.tls, DisableKeepAlives: true}}
	response, err := client.Do(must.Get(http.NewRequestWithContext(t.Context(), http.MethodPost, c.URL, nil)))
	must.OK(t, err)
	must.OK(t, response.Body.Close())
	must.Equal(t, c.year.Load(), 3002)
}

func TestCertificatesWithAnHTTPEndpointAreRefused(t *testing.T) {
	c := startStrictCollector(t)
	for _, variables := range []string{"_CERTIFICATE=collector.crt", "_PROTOCOL=grpc _CLIENT_CERTIFICATE=node.crt _CLIENT_KEY=node.key"} {
		_, lines := run(t, 0, strings.Fields(variables+" _ENDPOINT=http://"+c.Listener.Addr().String())...)
		must.Contain(t, strings.Join(lines, ""), "CERTIFICATE is set, so OTEL_EXPORTER_OTLP_ENDPOINT must be an https URL")
	}
}

func TestTheLogKeepsTheCauseOfAFailedConnection(t *testing.T) {
	c := startStrictCollector(t)
	setVariables(t, "_ENDPOINT="+c.URL, "_CERTIFICATE=collector.crt")
	for name, transport := range map[string]credentials.TransportCredentials{
		"untrusted": credentials.NewTLS(nil), "no certificate": credentials.NewTLS(must.Get(new(environment).read()).tls), "no TLS": insecure.NewCredentials(),
	} {
		conn := must.Get(grpc.NewClient(c.Listener.Addr().String(), grpc.WithTransportCredentials(transport)))
		_, err := collector.NewTraceServiceClient(conn).Export(t.Context(), new(collector.ExportTraceServiceRequest))
		if must.OK(t, conn.Close()); withoutAnswer(err) != err.Error() {
			t.Errorf("%s: %q is logged as %q", name, err, withoutAnswer(err))
		}
	}
}
