package rest

import (
	"net/netip"
	"net/url"
	"strings"

	"trestle/proto/errcode"
)

const (
	secondarySuffix = "-secondary"
	// maxHostBytes is the longest name in DNS, and a port. An answer may repeat it for each entity.
	maxHostBytes = 260
)

// address is what a request's host and path say about its account.
type address struct {
	account string
	// secondary says that the account was named by its read-only secondary endpoint.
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

func (h *handler) addressOf(host, path string, query url.Values, secure bool) (address, error) {
	if len(host) > maxHostBytes {
		return address{}, errcode.New(errcode.InvalidURI, "The Host has %d bytes; the limit is %d.", len(host), maxHostBytes)
	}
	a := address{base: "http://" + host, resourcePath: path}
	if secure {
		a.base = "https://" + host
	}
	name, ok := h.accountInHost(host, path, query)
	if !ok {
		name, a.resourcePath, _ = strings.Cut(strings.TrimPrefix(path, "/"), "/")
		a.base += "/" + name
	}
	if a.account, a.secondary = strings.CutSuffix(name, secondarySuffix); a.account == "" {
		return a, errcode.New(errcode.InvalidURI, "The path must start with the name of an account.")
	}
	return a, nil
}

// accountInHost returns the host's first label, and whether that names the account.
func (h *handler) accountInHost(host, path string, query url.Values) (string, bool) {
	hostname, _, _ := strings.Cut(strings.ToLower(host), ":")
	label, parent, _ := strings.Cut(hostname, ".")
	underDomain := h.Domain != "" && strings.TrimSuffix(parent, ".") == h.Domain
	if !h.AnyDomain {
		return label, underDomain
	}
	// A host may merely be called as an account is, so a path that has an account of its own prevails.
	if beginsWithAccount(path, query) {
		return "", false
	}
	if _, err := netip.ParseAddr(hostname); err == nil {
		return "", false
	}
	return label, underDomain || h.router.Catalog().Account(strings.TrimSuffix(label, secondarySuffix)) != nil
}

// beginsWithAccount reports whether a path has a segment more than its resource takes.
func beginsWithAccount(path string, query url.Values) bool {
	resource, _, _ := strings.Cut(strings.Trim(path, "/"), "(")
	if query.Get("restype") == "service" {
		return resource != ""
	}
	_, below, found := strings.Cut(resource, "/")
	return found && below != "$changes" && below != "%24changes"
}
