// Package cli_test runs the trestle command as its users do.
package cli_test

import (
	"fmt"
	"net"
	"strconv"
	"strings"
	"testing"

	"trestle/test/driver"
	"trestle/test/harness"
	"trestle/test/internal/ledger"
	"trestle/test/must"
)

func TestMain(m *testing.M) { harness.Main(m) }

var someSecret = "TRESTLE_CLUSTER_SECRET=" + harness.NewKey()

// withSecret returns a shell that has a cluster secret, but not that of any harness.Cluster.
func withSecret(t *testing.T) harness.Shell { return harness.NewShell(t, someSecret) }

func freePort(t *testing.T) string { return strconv.Itoa(harness.Ports(t)) }

// initialize runs "trestle init", and returns the one line that it prints on standard output.
func initialize(t *testing.T, sh harness.Shell, args ...string) string {
	t.Helper()
	r := sh.Exits(0, append([]string{"init"}, args...)...)
	if strings.Count(r.Stdout, "\n") != 1 {
		t.Fatalf("trestle init ended with %v", r)
	}
	return strings.TrimSpace(r.Stdout)
}

func startDev(t *testing.T, flags ...string) (dev *harness.Process, connectionString string) {
	t.Helper()
	dev = harness.NewShell(t).Start(append([]string{"dev"}, flags...)...)
	t.Cleanup(func() { dev.Stop() })
	return dev, dev.WaitForConnectionString()
}

func startServe(t *testing.T, sh harness.Shell, flags ...string) *harness.Process {
	t.Helper()
	p := sh.Start(append([]string{"serve"}, flags...)...)
	t.Cleanup(func() { p.Stop() })
	p.WaitForLog("msg=listening")
	return p
}

// startFilled starts a cluster with a table that has an entity in every range.
func startFilled(t *testing.T, o harness.Options) (*harness.Cluster, *ledger.Ledger, harness.Shell) {
	t.Helper()
	c := harness.StartCluster(t, o)
	return c, fill(t, c.Nodes[0], "ledger"), c.Shell()
}

func fill(t *testing.T, n *harness.Node, table string) *ledger.Ledger {
	t.Helper()
	d := driver.GRPC(t, n.Endpoint)
	book := ledger.New(t, d, table)
	book.MustWrite(d, ledger.Partitions)
	return book
}

// allRanges returns the output of "trestle cluster ranges --all" that "trestle help scripts" promises, as far as the tests use it.
func allRanges(sh harness.Shell) []rangeStatus {
	return harness.JSON[[]rangeStatus](sh, "cluster", "ranges", "--all")
}

type rangeStatus struct {
	ID       int
	Catalog  bool
	Replicas []replicaStatus
}

type replicaStatus struct {
	Address, Zone string
	Voter         bool
}

func isListening(host string, port int) bool {
	conn, err := net.DialTimeout("tcp", net.JoinHostPort(host, strconv.Itoa(port)), must.Timeout)
	return err == nil && conn.Close() == nil
}

func waitUntilClosed(t *testing.T, ports ...int) {
	t.Helper()
	must.Eventually(t, "the ports to close", func() error {
		for _, port := range ports {
			if isListening(harness.Host, port) {
				return fmt.Errorf("%d is open", port)
			}
		}
		return nil
	})
}

// wantHosts checks which of two loopback addresses each of a node's five ports is on.
func wantHosts(t *testing.T, port int, hosts [5]string) {
	t.Helper()
	for offset, want := range hosts {
		for _, host := range []string{harness.Host, otherHost} {
			if got := isListening(host, port+offset); got != (host == want) {
				t.Errorf("port +%d should be on %s, but listening on %s is %v", offset, want, host, got)
			}
		}
	}
}

const otherHost = "127.0.0.2"

func needOtherHost(t *testing.T) {
	t.Helper()
	listener, err := net.Listen("tcp", otherHost+":0")
	if err != nil {
		t.Skipf("this system has only one loopback address: %v", err)
	}
	must.OK(t, listener.Close())
}
