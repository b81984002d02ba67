package cli_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"trestle/client"
	"trestle/test/driver"
	"trestle/test/harness"
	"trestle/test/internal/ledger"
	"trestle/test/must"
)

// succeed runs a command that must succeed, and returns its standard output without the final newline.
func succeed(t *testing.T, env []string, args ...string) string {
	t.Helper()
	stdout, stderr, err := run(t, env, args...)
	if err != nil {
		t.Fatalf("trestle %q: %v; it printed:\n%s%s", args, err, stdout, stderr)
	}
	return strings.TrimSuffix(stdout, "\n")
}

func connect(t *testing.T, connectionString string) *client.Client {
	t.Helper()
	c, err := client.New(connectionString, client.WithRetryTime(0))
	must.OK(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func as(n *harness.Node, account, key string) harness.Endpoint {
	e := n.Endpoint
	e.Account, e.Key = account, key
	return e
}

func keysOf(t *testing.T, o operator, account string) []string {
	t.Helper()
	var shown struct{ Keys []string }
	must.OK(t, json.Unmarshal([]byte(succeed(t, o.env, "account", "keys", account, "--json")), &shown))
	return shown.Keys
}

func wantKeyEverywhere(t *testing.T, c *harness.Cluster, account, key string, works bool) {
	t.Helper()
	for _, n := range c.Nodes {
		for _, d := range driver.Both(t, as(n, account, key)) {
			if _, err := d.ListTables(t.Context(), client.TableQuery{}); works && err != nil || !works && driver.Code(err) != "AuthenticationFailed" {
				t.Errorf("%v answers %v to a key that should work: %v", d, err, works)
			}
		}
	}
}

func TestAnAccountsLife(t *testing.T) {
	t.Parallel()
	c, other, o := startFilled(t, harness.Options{})
	connection := succeed(t, o.env, "account", "create", "shop")
	writeNote(t, connection, nil)
	wantNote(t, connection)
	wantRefusal(t, `"shop" already exists`, o.env, "account", "create", "shop")
	wantRefusal(t, "3 to 24 lower-case", o.env, "account", "create", "My/Shop")
	wantRefusal(t, "development account", o.env, "account", "create", "devstoreaccount1")
	wantRefusal(t, `no account "absent"`, o.env, "account", "keys", "absent")
	wantRefusal(t, `no account "absent"`, o.env, "account", "limit", "absent", "5")
	if got := strings.Join(strings.Fields(succeed(t, o.env, "account", "list")), " "); !strings.HasSuffix(got, "shop 1 - active testaccount 1 - active") {
		t.Errorf("the list is %q", got)
	}

	// Clients of the second key notice nothing while the first is replaced.
	old := keysOf(t, o, "shop")
	second := driver.REST(t, as(c.Nodes[1], "shop", old[1]))
	book := ledger.New(t, second, "ledger")
	writer := book.StartWriter(second)
	writer.Await(3)
	wantRefusal(t, "--yes", o.env, "account", "rotate", "shop", "--key", "1")
	wantRefusal(t, "--key must be", o.env, "account", "rotate", "shop", "--yes")
	wantRefusal(t, "has that key already", o.env, "account", "rotate", "shop", "--key", "1", "--yes", "--key-file", writeFile(t, t.TempDir(), "key", old[1]))
	wantKeyEverywhere(t, c, "shop", old[0], true)
	wantNote(t, succeed(t, o.env, "account", "rotate", "shop", "--key", "1", "--yes"))
	wantKeyEverywhere(t, c, "shop", old[0], false)
	wantKeyEverywhere(t, c, "shop", succeed(t, o.env, "account", "keys", "shop", "--key", "1"), true)
	writer.Await(3)
	must.OK(t, writer.Stop())
	book.Verify(second)

	wantRefusal(t, "would delete 2 tables", o.env, "account", "delete", "shop")
	wantText(t, succeed(t, o.env, "account", "delete", "shop", "--yes"), "2 tables")
	wantKeyEverywhere(t, c, "shop", old[1], false)
	chosen := harness.NewKey()
	if out := succeed(t, o.env, "account", "create", "shop", "--quiet", "--key-file", writeFile(t, t.TempDir(), "key", chosen+"\n")); out != "" {
		t.Errorf("--quiet printed %q", out)
	}
	if page, err := driver.GRPC(t, as(c.Nodes[2], "shop", chosen)).ListTables(t.Context(), client.TableQuery{}); err != nil || len(page.Names) > 0 {
		t.Errorf("a new account of the old name has the tables %v, and %v", page.Names, err)
	}
	other.Verify(driver.GRPC(t, c.Nodes[0].Endpoint))
	for _, n := range c.Nodes {
		if log := n.Log(); slices.ContainsFunc(append(old, chosen), func(key string) bool { return strings.Contains(log, key) }) {
			t.Errorf("node %d logged a key", n.Index)
		}
	}
}

func TestARateLimitHoldsOneAccountAlone(t *testing.T) {
	t.Parallel()
	c, other, o := startFilled(t, harness.Options{})
	succeed(t, o.env, "account", "create", "shop", "--rate-limit", "1")
	key := keysOf(t, o, "shop")[0]
	for _, n := range c.Nodes {
		for _, d := range driver.Both(t, as(n, "shop", key)) {
			must.Eventually(t, d.String()+" to refuse", func() error {
				if _, err := d.ListTables(t.Context(), client.TableQuery{}); err == nil || !strings.Contains(err.Error(), "limit of 1 requests a second") {
					return errors.Join(errors.New("it did not"), err)
				}
				return nil
			})
		}
	}
	other.MustWrite(driver.GRPC(t, c.Nodes[0].Endpoint), 20)
	succeed(t, o.env, "account", "limit", "shop", "0")
	for range 3 {
		wantKeyEverywhere(t, c, "shop", key, true)
	}
}

func TestTenThousandTables(t *testing.T) {
	t.Parallel()
	const tables = 10_000
	c := harness.StartCluster(t, harness.Options{Nodes: 1, InitFlags: []string{"--replicas", "1"}})
	o, n := operatorOf(t, c), c.Nodes[0]
	shop := connect(t, succeed(t, o.env, "account", "create", "shop"))
	var want []string
	var group errgroup.Group
	group.SetLimit(200)
	for i := range tables {
		name := fmt.Sprintf("table%05d", i)
		want = append(want, name)
		group.Go(func() error {
			if err := shop.CreateTable(t.Context(), name); err != nil {
				return err
			}
			_, err := shop.Table(name).Insert(t.Context(), client.Entity{PartitionKey: "p", RowKey: name})
			return err
		})
	}
	must.OK(t, group.Wait())

	n.Kill()
	n.Start()
	n.WaitReady()
	shop = connect(t, succeed(t, o.env, "account", "keys", "shop", "--connection-string"))
	var got []string
	for name, err := range shop.ListTables(t.Context(), client.TableQuery{}) {
		must.OK(t, err)
		got = append(got, name)
		group.Go(func() error {
			_, err := shop.Table(name).Get(t.Context(), "p", name)
			return err
		})
	}
	must.OK(t, group.Wait())
	if !slices.Equal(got, want) {
		t.Fatalf("listed %d tables, want %d in order", len(got), tables)
	}
	wantText(t, succeed(t, o.env, "account", "delete", "shop", "--yes"), "10000 tables")
	if list := succeed(t, o.env, "account", "list"); strings.Contains(list, "shop") {
		t.Errorf("the account is still listed:\n%s", list)
	}
	o.await("the entities to be gone", func(s status) bool { return s.Health == "healthy" && s.Size == 0 })
}

func TestTheFailoverListIsPrintedOnlyOnRequest(t *testing.T) {
	t.Parallel()
	c := harness.StartEmptyNodes(t, harness.Options{})
	join := strings.Join(c.Addresses(), ",")
	env := append(c.Env(), "TRESTLE_JOIN="+join)
	first := initialize(t, env, "--grpc-endpoints")
	c.WaitReady()
	writeNote(t, first, nil)
	sign := func(flags ...string) string {
		return succeed(t, nil, append([]string{"sas", "table", "notes", "-o", "connection-string", "--connection-string", first}, flags...)...)
	}
	listing := []string{first, succeed(t, env, "account", "keys", "trestle", "--grpc-endpoints"), sign("--grpc-endpoints")}
	for _, connection := range append(listing,
		succeed(t, env, "account", "create", "shop", "--grpc-endpoints"),
		succeed(t, env, "account", "rotate", "shop", "--key", "2", "--yes", "--grpc-endpoints"),
	) {
		wantText(t, connection, ";GrpcEndpoint=", c.Nodes[0].GRPC(), c.Nodes[1].GRPC(), c.Nodes[2].GRPC())
	}
	for _, connection := range []string{
		sign(), succeed(t, env, "account", "keys", "trestle", "--connection-string"),
		succeed(t, env, "account", "create", "plain"), succeed(t, env, "account", "rotate", "plain", "--key", "2", "--yes"),
	} {
		if strings.Contains(connection, "GrpcEndpoint") {
			t.Errorf("some of Azure's SDKs would refuse %s", connection)
		}
	}

	c.Nodes[0].Kill()
	for _, connection := range listing {
		wantNote(t, connection)
	}
}
