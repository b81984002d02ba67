// Package stored_test checks that this build opens the data directories in testdata, which earlier builds wrote.
// Never change one. When a release stores something new, add one with:
//
//	go test ./test/stored -run Record -record version-N
package stored_test

import (
	"encoding/base64"
	"errors"
	"flag"
	"fmt"
	"io/fs"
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
			returnToRecording(t, n, filepath.Dir(dir))
			n.StartAndWait()
			must.Equal(t, contents(t, n.Endpoint), want)

			if trail, err := os.ReadFile(filepath.Join(dir, "..", "audit.jsonl")); err == nil {
				must.Equal(t, trailOf(c), string(trail))
				reader := n.Endpoint
				reader.Key = readerKey
				reader.Shell(t).Run("query", "Types")
				reader.Shell(t).Refuses("needs the role owner", "table", "delete", "Types", "--yes")
			}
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

var readerKey = base64.StdEncoding.EncodeToString([]byte("the named key of a stored directory"))

// trailOf has records from the state, and records that only the log holds.
func trailOf(c *harness.Cluster) string {
	return c.Shell().Run("audit", "--json", "--table", "Types") + "\n" + c.Shell().Run("audit", "--json", "--table", "Deleted") + "\n"
}

// returnToRecording sets the node's clock to a minute after the recording, if that has a time.txt. History would age out otherwise.
func returnToRecording(t *testing.T, n *harness.Node, recording string) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(recording, "time.txt"))
	if errors.Is(err, fs.ErrNotExist) {
		return
	}
	recorded := must.Get(time.Parse(time.RFC3339, string(must.Get(text, err))))
	n.Binary, err = harness.Build("trestle-test-faults", harness.Root, "-tags=faults")
	must.OK(t, err)
	n.Env = []string{"TRESTLE_FAULT_CLOCK_FILE=" + must.TempFile(t, time.Until(recorded.Add(time.Minute)).String())}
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
			fmt.Fprintf(&text, "entity %s\n", spell(&e))
		}
		describe(t, &text, c.Table(name))
	}
	for d, err := range c.ListDeletedTables(t.Context(), "") {
		must.OK(t, err)
		fmt.Fprintf(&text, "deleted %s %d %s %d %d\n", d.Name, d.ID, d.Cause, d.DeletedAt.UnixNano(), d.KeptUntil.UnixNano())
	}
	return text.String()
}

func spell(e *client.Entity) string {
	if e == nil {
		return "none"
	}
	text := fmt.Sprintf("%+q %+q %s", e.PartitionKey, e.RowKey, e.ETag)
	for _, p := range e.Properties {
		text += fmt.Sprintf(" %s=%T:%+q", p.Name, p.Value, fmt.Sprint(p.Value))
	}
	return text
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
		first, _, _ := strings.Cut(index.Property, ",")
		for e, err := range table.Query(t.Context(), client.Query{OrderBy: first + " desc"}) {
			must.OK(t, err)
			fmt.Fprintf(text, " %+q", e.PartitionKey)
		}
		text.WriteString("\n")
	}
	if d.History.Length > 0 {
		fmt.Fprintf(text, "history %v, protected %v\n", d.History.Length, d.Protected)
		describeHistory(t, text, table)
	}
}

// describeHistory adds the whole feed, the size of the table at each change, and what each consumer has yet to read.
func describeHistory(t *testing.T, text *strings.Builder, table *client.Table) {
	t.Helper()
	for change, err := range table.Changes(t.Context(), client.FeedQuery{}) {
		must.OK(t, err)
		size, err := table.Count(t.Context(), client.Query{AsOf: change.Time})
		must.OK(t, err)
		fmt.Fprintf(text, "change %d %s from %s to %s leaves %d\n", change.Time.UnixNano(), change.Kind, spell(change.Old), spell(change.New), size)
	}
	consumers, err := table.Consumers(t.Context())
	must.OK(t, err)
	for _, consumer := range consumers {
		fmt.Fprintf(text, "consumer %s", consumer.Name)
		for change, err := range table.Changes(t.Context(), client.FeedQuery{Cursor: consumer.Cursor}) {
			must.OK(t, err)
			fmt.Fprintf(text, " %s:%s", change.Kind, change.PartitionKey)
		}
		text.WriteString("\n")
	}
}

// fillHistory makes a renamed and protected table, whose history has each kind of change, a truncation and a consumer.
func fillHistory(t *testing.T, e harness.Endpoint, name string) {
	t.Helper()
	c, ctx := harness.Client(t, e), t.Context()
	must.OK(t, c.CreateTable(ctx, "Renamed"))
	table := c.Table("Renamed")
	put := func(value any, partitions ...string) {
		for _, partition := range partitions {
			_, err := table.InsertOrMerge(ctx, client.Entity{PartitionKey: partition, Properties: []client.Property{{Name: "Value", Value: value}}})
			must.OK(t, err)
		}
	}
	put("earlier", "a")
	must.OK(t, table.SetHistory(ctx, 24*time.Hour))
	put("first", "a", "b", "c")
	must.OK(t, errors.Join(table.Consume(ctx, "audit", client.FeedQuery{}, func([]client.Change) error { return nil }), table.Truncate(ctx)))
	put("second", "a", "b", "c", "d")
	put(time.Unix(0, 0), "c")
	must.OK(t, errors.Join(table.Delete(ctx, "a", "", client.AnyETag), table.DeletePartition(ctx, "b"), table.SetExpiry(ctx, client.Expiry{Property: "Value"})))
	must.OK(t, errors.Join(c.RenameTable(ctx, "Renamed", name), c.Table(name).SetProtection(ctx, true)))
}

// fillExtended makes a table with its own rules, indexes, a transaction, and entities that expired under a rule that is gone.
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
	_, err := table.Apply(ctx, client.Patch("1", "").Add("value", 2).Set("Patched", true).Remove("Other").If("Value lt 0").ReturnNew())
	must.OK(t, errors.Join(err, table.CreateIndex(ctx, "Moved,Value", nil)))
	var moves []client.Operation
	for i := range 7 {
		moves = append(moves, client.Patch(fmt.Sprint(i), "").In(name).Add("Moved", i%2))
	}
	_, err = c.Transact(ctx, append(moves, client.Check("absent", "").In("Types").IfAbsent())...)
	must.OK(t, errors.Join(err, table.DeletePartition(ctx, "7"), table.SetExpiry(ctx, client.Expiry{Property: "Later"})))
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
	n.Stop()
	splitting := n.ServeFlags
	n.ServeFlags = []string{"--merge-after", "1s"}
	n.StartAndWait()
	n.WaitForLog("step=merge")
	n.Stop()
	n.ServeFlags = splitting
	n.StartAndWait()
	fillExtended(t, n.Endpoint, "Extended")
	fillHistory(t, n.Endpoint, "History")
	n.WaitForLog("step=split")
	c.Shell().Run("account", "limit", account, "100000")
	c.Shell().Run("key", "create", account, "reports", "--role", "reader", "--key-file", must.TempFile(t, readerKey))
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
	_, err = harness.Client(t, n.Endpoint).DeleteTableWith(t.Context(), "Deleted", client.DeleteOptions{Purge: true})
	must.OK(t, err)
	fill(t, n.Endpoint, "Unapplied")
	fillExtended(t, n.Endpoint, "ExtendedUnapplied")
	fillHistory(t, n.Endpoint, "HistoryUnapplied")
	want, trail := contents(t, n.Endpoint), trailOf(c)
	n.Kill()
	must.OK(t, errors.Join(os.RemoveAll(state), os.CopyFS(state, os.DirFS(earlier)), os.Remove(filepath.Join(n.Dir, "store", "SEALS"))))
	wantUnappliedLog(t, n.Dir, want)

	to := filepath.Join("testdata", *record)
	must.OK(t, os.CopyFS(filepath.Join(to, "data"), os.DirFS(n.Dir)))
	must.WriteFile(t, filepath.Join(to, "audit.jsonl"), trail)
	must.WriteFile(t, filepath.Join(to, "contents.txt"), want)
	must.WriteFile(t, filepath.Join(to, "time.txt"), time.Now().UTC().Format(time.RFC3339))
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
