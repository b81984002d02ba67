package rest

import (
	"cmp"
	"crypto/md5"
	"encoding/base64"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"trestle/proto/errcode"
	"trestle/router"
	"trestle/server/internal/odata"
)

const (
	versionHeader    = "X-Ms-Version"
	defaultVersion   = "2019-02-02"
	firstJSONVersion = "2013-08-15"

	methodMerge = "MERGE"
)

// request is one operation, whether it came alone or in a batch.
type request struct {
	odata.Resource
	method string // With any tunnelling undone, MERGE for PATCH, and GET for HEAD.
	query  url.Values
	header headers
	body   []byte
}

type headers interface {
	Get(name string) string
	Values(name string) []string
}

func newRequest(method, path string, query url.Values, header headers) (req *request, err error) {
	req = &request{query: query, header: header}
	if req.Resource, err = odata.ParsePath(path); err != nil {
		return nil, err
	}
	if req.method, err = untunnel(method, header.Values("X-Http-Method")); err != nil {
		return nil, err
	}
	switch {
	case req.method == http.MethodPatch:
		req.method = methodMerge
	case req.method == http.MethodHead && query.Has("comp"):
		req.method = http.MethodGet // net/http leaves out the body.
	case req.method == http.MethodHead:
		return nil, req.unsupportedMethod()
	}
	if req.method != http.MethodGet && query.Has("$filter") {
		return nil, errcode.New(errcode.InvalidInput, "$filter applies only to a GET. To make a write conditional, use If-Match.")
	}
	return req, req.checkOptions()
}

func untunnel(method string, tunnelled []string) (string, error) {
	switch {
	case len(tunnelled) == 0:
		return method, nil
	case len(tunnelled) > 1:
		return "", errcode.New(errcode.XMethodIncorrectCount, "X-HTTP-Method may be given only once.")
	case method != http.MethodPost:
		return "", errcode.New(errcode.XMethodNotUsingPost, "X-HTTP-Method needs a POST, not %.20q.", method)
	}
	switch tunnelled[0] {
	case methodMerge, http.MethodPatch, http.MethodPut, http.MethodDelete:
		return tunnelled[0], nil
	}
	return "", errcode.New(errcode.XMethodIncorrectValue, "X-HTTP-Method must be MERGE, PATCH, PUT or DELETE, not %.20q.", tunnelled[0])
}

func parseQuery(raw string) (url.Values, error) {
	if raw == "" {
		return nil, nil
	}
	// ParseQuery refuses semicolons, which $format and string literals may have.
	query, err := url.ParseQuery(strings.ReplaceAll(raw, ";", "%3B"))
	if err != nil {
		return nil, errcode.New(errcode.InvalidURI, "The query cannot be read: %v.", err)
	}
	return query, nil
}

// checkOptions refuses the OData options that would otherwise be ignored, and so give a wrong answer.
func (r *request) checkOptions() error {
	for name, values := range r.query {
		switch {
		case !strings.HasPrefix(name, "$"):
		case name == "$orderby" && (!r.is(http.MethodGet, odata.Entities) || r.query.Has("comp")):
			return errcode.New(errcode.NotImplemented, "$orderby is supported only in a query of a table's entities.")
		case name != "$filter" && name != "$select" && name != "$top" && name != "$format" && name != "$orderby":
			return errcode.New(errcode.NotImplemented, "%.40q is not supported; the options are $filter, $select, $top, $orderby and $format.", name)
		case len(values) > 1:
			return errcode.New(errcode.InvalidInput, "%s may be given only once.", name)
		}
	}
	return nil
}

func parseTimeout(text string) (time.Duration, error) {
	seconds, err := strconv.ParseUint(text, 10, 32)
	if err != nil {
		return 0, errcode.New(errcode.InvalidQueryParameterValue, "timeout must be a whole number of seconds, not %.20q.", text)
	}
	return min(cmp.Or(time.Duration(seconds)*time.Second, router.MaxTimeout), router.MaxTimeout), nil
}

// pageSize returns $top, or the largest size if there is none.
func (r *request) pageSize(least int) (int, error) {
	if !r.query.Has("$top") {
		return router.MaxPageSize, nil
	}
	text := r.query.Get("$top")
	top, err := strconv.Atoi(text)
	if err != nil || top < least || top > router.MaxPageSize {
		return 0, errcode.New(errcode.InvalidInput, "$top must be from %d to %d, not %.20q.", least, router.MaxPageSize, text)
	}
	return top, nil
}

// checkMD5 compares any Content-MD5 with the body, which may be read in more than one way within a batch.
func checkMD5(header headers, readings ...[]byte) error {
	text := header.Get("Content-Md5")
	if text == "" {
		return nil
	}
	want, err := base64.StdEncoding.DecodeString(text)
	if err != nil || len(want) != md5.Size {
		return errcode.New(errcode.InvalidMD5, "Content-MD5 must be 128 bits in base64, not %.40q.", text)
	}
	if !slices.ContainsFunc(readings, func(body []byte) bool { return md5.Sum(body) == [md5.Size]byte(want) }) {
		return errcode.New(errcode.MD5Mismatch, "The body does not match its Content-MD5, %s.", text)
	}
	return nil
}

// jsonBody returns the body unless it is declared to be Atom.
func (r *request) jsonBody() ([]byte, error) {
	return r.body, odata.RefuseAtom(r.header.Get("Content-Type"))
}

func (c *call) checkVersion() error {
	version := c.http.Header.Get(versionHeader)
	if version == "" {
		return nil
	}
	if _, err := time.Parse(time.DateOnly, version); err != nil {
		return errcode.New(errcode.InvalidHeaderValue, "x-ms-version must be a date such as %s, not %.20q.", defaultVersion, version)
	}
	if version < firstJSONVersion && !c.speaksXML {
		return errcode.New(errcode.JSONFormatNotSupported,
			"Version %s has only Atom, which is not served; use %s or later.", version, firstJSONVersion)
	}
	return nil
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
