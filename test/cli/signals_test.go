//go:build unix

package cli_test

import (
	"io"
	"net/http"
	"os"
	"strconv"
	"sync"
	"syscall"
	"testing"

	"trestle/test/harness"
	"trestle/test/internal/note"
	"trestle/test/must"
)

// pausingTransport calls pause once the server has begun on a request and asked for its body.
type pausingTransport struct{ pause func() }

func (p pausingTransport) Do(request *http.Request) (*http.Response, error) {
	request.Header.Set("Expect", "100-continue")
	request.Body = pausedBody{request.Body, sync.OnceFunc(p.pause)}
	return (&http.Transport{ExpectContinueTimeout: must.Timeout, DisableKeepAlives: true}).RoundTrip(request)
}

type pausedBody struct {
	io.ReadCloser
	pause func()
}

func (b pausedBody) Read(p []byte) (int, error) {
	b.pause()
	return b.ReadCloser.Read(p)
}

// wantWriteToFinish sends a signal in the middle of a write, and sends the rest once the ports have closed.
func wantWriteToFinish(t *testing.T, p *harness.Process, signal os.Signal, connectionString string, ports ...int) {
	t.Helper()
	_, err := note.Table(t, connectionString, nil).CreateTable(t.Context(), nil)
	must.OK(t, err)
	paused, resume, written := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	table := note.Table(t, connectionString, pausingTransport{func() { close(paused); <-resume }})
	go func() {
		_, err := table.AddEntity(t.Context(), []byte(note.JSON), nil)
		written <- err
	}()
	select {
	case <-paused:
	case err := <-written:
		t.Fatalf("the write ended before its body was sent: %v", err)
	}
	p.Signal(signal)
	waitUntilClosed(t, ports...)
	close(resume)
	must.OK(t, <-written)
	if code := p.Wait(); code != 0 {
		t.Errorf("the exit code is %d", code)
	}
}

func TestSignalsFinishRequestsInFlight(t *testing.T) {
	t.Parallel()
	t.Run("serve", func(t *testing.T) {
		node, port, connection := startAlone(t)
		wantWriteToFinish(t, node, syscall.SIGTERM, connection, port)
	})
	t.Run("dev", func(t *testing.T) {
		port := harness.Ports(t)
		flags := []string{"--data", t.TempDir(), "--port", strconv.Itoa(port)}
		dev, connection := startDev(t, flags...)
		wantWriteToFinish(t, dev, syscall.SIGINT, connection, port)
		startDev(t, flags...)
		note.Want(t, connection)
	})
	t.Run("dev with three nodes", func(t *testing.T) {
		port := harness.Ports(t)
		dev, connection := startDev(t, "--nodes", "3", "--data", t.TempDir(), "--port", strconv.Itoa(port))
		wantWriteToFinish(t, dev, syscall.SIGTERM, connection, port, port+10, port+20)
	})
}
