//go:build console

package console

import (
	"fmt"
	"strings"
	"testing"

	"trestle/test/harness"
)

func TestForms(t *testing.T) {
	dev := harness.StartDev(t, "--in-memory")
	drive(t, "forms.spec.js", dev.WaitForLog(`Its console is at (\S+)`)[1], "CONNECTION="+dev.ConnectionString())
}

func TestSessions(t *testing.T) {
	cluster := harness.StartCluster(t, harness.Options{InitFlags: []string{"--ranges", "1"}})
	nodes := cluster.Nodes
	fill(t, harness.Client(t, nodes[0].Endpoint), "Salaries", 2, "private")
	cluster.Shell().Run("account", "create", "stranger", "--quiet")
	drive(t, "sessions.spec.js", nodes[0].Admin("/"), "ACCOUNT="+nodes[0].Account,
		fmt.Sprintf("PIDS=%d %d %d", nodes[0].Pid(), nodes[1].Pid(), nodes[2].Pid()),
		"TRESTLE="+harness.Binary(t), "TRESTLE_CLUSTER_SECRET="+cluster.Secret, "TRESTLE_JOIN="+strings.Join(cluster.Addresses(), ","))
}
