// Package trestletest gives a test a Trestle server of its own.
//
//	func TestOrders(t *testing.T) {
//		s := trestletest.Start(t)
//		// Use s.Client, or give s.ConnectionString to Azure's SDK.
//	}
//
// The server is a real node in the test's process, as "trestle dev --in-memory --port 0" would run it.
// It has the development account and no tables, listens only on loopback, writes no file, and ignores the OTEL_ variables.
package trestletest

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"sync"
	"testing"
	"time"

	"trestle/client"
	"trestle/server"
	"trestle/server/internal/inject"
	"trestle/server/servertest"
)

// Server is a running server. It is safe for concurrent use.
type Server struct {
	// Client is connected to the account, and is closed with the server.
	Client *client.Client
	// ConnectionString suits both Azure's SDKs and [client.New].
	ConnectionString string

	node  *servertest.Server
	close func() error
}

// Start starts a server, which is closed when the test ends. Its warnings go to the test's output.
func Start(t testing.TB) *Server {
	t.Helper()
	s, err := run(t.Context(), t.Output())
	if err != nil {
		t.Fatalf("start Trestle: %v", err)
	}
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Errorf("close Trestle: %v", err)
		}
	})
	return s
}

// Run is [Start] for a TestMain or an example, which must close the server. The context limits only the start.
func Run(ctx context.Context) (*Server, error) { return run(ctx, os.Stderr) }

func run(ctx context.Context, warnings io.Writer) (*Server, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	s, log := new(Server), &closableWriter{to: warnings}
	cfg := server.Config{Development: true, Untraced: true, Logger: slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelWarn}))}
	release, err := server.OnFreePorts(1, "", func(port int) (err error) {
		cfg.Port = port
		s.node, err = servertest.Run(ctx, 1, cfg)
		return err
	})
	if err != nil {
		return nil, cmp.Or(ctx.Err(), err) // The node would blame its replicas.
	}
	s.close = sync.OnceValue(func() (err error) {
		defer release()
		defer log.close()
		if s.Client != nil {
			err = s.Client.Close()
		}
		return errors.Join(err, s.node.Close())
	})
	account := s.node.Account
	account.GrpcEndpoint = "" // Azure's SDKs may refuse it, and Trestle's finds the port without it.
	s.ConnectionString = account.ConnectionString()
	if s.Client, err = client.New(s.ConnectionString); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Close stops the server, and discards its data. It may be called more than once.
func (s *Server) Close() error { return s.close() }

// Faults has a server treat its clients as Azure may on a bad day. Each share is from 0 to 1.
type Faults struct {
	// Busy is the share of requests that are refused with ServerBusy, and so have no effect.
	Busy float64
	// Delay is how long requests wait before they are served or refused. It is at most 30 seconds.
	Delay time.Duration
	// DelayShare is the share of requests that wait. With 0, all do.
	DelayShare float64
	// ShortPages is the share of the pages of entities or tables that are cut short, or are empty with more to come.
	ShortPages float64
	// Seed makes the choices. The same requests, one after another, meet the same faults for the same seed.
	Seed uint64
}

// SetFaults applies to all clients from now on, s.Client among them. The zero Faults turns them off.
// It panics if a field is out of range.
func (s *Server) SetFaults(f Faults) {
	if err := inject.Faults(f).Check(); err != nil {
		panic("trestletest: " + err.Error())
	}
	s.node.Node.SetFaults(inject.Faults(f))
}

// closableWriter drops what a stopped node still logs, since a write to the output of a finished test panics.
type closableWriter struct {
	mu sync.Mutex
	to io.Writer
}

func (w *closableWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.to.Write(p)
}

func (w *closableWriter) close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.to = io.Discard
}
