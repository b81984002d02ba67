package cli_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"trestle/client"
	"trestle/proto/tablepb"
	"trestle/test/harness"
	"trestle/test/must"
)

// readyDev is a run of "trestle dev --port 0 --json", with what it printed.
type readyDev struct {
	*harness.Process `json:"-"`
	ConnectionString string `json:"connection_string"`
	Accounts         map[string]struct {
		ConnectionString       string `json:"connection_string"`
		DomainConnectionString string `json:"domain_connection_string"`
	}
	Console string
	Nodes   []struct {
		Address, GRPC string
		PID           int
	}
}

func startReadyDev(t *testing.T, flags ...string) readyDev {
	t.Helper()
	d := readyDev{Process: harness.NewShell(t).Start(append([]string{"dev", "--port", "0", "--json"}, flags...)...)}
	t.Cleanup(func() { d.Stop() })
	must.OK(t, json.Unmarshal([]byte(d.WaitForLog(`(?m)^(\{.*)\n`)[1]), &d))
	return d
}

func (d readyDev) port(node int) int {
	_, port, _ := net.SplitHostPort(d.Nodes[node].Address)
	return must.Get(strconv.Atoi(port))
}

// contents returns an account's tables, each with its RowKeys.
func contents(t *testing.T, connection string) string {
	t.Helper()
	c := harness.Connect(t, connection)
	var words []string
	for name, err := range c.ListTables(t.Context(), client.TableQuery{}) {
		must.OK(t, err)
		words = append(words, name+":")
		for e, err := range c.Table(name).Query(t.Context(), client.Query{}) {
			must.OK(t, err)
			words = append(words, e.RowKey)
		}
	}
	return strings.Join(words, " ")
}

// seedFolder writes files, each given as its path and then its content.
func seedFolder(t *testing.T, dir string, files ...string) string {
	for i := 0; i < len(files); i += 2 {
		path := filepath.Join(dir, files[i])
		must.OK(t, os.MkdirAll(filepath.Dir(path), 0o755))
		must.WriteFile(t, path, files[i+1])
	}
	return dir
}

const twoRows, keyA, keyB = "PartitionKey,RowKey\np,a\np,b\n", "Zmlyc3QgeHl6enk=", "c2Vjb25kIHh5enp5"

func TestDevSeedsEachTableOnce(t *testing.T) {
	t.Parallel()
	seed := seedFolder(t, t.TempDir(), "Orders.csv", twoRows, "Gone.csv", twoRows, "shop/Orders.jsonl", `{"PartitionKey":"p","RowKey":"s"}`,
		"README.md", "", ".git/config.json", "")
	flags := []string{"--data", t.TempDir(), "--seed", seed, "--account", "shop:" + keyA}
	dev := startReadyDev(t, flags...)
	must.Equal(t, contents(t, dev.ConnectionString), "Gone: a b Orders: a b")
	must.Equal(t, contents(t, dev.Accounts["shop"].ConnectionString), "Orders: s")
	must.Contain(t, dev.Log(), "Skipped "+filepath.Join(seed, "README.md"))
	c := harness.Connect(t, dev.ConnectionString)
	must.OK(t, errors.Join(c.DeleteTable(t.Context(), "Gone"), c.CreateTable(t.Context(), "Mine"), c.Table("Orders").Delete(t.Context(), "p", "a", client.AnyETag)))
	dev.StopCleanly()

	seedFolder(t, seed, "New.csv", twoRows+"p,a\n", "Mine.csv", twoRows, "Orders.csv", twoRows+"p,c\n")
	failed := harness.NewShell(t).Exits(1, append([]string{"dev", "--port", "0"}, flags...)...)
	must.Contain(t, failed.Stderr, "duplicate keys", "trestle: --seed: "+filepath.Join(seed, "New.csv"))
	must.Equal(t, failed.Stdout, "")

	seedFolder(t, seed, "New.csv", twoRows)
	dev = startReadyDev(t, flags...)
	must.Equal(t, contents(t, dev.ConnectionString), "Mine: New: a b Orders: b")
	must.Contain(t, dev.Log(), "Orders.csv has changed since it was seeded", "has the table Mine already", "Left alone 3 tables")
}

func TestDevSaysHowToGetItsDeletedAccountBack(t *testing.T) {
	t.Parallel()
	const warning = "has been deleted"
	data := []string{"--data", t.TempDir()}
	dev := startReadyDev(t, data...)
	harness.NewShell(t).Run("account", "delete", tablepb.DevAccount, "--yes", "--join", dev.Nodes[0].Address)
	dev.StopCleanly()
	dev = startReadyDev(t, data...)
	advice := dev.WaitForLog(warning + `.* start with (.*)\n`)[1]
	dev.StopCleanly()
	dev = startReadyDev(t, append(data, strings.Fields(advice)...)...)
	must.Equal(t, contents(t, dev.ConnectionString), "")
	must.Equal(t, strings.Contains(dev.Log(), warning), false)
}

func TestDevIsNotReadyUntilItsSeedIsWhole(t *testing.T) {
	t.Parallel()
	var rows strings.Builder
	rows.WriteString("PartitionKey,RowKey\n")
	const count = 5000
	for i := range count {
		fmt.Fprintf(&rows, "%d,r\n", i)
	}
	port := harness.Ports(t)
	at := harness.Endpoint{Port: port, Account: tablepb.DevAccount, Key: tablepb.DevKey}
	args := []string{"dev", "--data", t.TempDir(), "--port", strconv.Itoa(port), "--seed", seedFolder(t, t.TempDir(), "Big.csv", rows.String())}
	dev := harness.NewShell(t).Start(args...)
	dev.WaitForLog("Made the table Big")
	dev.Kill()

	harness.NewShell(t).Refuses("not ready", "dev", "ready", "--port", strconv.Itoa(port))
	dev = harness.NewShell(t).Start(args...)
	dev.Eventually("the node to be ready", at.Ready)
	must.Equal(t, must.Get(harness.Client(t, at).Table("Big").Count(t.Context(), client.Query{})), count)
	harness.NewShell(t).Run("dev", "ready", "--port", strconv.Itoa(port))
}

func TestDevRefusesAMistakenSeedFolder(t *testing.T) {
	t.Parallel()
	for want, files := range map[string][]string{
		"are for the same table":     {"Orders.csv", twoRows, "devstoreaccount1/orders.jsonl", ""},
		"is no account's":            {"shop/Orders.csv", twoRows},
		"must be named after its ta": {"my orders.csv", twoRows},
	} {
		harness.NewShell(t).Refuses(want, "dev", "--in-memory", "--port", "0", "--seed", seedFolder(t, t.TempDir(), files...))
	}
}

func TestDevsAccountsFollowItsFlags(t *testing.T) {
	t.Parallel()
	data := t.TempDir()
	works := func(dev readyDev, name, key string) bool {
		_, err := harness.Client(t, harness.Endpoint{Port: dev.port(0), Account: name, Key: key}).ListTablesPage(t.Context(), client.TableQuery{})
		return err == nil
	}
	dev := startReadyDev(t, "--data", data, "--log-level", "debug", "--account", "shop:"+keyA+":"+keyB+";blog:key1;", "--account", "devstoreaccount1:"+tablepb.DevKey)
	must.Equal(t, []bool{works(dev, "shop", keyA), works(dev, "shop", keyB), works(dev, "blog", "key1"), works(dev, "blog", keyA), works(dev, tablepb.DevAccount, tablepb.DevKey)},
		[]bool{true, true, true, false, true})
	must.OK(t, must.ErrorOf(azureOnLoopback(t, dev.Accounts["shop"].DomainConnectionString, nil).CreateTable(t.Context(), "Orders", nil)))
	dev.StopCleanly()
	for line := range strings.Lines(dev.Log()) {
		if line[0] != '{' && (strings.Contains(line, keyA) || strings.Contains(line, keyB)) {
			t.Errorf("a key is in %s", line)
		}
	}

	dev = startReadyDev(t, "--data", data, "--account", "shop:"+keyB)
	must.Equal(t, []bool{works(dev, "shop", keyA), works(dev, "shop", keyB), works(dev, "blog", "key1")}, []bool{false, true, true})
	must.Equal(t, contents(t, dev.Accounts["shop"].ConnectionString), "Orders:")

	for _, slip := range []string{keyA, keyA + ":shop", "shop:" + keyA + "!", "shop " + keyA, "shop:key1;shop:" + keyA, "devstoreaccount1:" + keyA} {
		r := harness.NewShell(t).Exits(1, append([]string{"dev", "--in-memory", "--port", "0", "--account"}, strings.Fields(slip)...)...)
		if must.Contain(t, r.Stderr, "--account"); strings.Contains(r.Stderr, keyA[:8]) {
			t.Errorf("a key is in %s", r.Stderr)
		}
	}
}

func TestDevClusterOnFreePortsHasFaultsOnEveryNode(t *testing.T) {
	t.Parallel()
	flags := []string{"--nodes", "2", "--data", t.TempDir(), "--seed", seedFolder(t, t.TempDir(), "Orders.csv", twoRows)}
	dev := startReadyDev(t, append(flags, "--busy", "100%", "--fault-seed", "7")...)
	must.Contain(t, dev.Log(), "Faults are on, with --fault-seed 7: 100% of requests get ServerBusy.")
	for i := range dev.Nodes {
		at := harness.Endpoint{Port: dev.port(i), Account: tablepb.DevAccount, Key: tablepb.DevKey}
		must.Equal(t, dev.Nodes[i].GRPC, at.GRPC())
		must.Equal(t, dev.Nodes[i].PID, (&harness.Dev{Process: dev.Process}).Child(i).Pid)
		must.OK(t, at.Ready())
		must.Contain(t, fmt.Sprint(must.ErrorOf(harness.Client(t, at).Table("Orders").Get(t.Context(), "p", "a"))), "injected for testing")
	}
	console, err := http.Post(dev.Console+"api/accounts/devstoreaccount1/tables", "application/json", strings.NewReader("{}"))
	must.OK(t, err)
	defer console.Body.Close()
	must.Contain(t, string(must.Get(io.ReadAll(console.Body))), `"Orders"`)
	dev.StopCleanly()

	// The cluster has to move, since another program has taken one of its ports.
	taken := must.Get(net.Listen("tcp", dev.Nodes[1].Address))
	defer taken.Close()
	moved := startReadyDev(t, flags...)
	must.Equal(t, contents(t, moved.ConnectionString), "Orders: a b")
}
