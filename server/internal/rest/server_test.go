package rest

import (
	"crypto/tls"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"regexp"
	"strings"
	"testing"

	"trestle/server/internal/auth"
)

func TestPanicIsAnInternalErrorAndLogsNoSignature(t *testing.T) {
	var log strings.Builder
	// With no authenticator, checking the SAS panics.
	server := NewServer(nil, nil, Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	answer := httptest.NewRecorder()
	server.Handler.ServeHTTP(answer, httptest.NewRequest(http.MethodPost, "/shop/Orders?sv=2019-02-02&tn=Orders&sig=c2VjcmV0", nil))
	if answer.Code != http.StatusInternalServerError || !strings.Contains(answer.Body.String(), `"InternalError"`) {
		t.Errorf("got %d %s", answer.Code, answer.Body)
	}
	id := regexp.MustCompile(`RequestId:([0-9a-f-]+)`).FindStringSubmatch(answer.Body.String())[1]
	if !strings.Contains(log.String(), "nil pointer") || !strings.Contains(log.String(), id) || strings.Contains(log.String(), "c2VjcmV0") {
		t.Errorf("the log has:\n%s", &log)
	}
}

func TestForwardedHeadersCountOnlyFromTrustedProxies(t *testing.T) {
	proxies := []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}
	for _, c := range []struct {
		remote, forwardedFor, forwardedProto string
		tls                                  bool
		want                                 string
		secure                               bool
	}{
		{remote: "192.0.2.1:9", forwardedFor: "192.0.2.2", forwardedProto: "https", want: "192.0.2.1"},
		{remote: "192.0.2.1:9", forwardedProto: "http", tls: true, want: "192.0.2.1", secure: true},
		{remote: "10.0.0.1:9", want: "10.0.0.1"},
		{remote: "[::ffff:10.0.0.1]:9", forwardedFor: "192.0.2.2:77", forwardedProto: "https", want: "192.0.2.2", secure: true},
		{remote: "10.0.0.1:9", forwardedFor: "192.0.2.3, 192.0.2.2, 10.0.0.2", want: "192.0.2.2"},
		{remote: "10.0.0.1:9", forwardedFor: "2001:db8::1", forwardedProto: "https, http", tls: true, want: "2001:db8::1"},
		{remote: "10.0.0.1:9", forwardedFor: "192.0.2.3, unknown"},
	} {
		r := &http.Request{RemoteAddr: c.remote, Header: http.Header{"X-Forwarded-For": {c.forwardedFor}, "X-Forwarded-Proto": {c.forwardedProto}}}
		if c.tls {
			r.TLS = &tls.ConnectionState{}
		}
		want := auth.Peer{Secure: c.secure}
		if c.want != "" {
			want.Addr = netip.MustParseAddr(c.want)
		}
		if got := PeerOf(r, proxies); got != want {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}
