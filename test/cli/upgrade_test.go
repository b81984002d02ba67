package cli_test

import (
	"context"
	"log/slog"
	"strings"
	"testing"

	"trestle/proto/clusterpb"
	"trestle/server"
	"trestle/server/secret"
	"trestle/test/driver"
	"trestle/test/harness"
	"trestle/test/must"
)

// runOlder runs one of a cluster's nodes in this process, as a release that knows only the first cluster version.
func runOlder(t *testing.T, c *harness.Cluster, n *harness.Node) (node *server.Node, stop func(), err error) {
	t.Helper()
	secrets, err := secret.Parse(c.Secret)
	must.OK(t, err)
	node, err = server.Start(server.Config{
		Version: clusterpb.FirstVersion, DataDir: n.Dir, Port: n.Port, Join: c.Addresses(), Secrets: secrets,
		Host: harness.Host, ClusterHost: harness.Host, AdminHost: harness.Host, Logger: slog.New(slog.DiscardHandler),
	})
	stop = func() {
		if node != nil {
			must.OK(t, node.Shutdown(context.Background()))
			node = nil
		}
	}
	t.Cleanup(stop)
	return node, stop, err
}

func TestNodesOfTwoVersionsServeTogetherUntilTheUpgrade(t *testing.T) {
	t.Parallel()
	c := harness.StartEmptyNodes(t, harness.Options{Nodes: 2, ServeFlags: []string{"--dead-after", "2s"}})
	older := c.AddNode()
	_, stopOlder, err := runOlder(t, c, older)
	must.OK(t, err)
	o := operatorOf(t, c)
	initialize(t, append(o.env, "TRESTLE_ACCOUNT_KEY="+older.Key), "--account", older.Account)
	book := fill(t, older, "ledger")
	writer := book.StartWriter(driver.GRPC(t, c.Nodes[0].Endpoint))

	wantText(t, o.exits(0, "status"), "at version 1", "trestle cluster upgrade")
	wantRefusal(t, `run "trestle cluster upgrade"`, o.env, "account", "create", "shop")
	wantRefusal(t, "knows only cluster version 1", o.env, "cluster", "upgrade", "--yes")
	o.exits(0, "replicas", "3")
	stopOlder()
	o.await("the older node to be dead", func(s status) bool { return s.node(older).State == "dead" })
	wantRefusal(t, "is down", o.env, "cluster", "upgrade", "--yes")

	// The newer release changes nothing by itself, so the older one can come back.
	older.Start()
	older.WaitReady()
	wantRefusal(t, `run "trestle cluster upgrade"`, o.env, "account", "create", "shop")
	wantCleanStop(t, older.Process)
	_, stopOlder, err = runOlder(t, c, older)
	must.OK(t, err)
	must.Eventually(t, "the older release to be ready", older.Ready)
	book.MustWrite(driver.REST(t, older.Endpoint), 5)
	stopOlder()

	older.Start()
	older.WaitReady()
	o.awaitHealthy()
	wantRefusal(t, "--yes", o.env, "cluster", "upgrade")
	wantText(t, o.exits(0, "upgrade", "--yes"), "now at version")
	writeNote(t, succeed(t, o.env, "account", "create", "shop"), nil)
	writer.Await(3)
	must.OK(t, writer.Stop())
	book.Verify(driver.REST(t, older.Endpoint))
	o.exits(0, "verify")

	// Now the older release is refused, on an empty directory and on one that it once wrote.
	stranger, _, err := runOlder(t, c, c.AddNode())
	must.OK(t, err)
	wantText(t, (<-stranger.Outdated()).Error(), "knows only up to 1")
	wantCleanStop(t, older.Process)
	if _, _, err := runOlder(t, c, older); err == nil || !strings.Contains(err.Error(), "knows only up to 1") {
		t.Errorf("the older release opened an upgraded directory with %v", err)
	}
}
