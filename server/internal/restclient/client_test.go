package restclient

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"trestle/client"
	"trestle/proto/tablepb"
	"trestle/test/must"
)

func TestABatchNeedsEveryWriteConfirmed(t *testing.T) {
	answer := []byte(strings.Repeat("--changesetresponse_1\r\n\r\nHTTP/1.1 204 No Content\r\n\r\n", 2))
	if whole, short := checkBatchAnswer(answer, 2), checkBatchAnswer(answer, 3); whole != nil || short == nil {
		t.Errorf("two confirmations gave %v for two writes, and %v for three", whole, short)
	}
}

func TestBothTransportsSendAndReadAlike(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // The test checks what is echoed.
		w.Header().Set("Seen", r.RequestURI+" "+r.Header.Get("If-Match")+" "+r.Header.Get("Authorization"))
		w.Header().Set("Connection", r.URL.Query().Get("connection"))
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(must.Get(strconv.Atoi(r.URL.Query().Get("status"))))
		_, _ = w.Write(body)
	}))
	defer server.Close()
	for _, parallel := range []int{1, 2} {
		c := New(client.Account{TableEndpoint: server.URL + "/a", SAS: "sig=x+y"}, Options{Timeout: must.Timeout, MaxAnswerBytes: 4, Parallel: parallel})
		defer c.Close()
		send := func(query, body string) (Answer, error) {
			return c.Do(t.Context(), Request{Method: http.MethodPut, Path: "/T(K='%2F')", Query: must.Get(url.ParseQuery(query)), IfMatch: "*", Body: []byte(body)})
		}
		// Each request also shows that the one before it left a usable connection, or none.
		if _, err := send("status=200", "too large"); !errors.Is(err, ErrTooLarge) {
			t.Errorf("%d: a large answer gave %v", parallel, err)
		}
		if _, err := send("status=307&connection=close", "too large"); err == nil || err.Error() != "answered 307 Temporary Redirect" {
			t.Errorf("%d: a large redirect gave %v", parallel, err)
		}
		must.Get(send("status=200&connection=close", "last"))
		a, err := send("status=200", "fits")
		if seen := a.Header.Get("Seen"); err != nil || string(a.Body) != "fits" || seen != "/a/T(K='%2F')?status=200&sig=x%20y *" {
			t.Errorf("%d: got %q and %v for %q", parallel, a.Body, err, seen)
		}
	}
}

func TestEachRequestHasItsOwnSignature(t *testing.T) {
	key := []byte("key")
	c := New(client.Account{Name: "a", Key: key, TableEndpoint: "http://127.0.0.1/a"}, Options{Parallel: 1})
	for target, query := range map[string]url.Values{"/a/T": nil, "/a/U": {"$top": {"1"}}, "/a/T?comp=acl": {"comp": {"acl"}}} {
		path, _, _ := strings.Cut(target, "?")
		date, got := c.sign(path, query)
		if want := "SharedKeyLite a:" + tablepb.Sign(key, date+"\n/a"+target); got != want {
			t.Errorf("%s: got %s, want %s", target, got, want)
		}
	}
}
