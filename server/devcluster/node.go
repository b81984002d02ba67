package devcluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"time"

	"trestle/server"
	"trestle/server/datadir"
	"trestle/server/secret"
)

// ChildCommand is the argument with which Run starts this program again for each node. It must lead to RunChild.
const ChildCommand = "dev-node"

const stopTimeout = 10 * time.Second

// nodeSpec describes one node. A child reads it from standard input, where other users cannot see the secret.
type nodeSpec struct {
	DataDir, Host string
	Port          int
	Join          []string
	Secret        string
	LogLevel      slog.Level
}

// report is a child's answer to its nodeSpec.
type report struct {
	// Error is empty if the node is listening.
	Error string
}

func (s nodeSpec) start() (*server.Node, error) {
	secrets, err := secret.Parse(s.Secret)
	if err != nil {
		return nil, err
	}
	if s.DataDir != "" {
		if err := datadir.Prepare(s.DataDir, true); err != nil {
			return nil, err
		}
	}
	logger := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: s.LogLevel}))
	if len(s.Join) > 0 {
		logger = logger.With("port", s.Port)
	}
	return server.Start(server.Config{
		DataDir: s.DataDir, Port: s.Port, Host: s.Host, ClusterHost: loopback, AdminHost: loopback,
		Join: s.Join, Secrets: secrets, Logger: logger,
	})
}

func stop(node *server.Node) error {
	ctx, cancel := context.WithTimeout(context.Background(), stopTimeout)
	defer cancel()
	return node.Shutdown(ctx)
}

// RunChild runs one node for a parent's Run. It stops when ctx ends or the input does, and the system ends
// the input however the parent dies.
func RunChild(ctx context.Context, in io.Reader, out io.Writer) error {
	var spec nodeSpec
	orders := json.NewDecoder(in)
	if err := orders.Decode(&spec); err != nil {
		return fmt.Errorf(`only "trestle dev" can start this command: %w`, err)
	}
	reports := json.NewEncoder(out)
	node, err := spec.start()
	if err != nil {
		return reports.Encode(report{Error: err.Error()})
	}
	if err := reports.Encode(report{}); err != nil {
		return errors.Join(err, stop(node))
	}
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		_, _ = io.Copy(io.Discard, in) // An error also means that the parent is gone.
	}()
	<-ctx.Done()
	return stop(node)
}
