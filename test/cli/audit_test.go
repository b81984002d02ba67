package cli_test

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"
	"time"

	"trestle/test/harness"
	"trestle/test/must"
)

func TestAuditShowsWhatWasDoneThroughAnyNode(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, harness.Options{Nodes: 2, InitFlags: []string{"--replicas", "1"}})
	operator, app := cluster.Shell(), cluster.Nodes[1].Shell(t)
	app.Run("table", "create", "Orders")
	app.Run("table", "create", "Stock")
	between := time.Now().Format(time.RFC3339Nano)
	app.Run("table", "rename", "Orders", "Sales")
	operator.Run("account", "create", "other")
	must.Equal(t, operator.Run("audit", "keep"), "Audit records are kept for 90d.")
	operator.Refuses("at least a day", "audit", "keep", "1h")
	operator.Run("audit", "keep", "365d")
	must.Equal(t, operator.Run("audit", "keep"), "Audit records are kept for 365d.")

	actions := func(flags ...string) (all []string) {
		for line := range strings.Lines(operator.Run(append([]string{"audit", "--json"}, flags...)...)) {
			var record struct{ Action, Credential, Table string }
			must.OK(t, json.Unmarshal([]byte(line), &record))
			all = append(all, strings.TrimSpace(record.Credential+" "+record.Action+" "+record.Table))
		}
		return all
	}
	must.Equal(t, actions("--table", "orders"), []string{"key/1 create_table Orders", "key/1 rename_table Orders"})
	must.Equal(t, actions("--table", "Orders", "--since", between), []string{"key/1 rename_table Orders"})
	must.Equal(t, actions("--table", "Orders", "--since", "1h", "--until", between), []string{"key/1 create_table Orders"})
	must.Equal(t, actions("--account", "other"), []string{"cluster-secret create_account"})

	table := regexp.MustCompile(` +`).ReplaceAllString(operator.Run("audit", "--table", "Sales"), " ")
	must.Contain(t, table, "TIME CREDENTIAL FROM ACTION ACCOUNT TABLE RESULT DETAIL\n", "Z key/1 127.0.0.1 rename_table "+cluster.Nodes[0].Account+" Orders to Sales ok -")
	must.Contain(t, cluster.Nodes[1].Log(), "action=rename_table result=ok credential=key/1 address=127.0.0.1")
	must.Contain(t, operator.Try("audit", "--table", "Absent").Stderr, "There are no such records.")
	operator.Refuses("--until must be later", "audit", "--since", "1h", "--until", "2h")
	operator.Refuses("--account must be", "audit", "--account", "Shop")
}
