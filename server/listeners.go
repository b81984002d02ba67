package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"

	"trestle/server/internal/conns"
)

// listeners is a node's ports but for gossip, which opens its own.
type listeners struct {
	rest, public, cluster, admin net.Listener
	limits                       conns.Limits
	// limiters are by the names that metrics give the ports.
	limiters map[string]*conns.Limiter
}

func (cfg Config) port(offset int) int {
	if cfg.Port == 0 {
		return 0
	}
	return cfg.Port + offset
}

func listen(cfg Config) (*listeners, error) {
	limits := conns.LimitsFor(cfg.budget().Connections())
	l := &listeners{limits: limits, limiters: map[string]*conns.Limiter{
		"clients": conns.NewLimiter(limits.Clients), "cluster": conns.NewLimiter(limits.Cluster),
		"admin": conns.NewLimiter(limits.Admin), "gossip": conns.NewLimiter(limits.Gossip),
	}}
	for _, port := range []struct {
		listener *net.Listener
		purpose  string
		host     string
		offset   int
		limiter  string
		weight   int
	}{
		{&l.rest, "REST", cfg.Host, 0, "clients", 1},
		{&l.public, "gRPC", cfg.Host, GRPCPortOffset, "clients", conns.GRPCWeight},
		{&l.cluster, "cluster traffic", cfg.ClusterHost, ClusterPortOffset, "cluster", 1},
		{&l.admin, "health checks, metrics and the console", cfg.AdminHost, AdminPortOffset, "admin", 1},
	} {
		address := net.JoinHostPort(port.host, strconv.Itoa(cfg.port(port.offset)))
		listener, err := net.Listen("tcp", address)
		if err != nil {
			if cause, ok := errors.AsType[*os.SyscallError](err); ok {
				err = cause.Err
			}
			return nil, errors.Join(fmt.Errorf("%w for %s on %s: %w", ErrCannotListen, port.purpose, address, err), l.close())
		}
		*port.listener = l.limiters[port.limiter].Listen(listener, port.weight)
	}
	return l, nil
}

func (l *listeners) admitGossip(ctx context.Context, conn net.Conn) (net.Conn, error) {
	return l.limiters["gossip"].Admit(ctx, conn, 1)
}

// close closes the listeners that no server has taken over and closed.
func (l *listeners) close() error {
	var errs []error
	for _, listener := range []net.Listener{l.rest, l.public, l.cluster, l.admin} {
		if listener == nil {
			continue
		}
		if err := listener.Close(); !errors.Is(err, net.ErrClosed) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}
