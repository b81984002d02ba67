package limits

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strings"
	"testing"
	"time"

	"trestle/server"
	"trestle/test/driver"
	"trestle/test/harness"
	"trestle/test/must"
)

func TestIdleConnectionsLockNobodyOut(t *testing.T) {
	t.Parallel()
	const files = 256
	network := fmt.Sprintf("127.%d.%d.", 1+rand.IntN(250), rand.IntN(250))
	cluster := harness.StartCluster(t, harness.Options{Nodes: 2, InitFlags: []string{"--replicas", "1"}, Machine: func(index int) harness.Machine {
		return harness.Machine{Host: fmt.Sprint(network, index+1), Dir: t.TempDir(), Enter: []string{"/bin/sh", "-c", fmt.Sprintf(`ulimit -n %d; exec "$@"`, files), "sh"}}
	}})
	crowded, other := cluster.Nodes[0], cluster.Nodes[1]
	for offset, greeting := range map[int]string{
		0:                        "GET / HTTP/1.1\r\nHost: h\r\n\r\n",
		server.GRPCPortOffset:    "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\x00\x00\x00\x04\x00\x00\x00\x00\x00",
		server.ClusterPortOffset: "",
		server.GossipPortOffset:  "",
		server.AdminPortOffset:   "GET /healthz HTTP/1.1\r\nHost: h\r\n\r\n",
	} {
		for range files {
			conn, err := net.DialTimeout("tcp", crowded.Address(offset), time.Minute)
			must.OK(t, err)
			defer conn.Close()
			_, _ = conn.Write([]byte(greeting)) // The node may have closed it already.
		}
	}

	// A restarted peer has to make new connections.
	other.Kill()
	other.Start()
	cluster.WaitReady()
	for _, node := range cluster.Nodes {
		for i, d := range driver.Both(t, node.Endpoint) {
			table := fmt.Sprintf("things%d%d", node.Index, i)
			must.OK(t, d.CreateTable(t.Context(), table))
			for key := range 8 {
				_, err := d.Write(t.Context(), table, driver.Inserts(driver.Row(fmt.Sprint(key), "r"))...)
				must.OK(t, err)
			}
		}
	}
	if log := crowded.Log(); strings.Contains(log, "too many open files") {
		t.Errorf("the node ran out of descriptors:\n%s", log)
	}
}
