package console

import (
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"
)

func TestOnlyATrustedProxyCanVouchForAConnection(t *testing.T) {
	c := &console{Config: Config{TrustedProxies: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}}}
	for _, tc := range []struct {
		from, header, value string
		private             bool
	}{
		{"[::1]:1", "Accept", "*/*", true},
		{"192.0.2.1:1", "Accept", "*/*", false},
		{"192.0.2.1:1", "X-Forwarded-Proto", "https", false},
		{"192.0.2.1:1", "X-Forwarded-For", "127.0.0.1", false},
		{"10.0.0.1:1", "X-Forwarded-Proto", "https", true},
		{"10.0.0.1:1", "X-Forwarded-Proto", "http", false},
		{"10.0.0.1:1", "X-Forwarded-For", "127.0.0.1", false},
	} {
		r := httptest.NewRequest(http.MethodPost, "http://localhost/api/sign-in", nil)
		r.RemoteAddr = tc.from
		r.Header.Set(tc.header, tc.value)
		if got := c.isPrivate(r); got != tc.private {
			t.Errorf("from %s with %s: %s, private is %v", tc.from, tc.header, tc.value, got)
		}
	}
}
