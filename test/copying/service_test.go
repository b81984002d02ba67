package copying

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"trestle/test/driver"
	"trestle/test/harness"
	"trestle/test/must"
)

// troubled fails the first try of each request, in one way after another.
func troubled() interceptor {
	var tried sync.Map
	var turn atomic.Int64
	return func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		body, _ := io.ReadAll(r.Body) // A short body makes the server refuse it.
		r.Body = io.NopCloser(strings.NewReader(string(body)))
		if _, again := tried.LoadOrStore(r.URL.String()+string(body), true); again || turn.Add(1) == 1 {
			server.ServeHTTP(w, r)
			return
		}
		switch turn.Load() % 4 {
		case 0:
			refuse(w, http.StatusTooManyRequests, "TooManyRequests", "Slow down.")
		case 1: // The work is done, but the answer is lost.
			server.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		case 2:
			server.ServeHTTP(httptest.NewRecorder(), r)
			refuse(w, http.StatusInternalServerError, "OperationTimedOut", "It may have happened.")
		case 3:
			if !strings.HasSuffix(r.URL.Path, "$batch") {
				refuse(w, http.StatusServiceUnavailable, "ServerBusy", "Busy.")
				return
			}
			w.WriteHeader(http.StatusAccepted)
			fmt.Fprint(w, "--batchresponse_1\r\n\r\nHTTP/1.1 503 Server Busy\r\n\r\n", odataError("ServerBusy", "0:Busy."))
		}
	}
}

func TestFailuresThatPassAreRetried(t *testing.T) {
	source, target, c := startPair(t)
	entities := numbered(0, 2000)
	source.put(t, "orders", entities...)
	c.from, c.to = behindProxy(t, source.Endpoint, troubled()).ConnectionString(), behindProxy(t, target.Endpoint, troubled()).ConnectionString()
	c.run(0, "--verify").says("Copied 2000 entities", "requests repeated")
	target.want(t, "orders", entities)
}

func TestABusyServiceIsAskedLessAndLess(t *testing.T) {
	source, target, c := startPair(t)
	source.put(t, "orders", driver.Row("p", "r"))
	for retryAfter, most := range map[string]int64{"": 7, "1": 2} {
		var requests atomic.Int64
		c.to = behindProxy(t, target.Endpoint, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			requests.Add(1)
			w.Header().Set("Retry-After", retryAfter)
			refuse(w, http.StatusServiceUnavailable, "ServerBusy", "Busy.")
		}).ConnectionString()
		c.run(1, "--retry-time", "800ms").says("after 800ms of trying, the target answered 503 ServerBusy")
		if got := requests.Load(); got > most {
			t.Errorf("with Retry-After %q there were %d requests, want at most %d", retryAfter, got, most)
		}
	}
}

func TestAnAccountsRateLimitOnlySlowsACopy(t *testing.T) {
	t.Parallel()
	source, cluster := startNode(t), harness.StartCluster(t, harness.Options{Nodes: 1, InitFlags: []string{"--replicas", "1"}})
	target := connect(t, cluster.Nodes[0].Endpoint)
	limit := func(rate string) { cluster.Shell().Run("account", "limit", target.Account, rate) }
	entities := numbered(0, 2500)
	source.put(t, "orders", entities...)
	limit("10")
	newCopier(t, source.ConnectionString(), target.ConnectionString()).run(0).says("repeated")
	limit("0")
	target.want(t, "orders", entities)
}

// hesitant answers with an empty page before each page of tables or entities.
func hesitant(w http.ResponseWriter, r *http.Request, server http.Handler) {
	query, name := r.URL.Query(), "NextPartitionKey"
	if strings.HasSuffix(r.URL.Path, "/Tables") {
		name = "NextTableName"
	}
	token, hesitated := strings.CutPrefix(query.Get(name), "after a pause+")
	switch {
	case r.Method != http.MethodGet || query.Has("comp"):
	case !hesitated:
		w.Header().Set("x-ms-continuation-"+name, "after a pause+"+token)
		w.Header().Set("x-ms-continuation-NextRowKey", query.Get("NextRowKey"))
		fmt.Fprint(w, `{"value":[]}`)
		return
	default:
		query.Set(name, token)
		if name == "NextTableName" {
			query.Set("$top", "1")
		}
		maps.DeleteFunc(query, func(_ string, values []string) bool { return values[0] == "" })
		r.URL.RawQuery = query.Encode()
	}
	server.ServeHTTP(w, r)
}

func TestEmptyPagesAreFollowed(t *testing.T) {
	source, target, c := startPair(t)
	entities := numbered(0, 700)
	source.put(t, "first", entities...)
	source.put(t, "second", entities[0])
	c.from, c.to = behindProxy(t, source.Endpoint, hesitant).ConnectionString(), behindProxy(t, target.Endpoint, hesitant).ConnectionString()
	c.run(0, "--verify")
	target.want(t, "first", entities)
	target.want(t, "second", entities[:1])
	c.run(1).says("already has entities in first, second")
}

// backwards is a service that sorts each page of entities the other way.
func backwards(w http.ResponseWriter, r *http.Request, server http.Handler) {
	answer := httptest.NewRecorder()
	server.ServeHTTP(answer, r)
	var page struct {
		Value []json.RawMessage `json:"value"`
	}
	body := answer.Body.Bytes()
	if json.Unmarshal(body, &page) == nil && page.Value != nil {
		slices.Reverse(page.Value)
		body, _ = json.Marshal(page) // It has just been read as JSON.
	}
	maps.Copy(w.Header(), answer.Header())
	w.Header().Del("Content-Length")
	w.WriteHeader(answer.Code)
	_, _ = w.Write(body) // The copy reports an answer that it doesn't get.
}

func TestTheTwoSidesMaySortDifferently(t *testing.T) {
	source, target, c := startPair(t)
	entities := numbered(0, 250)
	source.put(t, "orders", entities...)
	target.put(t, "orders", entities[10], driver.Row(entities[120].PartitionKey, entities[120].RowKey))
	c.from = behindProxy(t, source.Endpoint, backwards).ConnectionString()
	c.run(0, "--overwrite", "--verify")
	target.want(t, "orders", entities)
}

func TestTablesAndTheirBatchesAreWrittenAtOnce(t *testing.T) {
	source, target, c := startPair(t)
	source.put(t, "first", numbered(0, 200)...)
	source.put(t, "second", numbered(0, 200)...)
	var arrived atomic.Int64
	all := make(chan struct{})
	c.to = behindProxy(t, target.Endpoint, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if strings.HasSuffix(r.URL.Path, "$batch") {
			if arrived.Add(1) == 4 {
				close(all)
			}
			select {
			case <-all:
			case <-time.After(must.Timeout):
				t.Errorf("only %d of the 4 batches were under way together", arrived.Load())
			}
		}
		server.ServeHTTP(w, r)
	}).ConnectionString()
	c.run(0).says("Copied 400 entities")
}

func TestARefusalNamesTheEntityAndNoCredential(t *testing.T) {
	source, target, c := startPair(t)
	source.put(t, "orders", numbered(0, 300)...)
	target.put(t, "orders")
	c.to = sas(t, target.Endpoint, "table", "orders", "--permissions", "ra", "--end-pk", "p000002", "--end-rk", "r41")
	c.run(1).says(`table orders: PartitionKey "p000002", RowKey "r42": the target answered 403`)

	c.to = sas(t, behindProxy(t, target.Endpoint, func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		refuse(w, http.StatusForbidden, "AuthenticationFailed", r.URL.Query().Get("sig")+" is wrong in "+r.URL.RawQuery)
	}), "account")
	c.run(1).says("[hidden] is wrong in")
}

func TestAPrivateAuthorityIsTrustedOnlyWhenGiven(t *testing.T) {
	source, target, c := startPair(t)
	entities := numbered(0, 10)
	source.put(t, "orders", entities...)
	secure := serve(t, httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: target.Address(0)}), (*httptest.Server).StartTLS)
	c.to = strings.Replace(c.to, "http://"+target.Address(0), secure.URL, 1)
	c.run(1).says("the target cannot be reached", "certificate")

	authority := filepath.Join(t.TempDir(), "ca.pem")
	must.WriteFile(t, authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}))
	c.run(0, "--tls-ca", authority)
	target.want(t, "orders", entities)
}
