//go:build console

package console

import (
	"net"
	"testing"
	"time"

	"trestle/server"
	"trestle/test/harness"
	"trestle/test/must"
)

func TestHistory(t *testing.T) {
	dev := harness.StartDev(t, "--in-memory", "--keep-deleted", "1h")
	c := harness.Client(t, dev.Endpoint)
	for _, name := range []string{"Stock", "Till"} {
		must.OK(t, c.CreateTable(t.Context(), name))
		must.OK(t, c.Table(name).SetHistory(t.Context(), time.Hour))
	}
	fill(t, c, "Plain", 1, "ok")
	drive(t, "history.spec.js", dev.WaitForLog(`Its console is at (\S+)`)[1], "CONNECTION="+dev.ConnectionString())
}

func TestAccess(t *testing.T) {
	cluster := harness.StartCluster(t, harness.Options{InitFlags: []string{"--ranges", "1"}})
	node, shell := cluster.Nodes[0], cluster.Shell()
	fill(t, harness.Client(t, node.Endpoint), "Orders", 1, "ok")
	for i := range 110 {
		must.OK(t, harness.Client(t, node.Endpoint).Table("Orders").SetProtection(t.Context(), i%2 == 0))
	}
	token := "TOKEN=" + operatorToken(cluster)
	drive(t, "access.spec.js", node.Admin("/"), "ACCOUNT="+node.Account, "KEY="+node.Key, token,
		"AUDITORS_TOKEN="+shell.Run("cluster", "token", "--role", "auditor"), "ADMINS_TOKEN="+shell.Run("cluster", "token", "--role", "admin"))

	adminsToken := "TOKEN=" + shell.Run("cluster", "token", "--role", "admin")
	for _, n := range cluster.Nodes {
		n.Kill()
	}
	node.Start()
	node.Eventually("the console", func() error {
		conn, err := net.Dial("tcp", node.Address(server.AdminPortOffset))
		if err == nil {
			err = conn.Close()
		}
		return err
	})
	drive(t, "unknown.spec.js", node.Admin("/"), adminsToken)
}
