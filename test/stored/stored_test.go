// Package stored_test checks that this build opens the data directories in testdata, which earlier builds wrote.
// Never change one. When a release stores something new, add one with:
//
//	go test ./test/stored -run Record -record version-N
package stored_test

import (
	"errors"
	"flag"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"

	"trestle/client"
	"trestle/partition/storetest"
	"trestle/proto/clusterpb"
	"trestle/test/driver"
	"trestle/test/harness"
	"trestle/test/must"
)

func TestMain(m *testing.M) { harness.Main(m) }

var record = flag.String("record", "", "write a new data directory of this `name` to testdata")

const (
	account = "stored"
	// key is these directories' alone.
	key = "c3RvcmVkIHN0b3JlZCBzdG9yZWQgc3RvcmVkIHN0b3JlZCBzdG9yZWQ="
)

func TestEarlierDataDirectoriesOpenWhole(t *testing.T) {
	dirs, err := filepath.Glob("testdata/*/data")
	if err != nil || len(dirs) == 0 {
		t.Fatalf("found %v and %v", dirs, err)
	}
	// A version that stores something new needs a directory of its own.
	if latest := fmt.Sprintf("testdata/version-%d/data", clusterpb.LatestVersion); !slices.Contains(dirs, filepath.FromSlash(latest)) {
		t.Errorf("there is no %s", latest)
	}
	for _, dir := range dirs {
		t.Run(filepath.Base(filepath.Dir(dir)), func(t *testing.T) {
			t.Parallel()
			want := must.ReadFile(t, dir, "..", "contents.txt")
			c := harness.NewCluster(t, harness.Options{})
			n := c.AddNode()
			n.Account, n.Key = account, key
			must.OK(t, os.CopyFS(n.Dir, os.DirFS(dir)))
			wantUnappliedLog(t, n.Dir, want)
			n.StartAndWait()
			must.Equal(t, contents(t, n.Endpoint), want)

			c.Shell().Run("cluster", "upgrade", "--yes")
			c.Shell().Run("account", "create", "another", "--quiet")
			table := harness.Client(t, n.Endpoint).Table("Types")
			_, err := table.Insert(t.Context(), client.Entity{PartitionKey: "new"})
			must.OK(t, errors.Join(err, table.Delete(t.Context(), "new", "", client.AnyETag)))
			n.Kill()
			n.StartAndWait()
			must.Equal(t, contents(t, n.Endpoint), want)
		})
	}
}

// wantUnappliedLog checks that some entities are only in the Raft log, and that some are not.
func wantUnappliedLog(t *testing.T, dir, contents string) {
	t.Helper()
	applied := storetest.CountEntities(t, dir)
	if all := strings.Count(contents, "\nentity "); applied == 0 || applied >= all {
		t.Fatalf("%d of %d entities are applied", applied, all)
	}
}

// contents is all that a client can see of the account.
func contents(t *testing.T, e harness.Endpoint) string {
	t.Helper()
	var text strings.Builder
	c, azure := harness.Client(t, e), driver.Azure(t, e)
	service, err := azure.GetProperties(t.Context(), nil)
	must.OK(t, err)
	for _, rule := range service.Cors {
		fmt.Fprintf(&text, "cors %s %s\n", *rule.AllowedOrigins, *rule.AllowedMethods)
	}
	for name, err := range c.ListTables(t.Context(), client.TableQuery{}) {
		must.OK(t, err)
		fmt.Fprintf(&text, "table %s\n", name)
		policies, err := azure.NewClient(name).GetAccessPolicy(t.Context(), nil)
		must.OK(t, err)
		for _, p := range policies.SignedIdentifiers {
			fmt.Fprintf(&text, "policy %s %s %d\n", *p.ID, *p.AccessPolicy.Permission, p.AccessPolicy.Expiry.Unix())
		}
		for e, err := range c.Table(name).Query(t.Context(), client.Query{}) {
			must.OK(t, err)
			fmt.Fprintf(&text, "entity %+q %+q %s", e.PartitionKey, e.RowKey, e.ETag)
			for _, p := range e.Properties {
				fmt.Fprintf(&text, " %s=%T:%+q", p.Name, p.Value, fmt.Sprint(p.Value))
			}
			text.WriteString("\n")
		}
		describe(t, &text, c.Table(name))
	}
	return text.String()
}

// describe adds nothing for a table that is like Azure's.
func describe(t *testing.T, text *strings.Builder, table *client.Table) {
	t.Helper()
	d, err := table.Describe(t.Context())
	if must.OK(t, err); d.ExtendedTypes || d.IgnorePropertyCase {
		fmt.Fprintf(text, "options %v %v, expiry %v %q\n", d.ExtendedTypes, d.IgnorePropertyCase, d.Expiry.TimeToLive, d.Expiry.Property)
	}
	for _, index := range d.Indexes {
		must.OK(t, table.WaitForIndex(t.Context(), index.Property, nil))
		fmt.Fprintf(text, "index %s", index.Property)
		for e, err := range table.Query(t.Context(), client.Query{OrderBy: index.Property + " desc"}) {
			must.OK(t, err)
			fmt.Fprintf(text, " %+q", e.PartitionKey)
		}
		text.WriteString("\n")
	}
}

// fillExtended makes a table with its own rules, an index, and entities that expired under a rule that is gone.
func fillExtended(t *testing.T, e harness.Endpoint, name string) {
	t.Helper()
	c, ctx := harness.Client(t, e), t.Context()
	must.OK(t, c.CreateTableWith(ctx, name, client.TableOptions{ExtendedTypes: true, IgnorePropertyCase: true}))
	table := c.Table(name)
	must.OK(t, errors.Join(table.CreateIndex(ctx, "Value", nil), table.SetExpiry(ctx, client.Expiry{Property: "Until"})))
	offset := client.DateTimeOffset{Time: time.Date(2001, 2, 3, 4, 5, 6, 0, time.FixedZone("", -90*60))}
	for i, value := range []any{float32(0.1), client.NewDecimal(-1250, 2), offset, int64(7), "text", []byte{0}, true, "deleted", "expired"} {
		e := client.Entity{PartitionKey: fmt.Sprint(i), Properties: []client.Property{{Name: "VALUE", Value: value}}}
		if value == "expired" {
			e.Set("until", offset)
		}
		_, err := table.Insert(ctx, e)
		must.OK(t, err)
	}
	must.OK(t, errors.Join(table.DeletePartition(ctx, "7"), table.SetExpiry(ctx, client.Expiry{Property: "Later"})))
}

func TestRecord(t *testing.T) {
	if *record == "" {
		t.Skip("give -record NAME to add a directory")
	}
	c := harness.StartEmptyNodes(t, harness.Options{Nodes: 1, ServeFlags: []string{"--split-size", "4KiB"}})
	n := c.Nodes[0]
	n.Account, n.Key = account, key
	c.Shell().Run("init", "--replicas", "1", "--account", account, "--account-key-file", must.TempFile(t, key))
	n.WaitReady()
	fill(t, n.Endpoint, "Types")
	n.WaitForLog("step=split")
	fillExtended(t, n.Endpoint, "Extended")
	c.Shell().Run("account", "limit", account, "100000")
	_, err := driver.Azure(t, n.Endpoint).SetProperties(t.Context(), aztables.ServiceProperties{Cors: []*aztables.CorsRule{{
		AllowedOrigins: new("https://example.com"), AllowedMethods: new("GET"), AllowedHeaders: new(""), ExposedHeaders: new(""), MaxAgeInSeconds: new(int32(5)),
	}}}, nil)
	must.OK(t, err)
	n.Stop()

	// Applied state is not synced, so a power cut may leave an earlier copy of it. The seals would take that for damage, so they go too.
	state, earlier := filepath.Join(n.Dir, "store", "state"), t.TempDir()
	must.OK(t, os.CopyFS(earlier, os.DirFS(state)))
	n.StartAndWait()
	fill(t, n.Endpoint, "Deleted")
	must.OK(t, harness.Client(t, n.Endpoint).DeleteTable(t.Context(), "Deleted"))
	fill(t, n.Endpoint, "Unapplied")
	fillExtended(t, n.Endpoint, "ExtendedUnapplied")
	want := contents(t, n.Endpoint)
	n.Kill()
	must.OK(t, errors.Join(os.RemoveAll(state), os.CopyFS(state, os.DirFS(earlier)), os.Remove(filepath.Join(n.Dir, "store", "SEALS"))))
	wantUnappliedLog(t, n.Dir, want)

	to := filepath.Join("testdata", *record)
	must.OK(t, os.CopyFS(filepath.Join(to, "data"), os.DirFS(n.Dir)))
	must.WriteFile(t, filepath.Join(to, "contents.txt"), want)
}

// fill makes a table with every type, awkward keys, and every kind of write.
func fill(t *testing.T, e harness.Endpoint, name string) {
	t.Helper()
	c := harness.Client(t, e)
	must.OK(t, c.CreateTable(t.Context(), name))
	_, err := driver.Azure(t, e).NewClient(name).SetAccessPolicy(t.Context(), &aztables.SetAccessPolicyOptions{TableACL: []*aztables.SignedIdentifier{{
		ID: new("readers"), AccessPolicy: &aztables.AccessPolicy{Permission: new("r"), Start: new(time.Unix(0, 0)), Expiry: new(time.Unix(4e9, 0))},
	}}})
	must.OK(t, err)
	for i, partition := range []string{"", "a", "it's", "é", "\uffee", "😀", "007", "z z"} {
		row := func(rowKey string, properties ...client.Property) client.Entity {
			return client.Entity{PartitionKey: partition, RowKey: rowKey, Properties: properties}
		}
		full := row("")
		for j, value := range []any{
			strings.Repeat("text\x00😀", 40), "", true, int32(math.MinInt32 + i), int64(math.MaxInt64 - i), 0.1, math.Inf(-1), math.NaN(),
			time.Date(1601+i*1000, 1, 2, 3, 4, 5, 600, time.UTC), client.GUID{byte(i), 15: 0xff}, []byte{0, 0xff, byte(i)}, []byte{},
		} {
			full.Set(fmt.Sprint("P", j), value)
		}
		one, two := client.Property{Name: "One", Value: int32(1)}, client.Property{Name: "Two", Value: "2"}
		for _, batch := range [][]client.Operation{
			{client.Insert(full), client.Insert(row("merged", one)), client.InsertOrReplace(row("replaced", one)), client.InsertOrMerge(row("gone"))},
			{client.Merge(row("merged", two), client.AnyETag), client.Replace(row("replaced", two), client.AnyETag), client.Delete(partition, "gone", client.AnyETag)},
		} {
			_, err := c.Table(name).Batch(t.Context(), batch...)
			must.OK(t, err)
		}
		if _, err := c.Table(name).Insert(t.Context(), row("merged")); !errors.Is(err, client.ErrEntityExists) {
			t.Fatalf("a second insert got %v", err)
		}
	}
}
