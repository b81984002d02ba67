package harness

import (
	"strconv"
	"testing"

	"trestle/proto/tablepb"
)

// Dev is a run of "trestle dev". Its Endpoint is that of the first node.
type Dev struct {
	*Process
	Endpoint
}

// StartDev runs "trestle dev" on free ports, with the given flags, and waits until its first node is ready.
// The flags should include --in-memory or --data.
func StartDev(t testing.TB, flags ...string) *Dev {
	t.Helper()
	d := &Dev{Endpoint: Endpoint{Port: Ports(t), Account: tablepb.DevAccount, Key: tablepb.DevKey}}
	cmd := Command(t, nil, append([]string{"dev", "--port", strconv.Itoa(d.Port)}, flags...)...)
	cmd.Dir = t.TempDir()
	d.Process = Start(t, "trestle dev", cmd)
	// Stopping it, rather than killing it, lets it end any child processes before their data is removed.
	t.Cleanup(func() { d.Stop() })
	d.Eventually("the first node to be ready", d.Ready)
	return d
}

// Node returns the endpoint of one of the nodes of --nodes, counting from 0.
func (d *Dev) Node(i int) Endpoint {
	e := d.Endpoint
	e.Port += 10 * i
	return e
}
