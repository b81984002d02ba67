package bench_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"trestle/server/bench"
	"trestle/server/servertest"
	"trestle/test/must"
)

// lie answers a request in place of the honest server, which it may ask.
type lie func(w http.ResponseWriter, r *http.Request, honest http.Handler)

func inReads(change func([]byte) []byte) lie {
	return func(w http.ResponseWriter, r *http.Request, honest http.Handler) {
		if r.Method != http.MethodGet {
			honest.ServeHTTP(w, r)
			return
		}
		truth := httptest.NewRecorder()
		honest.ServeHTTP(truth, r)
		_, _ = w.Write(change(truth.Body.Bytes()))
	}
}

func replacing(pattern, with string) lie {
	return inReads(func(body []byte) []byte { return regexp.MustCompile(pattern).ReplaceAll(body, []byte(with)) })
}

func inPages(change func([]json.RawMessage) []json.RawMessage) lie {
	return inReads(func(body []byte) []byte {
		var page struct{ Value []json.RawMessage }
		_ = json.Unmarshal(body, &page)
		body, _ = json.Marshal(map[string]any{"value": change(page.Value)})
		return body
	})
}

// dropping acknowledges the requests whose method and body match, and does nothing.
func dropping(method, inBody string, status int, answer string) lie {
	return func(w http.ResponseWriter, r *http.Request, honest http.Handler) {
		body, _ := io.ReadAll(r.Body)
		if r.Body = io.NopCloser(bytes.NewReader(body)); r.Method != method || !bytes.Contains(body, []byte(inBody)) {
			honest.ServeHTTP(w, r)
			return
		}
		w.Header().Set("ETag", bench.NewTableName())
		w.WriteHeader(status)
		_, _ = io.WriteString(w, answer)
	}
}

func behind(t *testing.T, s *servertest.Server, tell lie) bench.Store {
	target := must.Get(url.Parse(s.REST))
	honest := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: target.Scheme, Host: target.Host})
	liar := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { tell(w, r, honest) }))
	t.Cleanup(liar.Close)
	return open(t, bench.OpenREST, strings.Replace(s.ConnectionString, s.REST, liar.URL+target.Path, 1), nil)
}

func TestLiesAreCaught(t *testing.T) {
	s := servertest.Start(t, 1)
	const added = `"RowKey":"x`
	for name, c := range map[string]struct {
		workload string
		lie      lie
		want     string
	}{
		"changed payload": {"read", replacing(`("Payload":"[^"]{100})....`, "${1}AAAA"), "Payload that was not written"},
		"other entity":    {"read", replacing(`"RowKey":"r0`, `"RowKey":"r1`), "got entity"},
		"lost property":   {"read", replacing(`"Bucket":\d+,`, ""), "has Bucket -1"},
		"cut answer":      {"read", replacing(`}$`, ""), "not the JSON"},
		"short page":      {"page", inPages(func(rows []json.RawMessage) []json.RawMessage { return rows[:len(rows)-1] }), "entities, want"},
		"long page":       {"page", inPages(func(rows []json.RawMessage) []json.RawMessage { return append(rows, rows[0]) }), "more than"},
		"unsorted page": {"page", inPages(func(rows []json.RawMessage) []json.RawMessage {
			slices.Reverse(rows)
			return rows
		}), "got entity"},
		"ignored filter": {"scan", func(w http.ResponseWriter, r *http.Request, honest http.Handler) {
			r.URL.RawQuery = ""
			honest.ServeHTTP(w, r)
		}, ""},
		"lost insert":    {"insert", dropping(http.MethodPost, added, http.StatusNoContent, ""), "ResourceNotFound"},
		"lost batch":     {"batch", dropping(http.MethodPost, added, http.StatusAccepted, strings.Repeat("HTTP/1.1 204 No Content\r\n", 100)), "ResourceNotFound"},
		"partial batch":  {"batch", dropping(http.MethodPost, added, http.StatusAccepted, "HTTP/1.1 204 No Content\r\n"), "had 1 answers"},
		"lost update":    {"update", dropping(http.MethodPut, "", http.StatusNoContent, ""), "lacks an update"},
		"false conflict": {"update", dropping(http.MethodPut, "", http.StatusPreconditionFailed, ""), "current ETag was refused"},
		"ignored condition": {"update", func(w http.ResponseWriter, r *http.Request, honest http.Handler) {
			r.Header.Del("If-Match")
			honest.ServeHTTP(w, r)
		}, "old ETag was accepted"},
	} {
		t.Run(name, func(t *testing.T) {
			err := runSome(t, behind(t, s, c.lie), small(c.workload)).Err()
			if !errors.Is(err, bench.ErrWrong) || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want a wrong answer with %q", err, c.want)
			}
		})
	}
}

func TestOtherSpellingsOfTheTruthPass(t *testing.T) {
	respell := inReads(func(body []byte) []byte {
		var indented bytes.Buffer
		_ = json.Indent(&indented, body, "", "\t")
		return []byte(strings.NewReplacer("/", `\/`, "+", `\u002B`).Replace(indented.String()))
	})
	wantClean(t, runSome(t, behind(t, servertest.Start(t, 1), respell), small("page")))
}

func TestRefusalsAreErrorsAndNotWrongAnswers(t *testing.T) {
	busy := dropping(http.MethodGet, "", http.StatusServiceUnavailable, `{"odata.error":{"code":"ServerBusy"}}`)
	result := runSome(t, behind(t, servertest.Start(t, 1), busy), small("read"))
	if result.Wrong > 0 || result.Operations > 0 || !strings.Contains(result.FirstError, "503 ServerBusy") || result.Err() == nil {
		t.Errorf("got %+v, want only errors", result.Counts)
	}
}
