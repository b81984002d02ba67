//go:build kubernetes && linux

package kubernetes

import (
	"context"
	"crypto/tls"
	"errors"
	"sync"
	"testing"
	"time"

	"trestle/client"
	"trestle/proto/wait"
	"trestle/test/driver"
	"trestle/test/internal/ledger"
	"trestle/test/must"
)

const (
	// Each writer pauses, so that the control plane has its share of a small machine.
	writePause   = 20 * time.Millisecond
	writeTimeout = 15 * time.Second
	maxWrites    = 20_000
	// A connection stays with one pod, so it takes several to meet them all.
	clientsOfEachKind = 2
)

// workload is the clients of one table. They never retry, so every failure shows.
type workload struct {
	*ledger.Ledger
	connectionString string
	config           *tls.Config
}

// failures are the errors of writes, sorted by who gave them.
type failures struct{ servers, connections []error }

func (w workload) drivers(t *testing.T) []driver.Driver {
	rest, grpc := driver.OverTLS(t, "the Service", w.connectionString, w.config)
	return []driver.Driver{rest, grpc}
}

// during writes from before a change until after it, and then checks the table against all the answers so far.
func (w workload) during(t *testing.T, change func()) (failed failures) {
	t.Helper()
	var (
		mu           sync.Mutex
		acknowledged int
		writers      sync.WaitGroup
		drivers      []driver.Driver
	)
	writing, stop := context.WithCancel(t.Context())
	defer writers.Wait()
	defer stop()
	for range clientsOfEachKind {
		drivers = append(drivers, w.drivers(t)...)
	}
	for _, d := range drivers {
		must.OK(t, w.write(d))
		writers.Go(func() {
			for i := 0; i < maxWrites && wait.Pause(writing, writePause); i++ {
				err := w.write(d)
				mu.Lock()
				if _, answered := errors.AsType[*client.Error](err); answered {
					failed.servers = append(failed.servers, err)
				} else if err != nil {
					failed.connections = append(failed.connections, err)
				} else {
					acknowledged++
				}
				mu.Unlock()
			}
		})
	}
	change()
	stop()
	writers.Wait()
	t.Logf("%d writes were acknowledged, %d failed at a server, and %d lost their connection", acknowledged, len(failed.servers), len(failed.connections))
	if acknowledged == 0 {
		t.Fatal("the change was not made under load")
	}
	for _, d := range drivers {
		must.OK(t, w.write(d))
	}
	w.Verify(drivers[1])
	return failed
}

func (w workload) write(d driver.Driver) error {
	ctx, cancel := context.WithTimeout(context.Background(), writeTimeout)
	defer cancel()
	_, err := w.Write(ctx, d)
	return err
}

// unnoticed runs a planned change in which so many pods stop. No server may fail a write. A pod that stops closes its
// idle HTTP connections, and each REST client may just then be sending on one, which it would ordinarily retry.
func (w workload) unnoticed(t *testing.T, stops int, change func()) {
	t.Helper()
	if failed := w.during(t, change); len(failed.servers) > 0 || len(failed.connections) > stops*clientsOfEachKind {
		t.Fatalf("clients noticed:\n%v", errors.Join(append(failed.servers, failed.connections...)...))
	}
}
