package rest

import (
	"net/netip"
	"net/url"
	"strings"
)

// domainOf returns the domain under which a request's host may name an account.
//
// With AnyDomain that is whatever follows an account's name. A host may merely be called as an account is,
// so a path that has an account of its own prevails.
func (h *handler) domainOf(host, path string, query url.Values) string {
	if !h.AnyDomain {
		return h.Domain
	}
	if beginsWithAccount(path, query) {
		return ""
	}
	hostname, _, _ := strings.Cut(strings.ToLower(host), ":")
	label, domain, _ := strings.Cut(hostname, ".")
	if _, err := netip.ParseAddr(hostname); err == nil || h.router.Catalog().Account(strings.TrimSuffix(label, secondarySuffix)) == nil {
		return ""
	}
	return strings.TrimSuffix(domain, ".")
}

// beginsWithAccount reports whether a path has a segment more than its resource takes.
func beginsWithAccount(path string, query url.Values) bool {
	resource, _, _ := strings.Cut(strings.TrimPrefix(path, "/"), "(")
	if query.Get("restype") == "service" {
		return resource != ""
	}
	_, below, found := strings.Cut(resource, "/")
	return found && below != "$changes" && below != "%24changes"
}
