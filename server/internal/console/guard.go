package console

import (
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"trestle/server/internal/rest"
)

var safetyHeaders = map[string]string{
	// With Trusted Types, the browser refuses to take any string as markup.
	"Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'",
	"X-Frame-Options":              "DENY",
	"X-Content-Type-Options":       "nosniff",
	"Referrer-Policy":              "no-referrer",
	"Cross-Origin-Opener-Policy":   "same-origin",
	"Cross-Origin-Resource-Policy": "same-origin",
	"Cache-Control":                "no-store",
}

// guard keeps other web pages out.
func (c *console) guard(next http.Handler) http.Handler {
	next = http.NewCrossOriginProtection().Handler(next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range safetyHeaders {
			w.Header().Set(name, value)
		}
		// A page can have its own name resolve to this machine, and is then of the same origin as the console.
		if host := hostOf(r); c.Development && host != "localhost" && !isLoopback(host) {
			http.Error(w, `The console of "trestle dev" answers only at localhost or a loopback address.`, http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func hostOf(r *http.Request) string { return (&url.URL{Host: r.Host}).Hostname() }

func isLoopback(address string) bool {
	addr, err := netip.ParseAddr(address)
	return err == nil && addr.IsLoopback()
}

// isPrivate reports whether a key or a token can travel on a request's connection without being read on the way.
func (c *console) isPrivate(r *http.Request) bool {
	client, neighbor := rest.PeerOf(r, c.TrustedProxies), rest.PeerOf(r, nil)
	saysPlain := strings.EqualFold(r.Header.Get("X-Forwarded-Proto"), "http") && r.Header.Get("X-Forwarded-For") == ""
	return client.Secure || !saysPlain && client.Addr.IsLoopback() && neighbor.Addr.IsLoopback()
}
