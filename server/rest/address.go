package rest

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"trestle/partition/errcode"
	"trestle/server/auth"
)

const secondarySuffix = "-secondary"

// address is what a request's host and path say about its account.
type address struct {
	account string
	// secondary says that the account was named as its read-only twin.
	secondary bool
	// base is the account's URL as the client knows it, without a final slash.
	base string
	// resourcePath is the path below the account, still encoded.
	resourcePath string
}

// splitTarget returns the path and query of a request's target exactly as they were sent.
func splitTarget(target string) (path, query string) {
	path, query, _ = strings.Cut(target, "?")
	if scheme, rest, found := strings.Cut(path, "://"); found && !strings.Contains(scheme, "/") {
		_, path, _ = strings.Cut(rest, "/")
		path = "/" + path
	}
	return path, query
}

func addressOf(host, path, domain string, secure bool) (address, error) {
	a := address{base: "http://" + host, resourcePath: path}
	if secure {
		a.base = "https://" + host
	}
	name, ok := accountInHost(host, domain)
	if !ok {
		name, a.resourcePath, _ = strings.Cut(strings.TrimPrefix(path, "/"), "/")
		a.base += "/" + name
	}
	if a.account, a.secondary = strings.CutSuffix(name, secondarySuffix); a.account == "" {
		return a, errcode.New(errcode.InvalidURI, "The path must start with the name of an account.")
	}
	return a, nil
}

func accountInHost(host, domain string) (string, bool) {
	if domain == "" {
		return "", false
	}
	hostname, _, _ := strings.Cut(strings.ToLower(host), ":")
	label, parent, _ := strings.Cut(hostname, ".")
	return label, strings.TrimSuffix(parent, ".") == domain
}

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

// listItems returns the items of a header that is a comma-separated list.
func listItems(values []string) []string {
	var items []string
	for _, value := range values {
		for item := range strings.SplitSeq(value, ",") {
			if item = strings.TrimSpace(item); item != "" {
				items = append(items, item)
			}
		}
	}
	return items
}
