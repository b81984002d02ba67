package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"

	"trestle/server/bench"
	"trestle/test/internal/process"
)

// The ports lie above those of the tests, and below those for outgoing connections.
var ports = process.PortBlocks{First: 30000, Size: 100, Count: 27}

// lab says where the programs are, and where their data goes.
type lab struct{ trestle, azurite, postgres, data string }

// dataMode lets a server that runs as another user reach its own directory.
const dataMode = 0o711

func (l *lab) register(flags *flag.FlagSet) {
	flags.StringVar(&l.trestle, "trestle", "bin/trestle", "`PATH` of the trestle command")
	flags.StringVar(&l.azurite, "azurite", "test/bench/node_modules/azurite", "`DIR` of Azurite's package")
	flags.StringVar(&l.postgres, "postgres", "", "`DIR` of PostgreSQL's programs, if they are not on PATH")
	flags.StringVar(&l.data, "data", "bin/bench-data", "`DIR` for the servers' data, which has to be on a real disk")
}

// server is one system under load, with ports and a data directory of its own.
type server struct {
	dir  string
	port int
	// open returns a table, over the protocol "rest" or "grpc".
	open func(protocol string) (bench.Store, error)
	// connectionString is set only for Trestle.
	connectionString string
	// nodes holds the pid of each of Trestle's nodes.
	nodes []int

	processes []*process.Process
	// endWith, if set, is sent to the processes before SIGTERM.
	endWith os.Signal
}

// system starts the processes of a server, and returns once it is ready.
type system func(context.Context, *server) error

// with runs a new server while it calls use. It then ends the server, and removes its data.
func (l *lab) with(ctx context.Context, start system, use func(*server) error) (err error) {
	port, reservation, err := ports.Reserve()
	if err != nil {
		return err
	}
	defer reservation.Close()
	s := &server{port: port}
	if err := os.MkdirAll(l.data, dataMode); err != nil {
		return err
	}
	if s.dir, err = os.MkdirTemp(l.data, ""); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(s.dir)) }()
	if err = start(ctx, s); err == nil {
		err = use(s)
	}
	var group sync.WaitGroup
	for _, p := range s.processes {
		if err != nil && ctx.Err() == nil {
			log := p.Log()
			err = fmt.Errorf("%w\nthe output of %s ends:\n%s", err, p.Cmd, log[max(0, len(log)-2000):])
		}
		if s.endWith != nil {
			_ = p.Cmd.Process.Signal(s.endWith) // Terminate makes sure.
		}
		group.Go(func() { p.Terminate() })
	}
	group.Wait()
	return err
}

// withTable calls use with a new table, which is left to go with the server's data.
func (s *server) withTable(ctx context.Context, protocol string, data bench.Dataset, use func(*bench.Table) error) error {
	store, err := s.open(protocol)
	if err != nil {
		return err
	}
	defer store.Close()
	return bench.WithTable(ctx, neverRemoved{store}, data, nil, use)
}

type neverRemoved struct{ bench.Store }

func (neverRemoved) Remove(context.Context) error { return nil }

func (s *server) address(offset int) string { return process.Address(s.port + offset) }

func (s *server) run(program string, args ...string) (*process.Process, error) {
	cmd := exec.Command(program, args...)
	cmd.SysProcAttr = process.EndWithParent()
	return s.start(cmd)
}

func (s *server) start(cmd *exec.Cmd) (*process.Process, error) {
	p, err := process.Start(cmd, filepath.Join(s.dir, fmt.Sprint("output-", len(s.processes))))
	if err == nil {
		s.processes = append(s.processes, p)
	}
	return p, err
}
