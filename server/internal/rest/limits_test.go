package rest_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"trestle/proto/filter"
	"trestle/server"
)

const mebibyte = 1 << 20

func TestSizeLimits(t *testing.T) {
	s := newSession(t, server.Config{})
	s.send(message{first: "POST /Tables", body: []string{`{"TableName":"Big"}`}})
	padded := func(size int) string { return "{" + strings.Repeat(" ", size-2) + "}" }
	const upsert = "PUT /Big(PartitionKey='p',RowKey='r')"
	sized := func(size int) string { return s.head(upsert, fmt.Sprint("Content-Length: ", size)) }
	chunked := func(size int) string {
		return s.head(upsert, "Transfer-Encoding: chunked") + fmt.Sprintf("%x\r\n%s\r\n0\r\n\r\n", size, padded(size))
	}
	for _, c := range []struct {
		name, request string
		want          int
	}{
		{"a body at the limit", sized(4*mebibyte) + padded(4*mebibyte), http.StatusNoContent},
		{"a chunked body at the limit", chunked(4 * mebibyte), http.StatusNoContent},
		{"a chunked body past it", chunked(4*mebibyte + 1), http.StatusRequestEntityTooLarge},
		{"a length past it, before any of the body", sized(4*mebibyte + 1), http.StatusRequestEntityTooLarge},
		{"a client that sends all before it reads", sized(24*mebibyte) + padded(24*mebibyte), http.StatusRequestEntityTooLarge},
		{"a bad signature, before any of the body", s.head(upsert, "Content-Length: 2", "Signed-Resource: /"), http.StatusForbidden},
		{"the longest filter, all escaped", s.head("GET /Big?$filter=A eq '" + strings.Repeat("%41", filter.MaxBytes-7) + "'"), http.StatusOK},
		{"long headers", s.head("GET /Big", "Padding: {{x*270000}}"), http.StatusRequestHeaderFieldsTooLarge},
	} {
		if got := s.exchange(c.request); got.StatusCode != c.want {
			t.Errorf("%s: got %d, want %d\n%s", c.name, got.StatusCode, c.want, got.body)
		}
	}
}
