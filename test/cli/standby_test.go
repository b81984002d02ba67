package cli_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"

	"trestle/test/driver"
	"trestle/test/harness"
	"trestle/test/must"
)

type standbyStatus struct {
	Role, State, Problem string
	Synced               time.Time
	Links                []struct{ ID, State string }
}

func awaitStandby(t *testing.T, c *harness.Cluster, state string) (status standbyStatus) {
	t.Helper()
	must.Eventually(t, "the standby is "+state, func() error {
		if status = harness.JSON[standbyStatus](c.Shell(), "standby", "status"); status.State != state {
			time.Sleep(100 * time.Millisecond)
			return fmt.Errorf("%+v", status)
		}
		return nil
	})
	return status
}

func TestStandby(t *testing.T) {
	t.Parallel()
	east := harness.StartCluster(t, harness.Options{Nodes: 1, InitFlags: []string{"--replicas", "1"}})
	west := harness.StartCluster(t, harness.Options{Nodes: 1, InitFlags: []string{"--replicas", "1"}})
	primary, standby := east.Shell(), west.Shell()
	east.Nodes[0].Shell(t).Run("table", "create", "Orders")
	etag := east.Nodes[0].Shell(t).Run("entity", "put", "Orders", "acme", "1", "Item=bolts")

	for _, via := range []string{":10002", "0.0.0.0:10002"} {
		primary.Refuses("names no host", "standby", "link", "--via", via)
	}
	printed := primary.Run("standby", "link")
	standby.Refuses("is not HOST:PORT", "standby", "follow", "--link-file", must.TempFile(t, strings.Replace(printed, `"127.0.0.1:`, `":`, 1)))
	link := must.TempFile(t, printed)
	standby.Refuses(`is not what "trestle standby link" prints`, "standby", "follow", "--link-file", must.TempFile(t, printed[:len(printed)/2]))
	damaged := must.TempFile(t, strings.Replace(printed, `"primary": "`, `"primary": "0`, 1))
	primary.Refuses("the link is damaged", "standby", "follow", "--link-file", damaged)
	primary.Refuses("this very cluster", "standby", "follow", "--link-file", link)
	standby.Refuses("a new standby must have none", "standby", "follow", "--link-file", link)
	standby.Refuses("has never been a standby", "standby", "promote", "--yes")
	standby.Run("account", "delete", west.Nodes[0].Account, "--yes")
	must.Contain(t, standby.Run("standby", "follow", "--link-file", link), "It is copying that first")
	awaitStandby(t, west, "following")
	standby.Refuses("the primary still takes writes", "standby", "promote")
	standby.Refuses("read-only", "account", "create", "other")

	west.Nodes[0].Key = east.Nodes[0].Key
	reader := west.Nodes[0].Endpoint
	for _, d := range driver.Both(t, reader) {
		must.Equal(t, string(must.Get(d.Get(t.Context(), "Orders", "acme", "1")).ETag), etag)
		driver.WantCode(t, "a write", must.ErrorOf(d.Write(t.Context(), "Orders", driver.Inserts(driver.Row("acme", "2"))...)), "InsufficientAccountPermissions")
		driver.WantCode(t, "a new table", d.CreateTable(t.Context(), "Other"), "InsufficientAccountPermissions")
	}

	id := harness.JSON[standbyStatus](primary, "standby", "status").Links[0].ID
	primary.Refuses("has no link", "standby", "revoke", "nonsense")
	primary.Run("standby", "revoke", id)
	held := awaitStandby(t, west, "held up")
	must.Contain(t, held.Problem, "revoked")
	must.OK(t, reader.HasMetric(`trestle_standby_lag_seconds (0\.|[1-9])`))

	// The statistics have whole seconds, so the present has to be in a later one.
	must.Await(t, "a second passes", func() bool { return time.Since(held.Synced) > time.Second })
	credential := must.Get(aztables.NewSharedKeyCredential(reader.Account, reader.Key))
	options := &aztables.ClientOptions{ClientOptions: azcore.ClientOptions{Transport: &http.Client{Transport: new(http.Transport)}}}
	stats := must.Get(must.Get(aztables.NewServiceClientWithSharedKey(reader.REST()+"-secondary", credential, options)).GetStatistics(t.Context(), nil))
	must.Equal(t, stats.GeoReplication.LastSyncTime.Unix(), held.Synced.Unix())

	var keys struct {
		PrivateKey string `json:"private_key"`
	}
	must.OK(t, json.Unmarshal([]byte(printed), &keys))
	if shown := standby.Run("standby", "status", "--json") + east.Nodes[0].Log() + west.Nodes[0].Log(); strings.Contains(shown, keys.PrivateKey) {
		t.Error("the link's key is in a log or the status")
	}

	must.Contain(t, standby.Run("standby", "promote", "--yes"), "as the old one was at "+held.Synced.Format(time.RFC3339Nano))
	reader.Shell(t).Run("entity", "put", "Orders", "acme", "2")

	// The old primary has gone its own way, so following replaces what it has.
	east.Nodes[0].Shell(t).Run("table", "create", "Stray")
	back := must.TempFile(t, standby.Run("standby", "link"))
	primary.Refuses(`run "trestle standby demote" first`, "standby", "follow", "--link-file", back)
	primary.Run("standby", "demote", "--yes")
	primary.Refuses("following would delete them", "standby", "follow", "--link-file", back)
	primary.Run("standby", "follow", "--link-file", back, "--yes")
	awaitStandby(t, east, "following")
	must.Equal(t, east.Nodes[0].Shell(t).Run("table", "list", "-o", "name"), "Orders")
	must.Equal(t, east.Nodes[0].Shell(t).Run("query", "Orders"), reader.Shell(t).Run("query", "Orders"))

	// A demoted primary that has fallen silent may have taken writes again.
	standby.Run("standby", "demote", "--yes")
	must.Await(t, "the standby has all", func() bool { return strings.Contains(primary.Run("standby", "status"), "all its writes are here") })
	standby.Run("standby", "revoke", harness.JSON[standbyStatus](standby, "standby", "status").Links[0].ID)
	primary.Refuses("if it has taken writes again", "standby", "promote")
	for range 2 {
		must.Equal(t, harness.JSON[struct{ Lossless bool }](primary, "standby", "promote", "--yes").Lossless, false)
	}
}
