package copying

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"

	"trestle/client"
	"trestle/test/driver"
	"trestle/test/harness"
	"trestle/test/must"
)

func startPair(t *testing.T) (source, target node, c copier) {
	t.Helper()
	t.Parallel()
	source, target = startNode(t), startNode(t)
	return source, target, newCopier(t, source.ConnectionString(), target.ConnectionString())
}

func TestEverythingIsCopiedExactly(t *testing.T) {
	source, target, c := startPair(t)
	tables := map[string][]client.Entity{
		"Awkward": awkward(), "empty": nil, "numbered": numbered(0, 1500),
		// Three of the first kind are too much for a batch, and so are two of the second, whose JSON is six times its text.
		"large": append(large("binary", 4, 16, fullBinary), large("text", 2, 16, strings.Repeat("\x01", 32_700))...),
	}
	for name, entities := range tables {
		source.put(t, name, entities...)
	}
	policies := []*aztables.SignedIdentifier{policy("<readers> & 'others'", "r"), {ID: new("bare")}}
	setPolicies(t, source.Endpoint, "empty", policies...)

	if got := c.run(0, "--verify").says("new Timestamp", "numbered: copied 1500 entities", "of 4 tables, and found no difference"); got.Stdout != "" {
		t.Errorf("the standard output has %q", got.Stdout)
	}
	target.wantTables(t, "Awkward", "empty", "large", "numbered")
	for name, entities := range tables {
		target.want(t, name, entities)
	}
	wantPolicies(t, target.Endpoint, "empty", policies...)
	if left, err := os.ReadDir(c.checkpoints); err != nil || len(left) > 0 {
		t.Errorf("a finished copy left %v and %v", left, err)
	}
	c.run(1).says("already has entities in Awkward, large, numbered")
}

func TestOnlyOverwriteTouchesATableWithEntities(t *testing.T) {
	source, target, c := startPair(t)
	source.put(t, "first", driver.Row("p", "r"))
	source.put(t, "last", awkward()...)
	setPolicies(t, source.Endpoint, "last", policy("shared", "r"))
	same, own := awkward()[0], driver.Row("values", "00 is only here")
	stale := []client.Entity{same, own}
	for i, e := range awkward()[1:] {
		if i%3 != 0 {
			stale = append(stale, driver.Row(e.PartitionKey, e.RowKey, "Stale", true))
		}
	}
	target.put(t, "last", stale...)
	before, err := target.Table("last").Get(t.Context(), same.PartitionKey, same.RowKey)
	must.OK(t, err)

	c.run(1).says("nothing was copied", "already has entities in last", "--overwrite")
	target.wantTables(t, "last")
	target.want(t, "last", stale)
	wantPolicies(t, target.Endpoint, "last")

	setPolicies(t, target.Endpoint, "last", policy("own", "a"), policy("shared", "raud"))
	c.run(0, "--overwrite")
	target.want(t, "last", append(awkward(), own))
	wantPolicies(t, target.Endpoint, "last", policy("own", "a"), policy("shared", "r"))
	if after, err := target.Table("last").Get(t.Context(), same.PartitionKey, same.RowKey); err != nil || after.ETag != before.ETag {
		t.Errorf("an equal entity went from the ETag %s to %s, with %v", before.ETag, after.ETag, err)
	}
}

func TestTheTargetsPoliciesAreNotLost(t *testing.T) {
	source, target, c := startPair(t)
	source.put(t, "orders", driver.Row("p", "r"))
	target.put(t, "orders")
	setPolicies(t, source.Endpoint, "orders", policy("a", "r"))
	setPolicies(t, target.Endpoint, "orders", policy("a", "u"))
	c.run(1).says(`a different access policy named "a"`)
	setPolicies(t, target.Endpoint, "orders", policy("b", "r"), policy("c", "r"), policy("d", "r"), policy("e", "r"), policy("f", "r"))
	c.run(1, "--overwrite").says("6 access policies")
	target.want(t, "orders", nil)
}

func TestATableIsNotCopiedOntoItself(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.put(t, "orders", driver.Row("p", "r"))
	newCopier(t, n.ConnectionString(), sas(t, n.Endpoint, "account")).run(1, "--overwrite").says("the same account")
	alias := behindProxy(t, n.Endpoint, passOn)
	newCopier(t, n.ConnectionString(), alias.ConnectionString()).run(1, "--overwrite").says("the same table")
	newCopier(t, n.ConnectionString(), alias.ConnectionString()).run(0, "--verify-only").says("orders: warning: the source and the target are the same table")
}

func TestSignaturesDoWhatTheyCan(t *testing.T) {
	source, target, c := startPair(t)
	entities := numbered(0, 300)
	source.put(t, "orders", entities...)
	source.put(t, "others", entities...)

	c.from, c.to = sas(t, source.Endpoint, "table", "orders", "--start-pk", "p000001"), sas(t, target.Endpoint, "table", "orders", "--permissions", "ra")
	c.run(1).says("a table SAS cannot create a table")
	c.run(1, "--table", "others").says(`the source's SAS is only for the table "orders"`)
	target.put(t, "orders")
	c.run(0, "--verify").says("Only the table orders", "Access policies are left out", "only a range of keys")
	target.want(t, "orders", entities[100:])

	c.from, c.to = sas(t, source.Endpoint, "account", "--permissions", "r"), sas(t, target.Endpoint, "account", "--permissions", "ru")
	c.run(1).says("list the tables, which --table avoids", "403")
	c.run(1, "--table", "others").says("table others: create it: the target answered 403")
	c.from, c.to = sas(t, source.Endpoint, "account", "--permissions", "rl"), sas(t, target.Endpoint, "account", "--permissions", "rca")
	c.run(0, "--overwrite", "--verify").says("Access policies are left out")
	target.want(t, "orders", entities)
	target.want(t, "others", entities)
}

func TestBadInputIsExplained(t *testing.T) {
	source, target, c := startPair(t)
	source.put(t, "orders", driver.Row("p", "r"))
	for want, args := range map[string][]string{
		"table absent: the source answered 404 TableNotFound": {"--table", "orders,absent"},
		"is not a table's name":                               {"--table", "orders()?$top=1"},
		"no terminal to ask on: give --yes":                   {"--mirror"},
		"give --finish-file":                                  {"--follow", "--yes"},
		"--overlap needs --follow":                            {"--overlap", "1s"},
		"--interval must be more than 0":                      {"--follow", "--yes", "--finish-file", "f", "--interval", "0"},
		"--json prints differences":                           {"--json"},
		"--rename takes OLD=NEW":                              {"--rename", "orders"},
		"not among the tables to copy":                        {"--rename", "absent=other"},
		`"a-b" is not a table's name for the target`:          {"--rename", "orders=a-b"},
		"--table is empty":                                    {"--table", ""},
		"--parallel must be from 1 to 256":                    {"--parallel", "0"},
		"takes only flags":                                    {c.from},
		"unknown shorthand flag":                              {"-from=" + c.from},
		"--to: connection string":                             {"--to", target.Key},
		"cannot have a query":                                 {"--to", strings.Replace(c.to, target.REST(), target.REST()+"?sig="+target.Key, 1)},
		"none of the others can be":                           {"--verify-only", "--overwrite"},
	} {
		c.run(1, args...).says(want)
	}
	wrongKey, closed := target.Endpoint, target.Endpoint
	wrongKey.Key, closed.Port = "AAAA"+target.Key[4:], harness.Ports(t)
	newCopier(t, c.from, wrongKey.ConnectionString()).run(1).says("the target answered 403 AuthenticationFailed")
	newCopier(t, sas(t, closed, "account"), c.to).run(1).says("the source cannot be reached")
	target.wantTables(t)
}

func TestVerifyNamesEachDifference(t *testing.T) {
	source, target, c := startPair(t)
	common := numbered(0, 300)
	source.put(t, "absent")
	source.put(t, "orders", append(common, driver.Row("p", "lost"), driver.Row("p", "type", "V", 5.0), driver.Row("p", "a", "V", "1", "W", true), driver.Row("p", "b", "V", "2"))...)
	target.put(t, "orders", append(common, driver.Row("p", "\u202eown"), driver.Row("p", "type", "V", int32(5)), driver.Row("p", "a", "V", "2"), driver.Row("p", "b", "V", "1"))...)
	setPolicies(t, source.Endpoint, "orders", policy("readers", "r"))
	want := `absent: the target has no such table
orders: access policy "readers": only in the source
orders: PartitionKey "p", RowKey "a": V is String "1" in the source and String "2" in the target; W is Boolean "true" in the source and absent in the target
orders: PartitionKey "p", RowKey "b": V is String "2" in the source and String "1" in the target
orders: PartitionKey "p", RowKey "lost": only in the source
orders: PartitionKey "p", RowKey "type": V is Double "5.0" in the source and Int32 "5" in the target
orders: PartitionKey "p", RowKey "\u202eown": only in the target
`
	if got := c.run(2, "--verify-only").says("differ").Stdout; got != want {
		t.Errorf("got:\n%swant:\n%s", got, want)
	}
	target.wantTables(t, "orders")

	target.put(t, "absent", common...)
	lines := strings.Split(c.run(2, "--verify-only", "--table", "absent").Stdout, "\n")
	if !slices.Equal(lines[100:], []string{"absent: more entities differ; the source has 0 and the target 300", ""}) {
		t.Errorf("after 100 differences come %q", lines[100:])
	}
}

func TestExtendedTypesAreCopiedOnlyToATableThatTakesThem(t *testing.T) {
	source, target, c := startPair(t)
	extended := client.TableOptions{ExtendedTypes: true}
	entities := []client.Entity{
		driver.Row("p", "1", "Price", client.NewDecimal(-900719925474099310, 2), "Level", float32(0.1)),
		driver.Row("p", "2", "At", client.DateTimeOffset{Time: time.Date(2024, 5, 17, 9, 30, 0, 100, time.FixedZone("", -210*60))}),
	}
	must.OK(t, source.CreateTableWith(t.Context(), "ledger", extended))
	source.put(t, "ledger", entities...)

	c.run(1, "--no-settings").says(`RowKey "1"`, "made with extended types")
	c.run(1).says("keeps the options that it was made with", `RowKey "1"`, "made with extended types")
	target.want(t, "ledger", nil)

	must.OK(t, target.DeleteTable(t.Context(), "ledger"))
	must.OK(t, target.CreateTableWith(t.Context(), "ledger", extended))
	c.run(0, "--verify").says("found no difference")
	target.want(t, "ledger", entities)
}
