package rest

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"trestle/server/internal/auth"
)

// PeerOf finds the client. Each proxy appends its own peer to X-Forwarded-For, so the list
// is read from its end, and only for as long as the one who wrote an item is trusted.
func PeerOf(r *http.Request, proxies []netip.Prefix) auth.Peer {
	peer := auth.Peer{Addr: parseAddr(r.RemoteAddr), Secure: r.TLS != nil}
	trusted := func() bool {
		return slices.ContainsFunc(proxies, func(p netip.Prefix) bool { return p.Contains(peer.Addr) })
	}
	if !trusted() {
		return peer
	}
	if protocols := listItems(r.Header.Values("X-Forwarded-Proto")); len(protocols) > 0 {
		peer.Secure = strings.EqualFold(protocols[len(protocols)-1], "https")
	}
	for _, hop := range slices.Backward(listItems(r.Header.Values("X-Forwarded-For"))) {
		if peer.Addr = parseAddr(hop); !trusted() {
			break
		}
	}
	return peer
}

// parseAddr reads an address with or without a port. For other text it gives the zero Addr, which matches nothing.
func parseAddr(text string) netip.Addr {
	withPort, err := netip.ParseAddrPort(text)
	addr := withPort.Addr()
	if err != nil {
		addr, _ = netip.ParseAddr(text)
	}
	return addr.Unmap().WithZone("")
}
