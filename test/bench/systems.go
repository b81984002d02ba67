package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"trestle/proto/tablepb"
	"trestle/server/bench"
)

const (
	// tableName is the same everywhere, as each server has only one table at a time.
	tableName = "Bench"
	// readyLine is what this program's own servers print.
	readyLine = "ready for requests"
	// portStep is the distance between the ports of a cluster's nodes.
	portStep = 10
)

// dev is "trestle dev", on disk and with its default settings but for the given flags.
func (l *lab) dev(nodes int, flags ...string) system {
	return func(ctx context.Context, s *server) error {
		args := []string{"dev", "--data", s.trestleData(), "--port", strconv.Itoa(s.port), "--nodes", strconv.Itoa(nodes), "--grpc-endpoints"}
		p, err := s.run(l.trestle, append(args, flags...)...)
		if err != nil {
			return err
		}
		printed, err := p.Match(ctx, `(?m)^(DefaultEndpointsProtocol=.*)\n`)
		if err != nil {
			return err
		}
		s.connectionString = printed[1]
		s.open = func(protocol string) (bench.Store, error) {
			if protocol == "grpc" {
				return bench.OpenGRPC(s.connectionString, tableName, nil)
			}
			return bench.OpenREST(s.connectionString, tableName, nil)
		}
		if nodes == 1 {
			s.nodes = []int{p.Pid()}
			return nil
		}
		for node := range nodes {
			digits, err := p.Match(ctx, fmt.Sprintf(`node %d: pid (\d+),`, node+1))
			if err != nil {
				return err
			}
			pid, _ := strconv.Atoi(digits[1]) // The pattern allows nothing else.
			s.nodes = append(s.nodes, pid)
		}
		return nil
	}
}

func (s *server) trestleData() string { return filepath.Join(s.dir, "trestle") }

// startAzurite turns the access log off, as none of the other servers keeps one.
func (l *lab) startAzurite(ctx context.Context, s *server) error {
	p, err := s.run("node", filepath.Join(l.azurite, "dist", "src", "table", "main.js"), "--disableTelemetry",
		"--inMemoryPersistence", "--silent", "--tableHost", "127.0.0.1", "--tablePort", strconv.Itoa(s.port))
	if err == nil {
		_, err = p.Match(ctx, "successfully started")
	}
	s.open = s.openEmulator
	return err
}

func (s *server) openEmulator(string) (bench.Store, error) {
	return bench.OpenREST("UseDevelopmentStorage=true;TableEndpoint=http://"+s.address(0)+"/"+tablepb.DevAccount, tableName, nil)
}

func startCeiling(ctx context.Context, s *server) error {
	s.open = s.openEmulator
	return s.runSelf(ctx, []string{ceilingCommand, s.address(0)})
}

func startEtcd(ctx context.Context, s *server) error {
	var commands [][]string
	var endpoints []string
	for node := range etcdNodes {
		commands = append(commands, []string{etcdCommand, s.dir, strconv.Itoa(s.port), strconv.Itoa(node)})
		endpoints = append(endpoints, s.address(node*portStep))
	}
	s.open = func(string) (bench.Store, error) { return openEtcd(endpoints) }
	return s.runSelf(ctx, commands...)
}

// runSelf runs this program once with each list of arguments, and then waits until all are ready.
func (s *server) runSelf(ctx context.Context, commands ...[]string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	for _, args := range commands {
		if _, err := s.run(self, args...); err != nil {
			return err
		}
	}
	for _, p := range s.processes {
		if _, err := p.Match(ctx, readyLine); err != nil {
			return err
		}
	}
	return nil
}
