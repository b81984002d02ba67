package harness

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"testing"

	"trestle/proto/tablepb"
	"trestle/test/internal/process"
	"trestle/test/must"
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
	cmd := NewShell(t).Command(append([]string{"dev", "--port", strconv.Itoa(d.Port)}, flags...)...)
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

// Child returns the process that was first started for one of the nodes of --nodes, counting from 0.
func (d *Dev) Child(i int) *os.Process {
	d.t.Helper()
	return must.Get(os.FindProcess(must.Get(strconv.Atoi(d.WaitForLog(fmt.Sprintf(`node %d: pid (\d+)`, i+1))[1]))))
}

var stopSharedDev = func() {}

// SharedDev returns the connection string of a "trestle dev" in memory, with two ranges, that lasts until Main ends.
// It starts on first use, and panics if it can't. It is for examples, which have no testing.T.
var SharedDev = sync.OnceValue(func() string {
	port, reservation, err := ports.Reserve()
	cmd := Shell{Binary: must.Get(binary())}.command("dev", "--in-memory", "--ranges", "2", "--port", strconv.Itoa(must.Get(port, err)))
	dev := must.Get(process.Start(cmd, filepath.Join(scratch, "dev.log")))
	stopSharedDev = func() {
		defer reservation.Close()
		if !dev.Terminate() || crashReport.MatchString(dev.Log()) {
			panic("trestle dev hung or crashed:\n" + dev.Log())
		}
	}
	printed, err := dev.Match(context.Background(), connectionStringLine)
	if err != nil {
		panic(fmt.Sprintf("trestle dev: %v\n%s", err, dev.Log()))
	}
	return printed[1]
})
