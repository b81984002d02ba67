package monitoring

import (
	"testing"

	"trestle/test/harness"
	"trestle/test/must"
)

func TestAScrapeNamesConsumersOnlyIfTheNodeIsToldTo(t *testing.T) {
	t.Parallel()
	node := harness.StartCluster(t, harness.Options{Nodes: 1, InitFlags: []string{"--replicas", "1"}}).Nodes[0]
	sh := node.Shell(t)
	sh.Run("table", "create", "Stock")
	sh.Run("table", "set", "Stock", "--history", "1h")
	sh.Run("entity", "put", "Stock", "fruit", "plum")
	sh.Run("changes", "Stock", "--consumer", "billing")
	must.OK(t, node.HasMetric(`trestle_consumer_lag_seconds\{account="",cluster_id="\w+",consumer="",table=""\} \d`))

	node.StopCleanly()
	node.ServeFlags = append(node.ServeFlags, "--name-consumers")
	node.StartAndWait()
	must.OK(t, node.HasMetric(`trestle_consumer_lag_seconds\{account="\w+",cluster_id="\w+",consumer="billing",table="Stock"\} \d`))
}
