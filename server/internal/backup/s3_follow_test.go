package backup_test

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"trestle/server/internal/backup"
	"trestle/test/must"
)

// mockBucket keeps objects, and lists them a few at a time.
type mockBucket struct {
	mu      sync.Mutex
	objects map[string][]byte
	// doubting has it store each segment, and then answer with an error. doubted is the names of those.
	doubting bool
	doubted  map[string]bool
}

func (b *mockBucket) doubt(on bool) (doubted int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.doubting = on
	return len(b.doubted)
}

func (b *mockBucket) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	name := strings.TrimPrefix(r.URL.Path, "/backups/")
	switch content, found := b.objects[name]; {
	case r.Method == http.MethodPut:
		if b.objects[name] = body; b.doubting && strings.Contains(name, ".segment.") {
			b.doubted[name] = true
			// Only an error that the client won't repeat makes it give up quickly.
			failure(http.StatusNotImplemented, "NotImplemented")(w, r)
		}
	case r.Method == http.MethodDelete:
		delete(b.objects, name)
		w.WriteHeader(http.StatusNoContent)
	case name == "":
		b.list(w, r.FormValue("prefix"), r.FormValue("delimiter"), r.FormValue("continuation-token"))
	case found:
		object("1", content)(w, r)
	default:
		failure(http.StatusNotFound, "NoSuchKey")(w, r)
	}
}

func (b *mockBucket) list(w io.Writer, prefix, delimiter, after string) {
	const pageSize = 5
	entries := make(map[string]string)
	for name, content := range b.objects {
		rest, within := strings.CutPrefix(name, prefix)
		if folder, _, nested := strings.Cut(rest, "/"); within && nested && delimiter != "" {
			entries[prefix+folder+"/"] = "<CommonPrefixes><Prefix>" + prefix + folder + "/</Prefix></CommonPrefixes>"
		} else if within {
			entries[name] = fmt.Sprintf("<Contents><Key>%s</Key><Size>%d</Size><LastModified>%s</LastModified></Contents>", name, len(content), time.Now().UTC().Format(time.RFC3339))
		}
	}
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(entries)), func(name string) bool { return name <= after })
	fmt.Fprint(w, "<ListBucketResult>")
	if len(names) > pageSize {
		names = names[:pageSize]
		fmt.Fprintf(w, "<IsTruncated>true</IsTruncated><NextContinuationToken>%s</NextContinuationToken>", names[pageSize-1])
	}
	for _, name := range names {
		fmt.Fprint(w, entries[name])
	}
	fmt.Fprint(w, "</ListBucketResult>")
}

func TestFollowingToABucketOutlastsUploadsInDoubt(t *testing.T) {
	t.Parallel()
	bucket := &mockBucket{objects: make(map[string][]byte), doubted: make(map[string]bool)}
	place := startMockS3(t, bucket.serve).open(noStall, time.Hour).Folder("site")
	w, to := newWorkload(startSingle(t, 2)), startSingle(t, 1, "--keep-deleted=0")
	var marks []mark
	write := func() {
		w.changeEntities()
		w.put(w.anyTable())
		marks = append(marks, w.mark())
	}
	stop := w.followInto(place, backup.TakeOptions{})
	write()

	t.Log("The next run finds a segment that this one took for lost.")
	bucket.doubt(true)
	must.Await(t, "an upload in doubt", func() bool { return bucket.doubt(true) > 0 })
	write()
	must.Contain(t, stop(), "could not be stored")
	bucket.doubt(false)
	write()
	stop = w.followInto(place, backup.TakeOptions{})
	w.create()
	write()
	must.Contain(t, stop(), "Following goes on from")

	for _, m := range marks {
		to.wantRestoreFrom(place, backup.Choice{AsOf: m.at}, m.state)
	}
	must.Equal(t, len(spansIn(t, place)), 1)
}
