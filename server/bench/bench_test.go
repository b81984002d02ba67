package bench_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/http/httptest"
	"testing"
	"time"

	"trestle/client"
	"trestle/server"
	"trestle/server/bench"
	"trestle/server/servertest"
	"trestle/test/must"
)

type opener func(connectionString, table string, tlsConfig *tls.Config) (bench.Store, error)

var protocols = map[string]opener{"rest": bench.OpenREST, "grpc": bench.OpenGRPC}

func open(t *testing.T, with opener, connectionString string, tlsConfig *tls.Config) bench.Store {
	t.Helper()
	store := must.Get(with(connectionString, bench.NewTableName(), tlsConfig))
	t.Cleanup(func() { _ = store.Close() })
	return store
}

func small(workload string) bench.Config {
	return bench.Config{
		Plan:    bench.Plan{Workload: workload, Clients: 4, Duration: 100 * time.Millisecond},
		Dataset: bench.Dataset{EntitySize: 300, Partitions: 3},
		Preload: 500,
	}
}

// runSome runs c, for longer if the machine was too busy to start an operation.
func runSome(t *testing.T, store bench.Store, c bench.Config) bench.Result {
	t.Helper()
	for ; c.Duration < time.Minute; c.Duration *= 2 {
		result := must.Get(bench.Run(t.Context(), store, c, nil))
		if result.Operations+result.Errors+result.Wrong > 0 {
			return result
		}
	}
	t.Fatal("no operation was started")
	return bench.Result{}
}

func wantClean(t *testing.T, result bench.Result) {
	t.Helper()
	if result.Err() != nil || result.Errors > 0 || result.Latency.Max <= 0 {
		t.Errorf("got %+v, want only successes", result.Stats)
	}
}

func sdk(t *testing.T, s *servertest.Server) *client.Client {
	t.Helper()
	c := must.Get(client.New(s.ConnectionString))
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func wantNoTables(t *testing.T, s *servertest.Server) {
	t.Helper()
	for name, err := range sdk(t, s).ListTables(t.Context(), client.TableQuery{}) {
		t.Errorf("table %q is left (%v)", name, err)
	}
}

func TestEveryWorkload(t *testing.T) {
	s := servertest.Start(t, 2)
	for protocol, with := range protocols {
		for _, workload := range bench.Workloads() {
			t.Run(protocol+"/"+workload.Name, func(t *testing.T) {
				wantClean(t, runSome(t, open(t, with, s.ConnectionString, nil), small(workload.Name)))
			})
		}
	}
	wantNoTables(t, s)
}

// A page of the largest entities is cut short at 16 MiB, and so has to be continued.
func TestShortPagesAreFollowed(t *testing.T) {
	s := servertest.Start(t, 1)
	c := small("page")
	c.Dataset, c.Preload, c.Clients = bench.Dataset{EntitySize: bench.MaxEntitySize}, 300, 1
	for _, with := range protocols {
		result := runSome(t, open(t, with, s.ConnectionString, nil), c)
		if wantClean(t, result); result.Entities != 300*result.Operations {
			t.Errorf("%d pages had %d entities, want 300 each", result.Operations, result.Entities)
		}
	}
}

func TestOverTLS(t *testing.T) {
	certified := httptest.NewTLSServer(nil)
	certified.Close()
	roots := x509.NewCertPool()
	roots.AddCert(certified.Certificate())
	s := servertest.StartWith(t, 1, server.Config{TLS: &tls.Config{Certificates: certified.TLS.Certificates}})
	for _, with := range protocols {
		wantClean(t, runSome(t, open(t, with, s.ConnectionString, &tls.Config{RootCAs: roots}), small("ycsb-a")))
	}
	if err := open(t, bench.OpenREST, s.ConnectionString, nil).Create(t.Context()); !errors.As(err, new(x509.UnknownAuthorityError)) {
		t.Errorf("with the system's roots got %v, want an unknown authority", err)
	}
}

func TestPreloadInStepsWritesEachEntityOnce(t *testing.T) {
	s := servertest.Start(t, 1)
	store, err := bench.OpenREST(s.ConnectionString, "Steps", nil)
	must.OK(t, err)
	err = bench.WithTable(t.Context(), store, bench.Dataset{EntitySize: 256, Partitions: 7}, nil, func(table *bench.Table) error {
		for _, want := range []int{3, 705, 1500} {
			if _, err := table.Preload(t.Context(), want, 3); err != nil {
				return err
			}
			got := 0
			for _, err := range sdk(t, s).Table("Steps").Query(t.Context(), client.Query{}) {
				if got++; err != nil {
					return err
				}
			}
			if got != want {
				t.Errorf("the table has %d entities, want %d", got, want)
			}
		}
		return nil
	})
	if err != nil {
		t.Error(err)
	}
}

func TestTheTableIsRemovedAfterAnInterruption(t *testing.T) {
	s := servertest.Start(t, 1)
	for protocol, with := range protocols {
		ctx, interrupt := context.WithCancel(t.Context())
		c := small("insert")
		c.Duration = time.Hour
		result, err := bench.Run(ctx, open(t, with, s.ConnectionString, nil), c, func(phase string, soFar bench.Stats) {
			if phase == "insert" && soFar.Operations > 0 {
				interrupt()
			}
		})
		if interrupt(); !errors.Is(err, context.Canceled) {
			t.Errorf("%s: got %v, want a cancellation", protocol, err)
		}
		wantClean(t, result)
	}
	wantNoTables(t, s)
}
