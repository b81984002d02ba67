package trestletest_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"runtime"
	"runtime/pprof"
	"strconv"
	"strings"
	"testing"

	"go.opentelemetry.io/otel"

	"trestle/client"
	"trestle/server"
	"trestle/server/trestletest"
	"trestle/test/must"
)

func TestThePageShowsTheCodeThatRuns(t *testing.T) {
	_, code, _ := strings.Cut(must.ReadFile(t, "page_test.go"), "\nfunc ")
	must.Contain(t, must.ReadFile(t, "../../docs/testing.md"), "func "+code+"```")
}

func TestEachServerIsPrivate(t *testing.T) {
	for range 4 {
		t.Run("", func(t *testing.T) {
			t.Parallel()
			s := trestletest.Start(t)
			must.OK(t, must.ErrorOf(azure(t, s, 0).CreateTable(t.Context(), "orders", nil)))
			if err := s.Client.CreateTable(t.Context(), "orders"); !errors.Is(err, client.ErrTableExists) {
				t.Errorf("through the other SDK, making the table again gives %v", err)
			}
		})
	}
}

func TestAServerLeavesNothingBehind(t *testing.T) {
	files := t.TempDir()
	for _, name := range []string{"TMPDIR", "HOME", "XDG_CACHE_HOME"} {
		t.Setenv(name, files)
	}
	t.Chdir(files)
	before, port := runtime.NumGoroutine(), 0
	t.Run("", func(t *testing.T) {
		s := trestletest.Start(t)
		fill(t, s, 3)
		port = must.Get(strconv.Atoi(must.Get(url.Parse(must.Get(client.ParseAccount(s.ConnectionString)).TableEndpoint)).Port()))
	})
	for offset := range server.PortStep {
		if conn, err := net.Dial("tcp", "127.0.0.1:"+strconv.Itoa(port+offset)); err == nil {
			t.Errorf("the port at +%d is still open", offset)
			must.OK(t, conn.Close())
		}
	}
	must.Eventually(t, "the goroutines to end", func() error {
		var stacks strings.Builder
		if runtime.NumGoroutine() <= before {
			return nil
		}
		must.OK(t, pprof.Lookup("goroutine").WriteTo(&stacks, 1))
		return errors.New(stacks.String())
	})
	must.Equal(t, len(must.Get(os.ReadDir(files))), 0)
}

func TestAServerLeavesTheApplicationsTelemetryAlone(t *testing.T) {
	collector := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("spans were sent") }))
	defer collector.Close()
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.URL)
	handler := otel.GetErrorHandler()
	s := trestletest.Start(t)
	fill(t, s, 1)
	must.OK(t, s.Close())
	if otel.GetErrorHandler() != handler {
		t.Error("the application's error handler was replaced")
	}
}

func TestRunNeedsItsContextOnlyToStart(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	s := must.Get(trestletest.Run(ctx))
	cancel()
	must.OK(t, errors.Join(s.Client.CreateTable(t.Context(), "orders"), s.Close(), s.Close()))
	must.Equal(t, errors.Is(must.ErrorOf(trestletest.Run(ctx)), context.Canceled), true)
}

// fill makes the table "orders", whose RowKeys it returns in order. N falls as they rise.
func fill(t *testing.T, s *trestletest.Server, entities int) (rowKeys []string) {
	must.OK(t, s.Client.CreateTable(t.Context(), "orders"))
	for i := range entities {
		e := client.Entity{PartitionKey: fmt.Sprint(i / 10), RowKey: fmt.Sprintf("%02d", i)}
		e.Set("N", int64(-i))
		must.OK(t, must.ErrorOf(s.Client.Table("orders").Insert(t.Context(), e)))
		rowKeys = append(rowKeys, e.RowKey)
	}
	return rowKeys
}
