package backup_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"trestle/server/internal/backup"
	"trestle/test/must"
)

// mockS3 gives its requests to the steps of a script in turn. The last step takes all the rest.
type mockS3 struct {
	*httptest.Server

	mu sync.Mutex
	// ranges has each request's Range header.
	ranges []string
}

func startMockS3(t *testing.T, script ...http.HandlerFunc) *mockS3 {
	m := new(mockS3)
	ended, end := context.WithCancel(context.Background())
	m.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("location") {
			fmt.Fprint(w, "<LocationConstraint/>")
			return
		}
		m.mu.Lock()
		step := script[min(len(m.ranges), len(script)-1)]
		m.ranges = append(m.ranges, r.Header.Get("Range"))
		m.mu.Unlock()
		step(w, r.WithContext(ended))
	}))
	m.Config.ErrorLog = log.New(io.Discard, "", 0)
	m.StartTLS()
	t.Cleanup(func() {
		end()
		m.Close()
	})
	return m
}

func (m *mockS3) requests() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.ranges
}

// A test that has a stall waits this long for it. The others never meet their timeout.
const shortStall, noStall = 500 * time.Millisecond, time.Hour

func (m *mockS3) open(stall, retry time.Duration) backup.Store {
	trust := m.Client().Transport.(*http.Transport).TLSClientConfig
	return must.Get(backup.OpenImpatientBucket(must.Get(url.Parse(m.URL)), trust, stall, retry))
}

func randomBytes(seed byte, n int) []byte {
	content := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(content) // It never fails.
	return content
}

func object(etag string, content []byte) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if etag != "" {
			w.Header().Set("ETag", `"`+etag+`"`)
		}
		http.ServeContent(w, r, "", time.Unix(1e9, 0), bytes.NewReader(content))
	}
}

func cut(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func stall(w http.ResponseWriter, r *http.Request) {
	<-r.Context().Done()
	cut(w, r)
}

// after sends so many bytes of an answer's body, and then has a fault.
func after(n int, answer, fault http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		whole := httptest.NewRecorder()
		answer(whole, r)
		maps.Copy(w.Header(), whole.Header())
		w.WriteHeader(whole.Code)
		_, _ = w.Write(whole.Body.Next(n))
		if whole.Body.Len() > 0 {
			w.(http.Flusher).Flush()
			fault(w, r)
		}
	}
}

// with changes a header of the request, as a server that misreads it would.
func with(header, value string, answer http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		r.Header.Set(header, value)
		answer(w, r)
	}
}

func failure(status int, code string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		fmt.Fprintf(w, "<Error><Code>%s</Code><Message>%[1]s</Message></Error>", code)
	}
}

type script = []http.HandlerFunc

func TestADownloadGoesOnFromWhereItStoppedButOnlyInOneVersion(t *testing.T) {
	t.Parallel()
	first, second := randomBytes(1, 1000), randomBytes(2, 1000)
	v1, v2, busy := object("1", first), object("2", second), failure(http.StatusServiceUnavailable, "SlowDown")
	begun := after(300, v1, cut)
	for name, test := range map[string]struct {
		script script
		want   []byte
		ranges []string
	}{
		"cut again and again":       {script{after(200, v1, cut)}, first, []string{"", "bytes=200-", "bytes=400-", "bytes=600-", "bytes=800-"}},
		"busy meanwhile":            {script{begun, busy, busy, v1}, first, []string{"", "bytes=300-", "bytes=300-", "bytes=300-"}},
		"replaced":                  {script{begun, v2}, second, []string{"", "bytes=300-", ""}},
		"replaced, If-Match unread": {script{begun, with("If-Match", "", v2)}, second, []string{"", "bytes=300-", ""}},
		"shrunk, If-Match unread":   {script{begun, with("If-Match", "", object("3", second[:9]))}, second[:9], []string{"", "bytes=300-", ""}},
		"Range unread":              {script{begun, with("Range", "", v1)}, first, []string{"", "bytes=300-"}},
		"Range misread":             {script{begun, with("Range", "bytes=30-", v1), v1}, first, []string{"", "bytes=300-", ""}},
		"no ETag":                   {script{after(300, object("", first), cut), object("", second)}, second, []string{"", ""}},
		"longer than was asked for": {script{after(300, object("4", append(first, second...)), cut)}, first, []string{"", "bytes=300-", "bytes=600-", "bytes=900-"}},
	} {
		t.Run(name, func(t *testing.T) {
			s3 := startMockS3(t, test.script...)
			got, err := s3.open(noStall, 0).Get(t.Context(), "part", 1000)
			must.OK(t, err)
			must.Equal(t, got, test.want)
			must.Equal(t, s3.requests(), test.ranges)
		})
	}
}

func TestNoStallHangsACall(t *testing.T) {
	t.Parallel()
	content := randomBytes(1, 16<<20) // This is more than a connection buffers.
	listing := object("", []byte("<ListBucketResult><Contents><Key>other</Key></Contents></ListBucketResult>"))
	var calls sync.WaitGroup
	defer calls.Wait()
	calls.Go(func() {
		s3 := startMockS3(t, after(300, object("1", content[:1000]), stall), object("1", content[:1000]))
		if got, err := s3.open(shortStall, time.Hour).Get(t.Context(), "part", 1000); !bytes.Equal(got, content[:1000]) || !slices.Contains(s3.requests(), "bytes=300-") {
			t.Errorf("a download got %d bytes and %v, by asking for %q", len(got), err, s3.requests())
		}
	})
	calls.Go(func() {
		s3 := startMockS3(t, stall, func(w http.ResponseWriter, r *http.Request) {
			if got, err := io.ReadAll(r.Body); err != nil {
				cut(w, r)
			} else if !bytes.Equal(got, content) {
				t.Errorf("an upload sent %d other bytes", len(got))
			}
		})
		if err := s3.open(shortStall, time.Hour).Put(t.Context(), "part", content); err != nil {
			t.Errorf("an upload: %v", err)
		}
	})
	calls.Go(func() {
		s3 := startMockS3(t, after(20, listing, stall), listing)
		if err := s3.open(shortStall, time.Hour).Prepare(t.Context()); !strings.Contains(fmt.Sprint(err), "is not empty") {
			t.Errorf("a listing: %v", err)
		}
	})
}

func TestAListingThatIsCutHasEachFileOnce(t *testing.T) {
	t.Parallel()
	first := object("", []byte(`<ListBucketResult><Contents><Key>a</Key></Contents>
		<IsTruncated>true</IsTruncated><NextContinuationToken>b</NextContinuationToken></ListBucketResult>`))
	last := object("", []byte("<ListBucketResult><Contents><Key>b</Key></Contents></ListBucketResult>"))
	listed, err := startMockS3(t, first, after(20, last, cut), first, last).open(noStall, 0).List(t.Context())
	must.OK(t, err)
	must.Equal(t, listed, []backup.Listed{{Name: "a"}, {Name: "b"}})
}

func TestACallEndsWhenTryingAgainIsOfNoUse(t *testing.T) {
	t.Parallel()
	get := func(ctx context.Context, store backup.Store) error { return must.ErrorOf(store.Get(ctx, "part", 1000)) }
	ctx, v1 := t.Context(), object("1", randomBytes(1, 1000))

	s3 := startMockS3(t, failure(http.StatusNotFound, "NoSuchKey"), failure(http.StatusForbidden, "AccessDenied"), v1)
	if err := get(ctx, s3.open(noStall, time.Hour)); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing object gives %v", err)
	}
	denied := get(ctx, s3.open(noStall, time.Hour))
	must.Contain(t, fmt.Sprint(denied), "s3://backups/part: AccessDenied")
	must.Equal(t, errors.Is(denied, fs.ErrPermission), true)

	t.Log("Starting again is no progress.")
	s3 = startMockS3(t, with("Range", "", after(300, v1, cut)))
	must.Contain(t, fmt.Sprint(get(ctx, s3.open(noStall, 0))), "gave up after", "unexpected EOF")

	t.Log("A server that was never there is not waited for.")
	s3.Close()
	must.Contain(t, fmt.Sprint(get(ctx, s3.open(noStall, time.Hour))), "gave up after")

	t.Log("One that has answered is, until the command is interrupted.")
	ctx, interrupt := context.WithCancel(ctx)
	defer interrupt()
	empty := after(0, v1, cut)
	s3 = startMockS3(t, after(300, v1, cut), empty, empty, empty, empty, func(w http.ResponseWriter, r *http.Request) {
		interrupt()
		stall(w, r)
	})
	if err := get(ctx, s3.open(noStall, time.Hour)); !errors.Is(err, context.Canceled) {
		t.Errorf("an interrupted download gives %v", err)
	}
}

func TestANewVolumeIsEmpty(t *testing.T) {
	dir := t.TempDir()
	must.OK(t, os.Mkdir(filepath.Join(dir, "lost+found"), 0o700))
	must.OK(t, openDir(t, dir).Prepare(t.Context()))
	must.Equal(t, len(must.Get(openDir(t, dir).List(t.Context()))), 0)
	must.OK(t, os.Mkdir(filepath.Join(dir, "photos"), 0o700))
	must.Contain(t, fmt.Sprint(openDir(t, dir).Prepare(t.Context())), "is not empty")
}
