package cli_test

import (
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
	"trestle/test/internal/note"
	"trestle/test/must"
)

func connect(t *testing.T, connectionString string) *client.Client {
	return harness.Connect(t, connectionString, client.WithRetryTime(0))
}

func keysOf(sh harness.Shell, account string) []string {
	return harness.JSON[struct{ Keys []string }](sh, "account", "keys", account).Keys
}

func as(n *harness.Node, account, key string) harness.Endpoint {
	e := n.Endpoint
	e.Account, e.Key = account, key
	return e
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
	connection := o.Run("account", "create", "shop")
	note.Write(t, connection, nil)
	note.Want(t, connection)
	o.Refuses(`"shop" already exists`, "account", "create", "shop")
	o.Refuses("3 to 24 lower-case", "account", "create", "My/Shop")
	o.Refuses("development account", "account", "create", "devstoreaccount1")
	o.Refuses(`no account "absent"`, "account", "keys", "absent")
	o.Refuses(`no account "absent"`, "account", "limit", "absent", "5")
	if got := strings.Join(strings.Fields(o.Run("account", "list")), " "); !strings.HasSuffix(got, "shop 1 - active testaccount 1 - active") {
		t.Errorf("the list is %q", got)
	}

	// Clients of the second key notice nothing while the first is replaced.
	old := keysOf(o, "shop")
	second := driver.REST(t, as(c.Nodes[1], "shop", old[1]))
	book := ledger.New(t, second, "ledger")
	writer := book.StartWriter(second)
	writer.Await(3)
	o.Refuses("--yes", "account", "rotate", "shop", "--key", "1")
	o.Refuses("--key must be", "account", "rotate", "shop", "--yes")
	o.Refuses("has that key already", "account", "rotate", "shop", "--key", "1", "--yes", "--key-file", must.TempFile(t, old[1]))
	wantKeyEverywhere(t, c, "shop", old[0], true)
	note.Want(t, o.Run("account", "rotate", "shop", "--key", "1", "--yes"))
	wantKeyEverywhere(t, c, "shop", old[0], false)
	wantKeyEverywhere(t, c, "shop", o.Run("account", "keys", "shop", "--key", "1"), true)
	writer.Await(3)
	must.OK(t, writer.Stop())
	book.Verify(second)

	o.Refuses("would delete 2 tables", "account", "delete", "shop")
	must.Contain(t, o.Run("account", "delete", "shop", "--yes"), "2 tables")
	wantKeyEverywhere(t, c, "shop", old[1], false)
	chosen := harness.NewKey()
	if out := o.Run("account", "create", "shop", "--quiet", "--key-file", must.TempFile(t, chosen+"\n")); out != "" {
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
	o.Run("account", "create", "shop", "--rate-limit", "1")
	key := keysOf(o, "shop")[0]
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
	o.Run("account", "limit", "shop", "0")
	for range 3 {
		wantKeyEverywhere(t, c, "shop", key, true)
	}
}

func TestTenThousandTables(t *testing.T) {
	t.Parallel()
	const tables = 10_000
	c := harness.StartCluster(t, harness.Options{Nodes: 1, InitFlags: []string{"--replicas", "1"}})
	o, n := c.Shell(), c.Nodes[0]
	shop := connect(t, o.Run("account", "create", "shop"))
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
	n.StartAndWait()
	shop = connect(t, o.Run("account", "keys", "shop", "--connection-string"))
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
	must.Contain(t, o.Run("account", "delete", "shop", "--purge", "--yes"), "10000 tables")
	if list := o.Run("account", "list"); strings.Contains(list, "shop") {
		t.Errorf("the account is still listed:\n%s", list)
	}
	o.AwaitStatus("the entities to be gone", func(s harness.Status) bool { return s.Health == "healthy" && s.Size == 0 })
}

func TestTheFailoverListIsPrintedOnlyOnRequest(t *testing.T) {
	t.Parallel()
	c := harness.StartEmptyNodes(t, harness.Options{})
	sh := c.Shell()
	first := initialize(t, sh, "--grpc-endpoints")
	c.WaitReady()
	note.Write(t, first, nil)
	sign := func(flags ...string) string {
		return harness.NewShell(t).Run(append([]string{"sas", "table", "notes", "-o", "connection-string", "--connection-string", first}, flags...)...)
	}
	listing := []string{first, sh.Run("account", "keys", "trestle", "--grpc-endpoints"), sign("--grpc-endpoints")}
	for _, connection := range append(listing,
		sh.Run("account", "create", "shop", "--grpc-endpoints"),
		sh.Run("account", "rotate", "shop", "--key", "2", "--yes", "--grpc-endpoints"),
	) {
		must.Contain(t, connection, ";GrpcEndpoint=", c.Nodes[0].GRPC(), c.Nodes[1].GRPC(), c.Nodes[2].GRPC())
	}
	for _, connection := range []string{
		sign(), sh.Run("account", "keys", "trestle", "--connection-string"),
		sh.Run("account", "create", "plain"), sh.Run("account", "rotate", "plain", "--key", "2", "--yes"),
	} {
		if strings.Contains(connection, "GrpcEndpoint") {
			t.Errorf("some of Azure's SDKs would refuse %s", connection)
		}
	}

	c.Nodes[0].Kill()
	for _, connection := range listing {
		note.Want(t, connection)
	}
}
