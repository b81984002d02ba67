package harness

import (
	"testing"

	"trestle/test/internal/process"
	"trestle/test/must"
)

const (
	// Host is the address that everything in a test listens on.
	Host = "127.0.0.1"

	// These are the ports that the manual gives.
	defaultPort, grpcPortOffset, adminPortOffset = 10002, 1, 4
)

// A block has room for the nodes of "trestle dev --nodes 3". All lie below the ports that any system picks for outgoing connections.
var ports = process.PortBlocks{First: 20000, Size: 32, Count: 300}

// Ports reserves 31 consecutive loopback ports, TCP and UDP, until the test ends. It returns the first.
func Ports(t testing.TB) int {
	t.Helper()
	first, reservation, err := ports.Reserve()
	must.OK(t, err)
	t.Cleanup(func() { _ = reservation.Close() })
	return first
}

// Address returns Host with a port.
func Address(port int) string { return process.Address(port) }
