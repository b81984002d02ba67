package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"sync"
	"syscall"
	"time"

	"trestle/server/bench"
)

const (
	patience = time.Minute

	// The blocks of ports lie above those of the tests, and below those for outgoing connections.
	firstPort, blockSize, blockCount = 30000, 100, 27
)

// lab says where the programs are, and where their data goes.
type lab struct{ trestle, azurite, data string }

func (l *lab) register(flags *flag.FlagSet) {
	flags.StringVar(&l.trestle, "trestle", "bin/trestle", "`PATH` of the trestle command")
	flags.StringVar(&l.azurite, "azurite", "test/bench/node_modules/azurite", "`DIR` of Azurite's package")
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

	processes []*process
}

// system starts the processes of a server, and returns once it is ready.
type system func(context.Context, *server) error

// with runs a new server while it calls use. It then ends the server, and removes its data.
func (l *lab) with(ctx context.Context, start system, use func(*server) error) (err error) {
	port, reservation, err := reservePorts()
	if err != nil {
		return err
	}
	defer reservation.Close()
	s := &server{port: port}
	if err := os.MkdirAll(l.data, 0o700); err != nil {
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
			err = fmt.Errorf("%w\nthe output of %s ends:\n%s", err, p.cmd, p.tail())
		}
		group.Go(p.stop)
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

func (s *server) address(offset int) string { return loopback(s.port + offset) }

func loopback(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

// reservePorts holds a block against other runs by listening on its last port.
func reservePorts() (first int, reservation net.Listener, err error) {
	for _, block := range rand.Perm(blockCount) {
		first = firstPort + block*blockSize
		if reservation, err = net.Listen("tcp", loopback(first+blockSize-1)); err != nil {
			continue
		}
		for port := first; port < first+blockSize-1 && err == nil; port++ {
			var probe net.Listener
			if probe, err = net.Listen("tcp", loopback(port)); err == nil {
				err = probe.Close()
			}
		}
		if err == nil {
			return first, reservation, nil
		}
		_ = reservation.Close()
	}
	return 0, nil, fmt.Errorf("no block of ports from %d on is free: %w", firstPort, err)
}

type process struct {
	cmd     *exec.Cmd
	logPath string
	exited  chan struct{}
}

func (s *server) run(program string, args ...string) (*process, error) {
	p := &process{exec.Command(program, args...), filepath.Join(s.dir, fmt.Sprint("output-", len(s.processes))), make(chan struct{})}
	log, err := os.Create(p.logPath)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	p.cmd.Stdout, p.cmd.Stderr, p.cmd.SysProcAttr = log, log, endWithParent()
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = p.cmd.Wait() // ProcessState keeps the result.
		close(p.exited)
	}()
	s.processes = append(s.processes, p)
	return p, nil
}

// await waits until the process has printed a match of the pattern, and returns the match's last group.
func (p *process) await(ctx context.Context, pattern string) (string, error) {
	expression, giveUp := regexp.MustCompile(pattern), time.After(patience)
	for {
		output, err := os.ReadFile(p.logPath)
		if err != nil {
			return "", err
		}
		if match := expression.FindSubmatch(output); match != nil {
			return string(match[len(match)-1]), nil
		}
		select {
		case <-time.After(10 * time.Millisecond):
		case <-p.exited:
			return "", fmt.Errorf("a server ended before it was ready: %v", p.cmd.ProcessState)
		case <-giveUp:
			return "", fmt.Errorf("a server was not ready within %v", patience)
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
}

func (p *process) tail() []byte {
	output, _ := os.ReadFile(p.logPath) // It only adds to another error.
	return output[max(0, len(output)-2000):]
}

func (p *process) stop() {
	if p.cmd.Process.Signal(syscall.SIGTERM) == nil {
		select {
		case <-p.exited:
		case <-time.After(patience):
		}
	}
	_ = p.cmd.Process.Kill() // It fails only if the process has ended already.
	<-p.exited
}
