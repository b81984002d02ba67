package server

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"

	"github.com/cespare/xxhash/v2"
)

// PortStep is the distance between the ports of nodes that share a machine.
const PortStep = 10

const (
	// These lie below the ports that any system gives to outgoing connections, which could take a restarting node's.
	firstFreePort, lastFreePort = 11000, 19999
	// maxFailedStarts ends the search when the cause is not the port.
	maxFailedStarts = 20
)

// ErrCannotListen is in the chain of Start's error if one of the node's ports can't be opened.
var ErrCannotListen = errors.New("cannot listen")

// OnFreePorts calls start with the first port of a block that has room for some nodes, and again with another for as long
// as that fails with ErrCannotListen. The system can't choose, since clients find a node's other ports by their offsets.
//
// Until release, a listener on each node's last port keeps other callers off the block, whatever their process, and even while a node is down.
// The same name, unless it is empty, gives the same block if that is free. Blocks for the same number of nodes never overlap,
// so a node that moves doesn't get a peer's old address, which would have it taken for that peer's replacement.
func OnFreePorts(nodes int, name string, start func(port int) error) (release func(), err error) {
	blocks := (lastFreePort - firstFreePort + 1) / (nodes * PortStep)
	from := rand.N(blocks)
	if name != "" {
		from = int(xxhash.Sum64String(name) % uint64(blocks))
	}
	for i, failures := 0, 0; i < blocks && failures < maxFailedStarts; i++ {
		port := firstFreePort + (from+i)%blocks*nodes*PortStep
		if release, err = reserve(port, nodes); err != nil {
			continue
		}
		if err = start(port); err == nil {
			return release, nil
		}
		if release(); !errors.Is(err, ErrCannotListen) {
			return nil, err
		}
		failures++
	}
	return nil, fmt.Errorf("found no free ports from %d to %d: %w", firstFreePort, lastFreePort, err)
}

func reserve(port, nodes int) (release func(), err error) {
	var held []net.Listener
	release = func() {
		for _, listener := range held {
			_ = listener.Close() // It has served nobody.
		}
	}
	for node := 1; node <= nodes; node++ {
		listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(port+node*PortStep-1)))
		if err != nil {
			release()
			return nil, err
		}
		held = append(held, listener)
	}
	return release, nil
}
