package harness

import (
	"math/rand/v2"
	"net"
	"strconv"
	"testing"
)

const (
	// BlockSize is how many ports a call of Ports gives: enough for the nodes of "trestle dev --nodes 3".
	BlockSize = 31

	// The blocks lie below the ports that any system picks for outgoing connections.
	firstPort  = 20000
	blockCount = 300
)

// Ports reserves BlockSize consecutive loopback ports, TCP and UDP, until the test ends. It returns the first.
//
// The reservation is a listener on the port after the block. So it holds against other test processes,
// lasts while a killed node's ports are unbound, and cannot outlive its owner.
func Ports(t testing.TB) int {
	t.Helper()
	for _, block := range rand.Perm(blockCount) {
		first := firstPort + block*(BlockSize+1)
		reservation, err := net.Listen("tcp", Address(first+BlockSize))
		if err != nil {
			continue
		}
		if isBlockFree(first) {
			t.Cleanup(func() { _ = reservation.Close() })
			return first
		}
		_ = reservation.Close()
	}
	t.Fatalf("no block of %d ports from %d on is free", BlockSize, firstPort)
	return 0
}

func isBlockFree(first int) bool {
	for port := first; port < first+BlockSize; port++ {
		if tcp, err := net.Listen("tcp", Address(port)); err != nil || tcp.Close() != nil {
			return false
		}
		if udp, err := net.ListenPacket("udp", Address(port)); err != nil || udp.Close() != nil {
			return false
		}
	}
	return true
}

// Host is the address that everything in a test listens on.
const Host = "127.0.0.1"

// Address returns Host with a port.
func Address(port int) string { return net.JoinHostPort(Host, strconv.Itoa(port)) }
