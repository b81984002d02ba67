package server

import (
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// Nobody can register a name under these.
var privateDomains = []string{"localhost", "localdomain", "local", "internal", "test"}

// guardDevelopment refuses public host names at a development node's loopback port. The account's key is published,
// so a web page could otherwise have its own name resolve to this machine, and read and change everything.
func (n *Node) guardDevelopment(next http.Handler, listener net.Listener) http.Handler {
	if !n.cfg.Development || !listener.Addr().(*net.TCPAddr).IP.IsLoopback() {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if isPublicName((&url.URL{Host: r.Host}).Hostname(), n.cfg.Domain, n.cfg.Host) {
			http.Error(w, `"trestle dev" refuses public host names on loopback. Use localhost, or name yours with --domain.`, http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// isPublicName leaves out the names that the user has chosen: any domain with those under it, and the one that is listened on.
func isPublicName(host, domain, listened string) bool {
	if _, err := netip.ParseAddr(host); err == nil {
		return false
	}
	host = strings.ToLower(strings.TrimSuffix(host, "."))
	if domain != "" && strings.HasSuffix("."+host, "."+domain) || strings.EqualFold(host, strings.TrimSuffix(listened, ".")) {
		return false
	}
	dot := strings.LastIndexByte(host, '.')
	return dot >= 0 && !slices.Contains(privateDomains, host[dot+1:])
}
