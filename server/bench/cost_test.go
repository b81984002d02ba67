package bench

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"trestle/test/must"
)

// BenchmarkREST measures a session together with a handler that only sends prepared answers.
// With -cpu 1, the time of an operation is the CPU that the two take.
func BenchmarkREST(b *testing.B) {
	rows, objects := make([]Row, PageRows), make([]string, PageRows)
	for i := range rows {
		rows[i] = Dataset{DefaultEntitySize, 1}.Row(i)
		objects[i] = string(appendRow(nil, rows[i]))
	}
	ctx := b.Context()
	for _, c := range []struct {
		name   string
		status int
		answer string
		run    func(Session) error
	}{
		{"read", http.StatusOK, objects[0], func(s Session) error {
			_, _, err := s.Get(ctx, rows[0].Key)
			return err
		}},
		{"insert", http.StatusNoContent, "", func(s Session) error { return s.Insert(ctx, rows[0]) }},
		{"batch", http.StatusAccepted, strings.Repeat("HTTP/1.1 204 No Content\r\n\r\n", BatchRows), func(s Session) error {
			return s.InsertBatch(ctx, rows[:BatchRows])
		}},
		{"page", http.StatusOK, `{"value":[` + strings.Join(objects, ",") + "]}", func(s Session) error {
			return s.Scan(ctx, Query{Limit: PageRows}, func(*Row) error { return nil })
		}},
	} {
		b.Run(c.name, func(b *testing.B) {
			answer := []byte(c.answer)
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body) // The session reports any failure.
				w.Header().Set("Content-Length", strconv.Itoa(len(answer)))
				w.WriteHeader(c.status)
				_, _ = w.Write(answer)
			}))
			defer server.Close()
			session := must.Get(OpenREST("AccountName=a;AccountKey=AA==;TableEndpoint="+server.URL+"/a", "T", nil)).Session(0)
			defer session.Close()
			for b.Loop() {
				if err := c.run(session); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
