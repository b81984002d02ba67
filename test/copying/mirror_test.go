package copying

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"trestle/client"
	"trestle/test/driver"
	"trestle/test/must"
)

func (n node) dropOrders(t *testing.T, entities ...client.Entity) {
	t.Helper()
	for _, e := range entities {
		must.OK(t, must.ErrorOf(n.Table("orders").Batch(t.Context(), client.Delete(e.PartitionKey, e.RowKey, client.AnyETag))))
	}
}

func sortedLines(text string) []string {
	return slices.Sorted(strings.SplitSeq(strings.TrimSpace(text), "\n"))
}

func TestAMirrorReportsWhatItDoes(t *testing.T) {
	source, target, c := startPair(t)
	common := numbered(0, 150)
	wanted := append(slices.Clone(common), driver.Row("p", "new", "V", int64(1)), driver.Row("p", "", "V", "<now>"))
	source.put(t, "orders", wanted...)
	target.put(t, "kept", driver.Row("p", "r"))
	target.put(t, "sales", append(common, driver.Row("p", "", "V", true), driver.Row("p", "old"))...)

	const start = `{"table":"orders","target_table":"sales","difference":`
	lines := []string{
		start + `"different","action":"change","partition_key":"p","row_key":"","source":{"PartitionKey":"p","RowKey":"","V":"<now>"},"target":{"PartitionKey":"p","RowKey":"","V":true}}`,
		start + `"only-in-source","action":"add","partition_key":"p","row_key":"new","source":{"PartitionKey":"p","RowKey":"new","V@odata.type":"Edm.Int64","V":"1"}}`,
		start + `"only-in-target","action":"delete","partition_key":"p","row_key":"old","target":{"PartitionKey":"p","RowKey":"old"}}`,
	}
	noActions := strings.NewReplacer(`"action":"change",`, "", `"action":"add",`, "", `"action":"delete",`, "")
	must.Equal(t, sortedLines(c.run(2, "--verify-only", "--json", "--rename", "orders=sales").Stdout), sortedLines(noActions.Replace(strings.Join(lines, "\n"))))
	mirrored := c.run(0, "--mirror", "--yes", "--json", "--verify", "--rename", "orders=sales").says("orders (as sales): 1 added, 1 changed, 1 deleted.", "found no difference")
	must.Equal(t, sortedLines(mirrored.Stdout), lines)
	target.want(t, "sales", wanted)
	target.wantTables(t, "kept", "sales")

	// Every awkward key can be deleted, and there is no limit on the lines.
	target.put(t, "sales", awkward()...)
	must.Equal(t, len(sortedLines(c.run(0, "--mirror", "--yes", "--json", "--rename", "ORDERS=sales").Stdout)), len(awkward()))
	target.want(t, "sales", wanted)
	if left, err := os.ReadDir(c.checkpoints); err != nil || len(left) > 0 {
		t.Errorf("a finished mirror left %v and %v", left, err)
	}

	c.from = sas(t, source.Endpoint, "table", "orders", "--start-pk", "p000001")
	c.run(1, "--mirror", "--yes", "--rename", "orders=sales").says("would delete the entities outside it")
}

func TestFollowingIsExactAfterAKill(t *testing.T) {
	source, target, c := startPair(t)
	entities := append(numbered(0, 300), awkward()...)
	source.put(t, "orders", entities...)
	var wholeReads atomic.Int64
	c.from = behindProxy(t, source.Endpoint, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if q := r.URL.Query(); strings.HasSuffix(r.URL.Path, "orders()") && !q.Has("$select") && !q.Has("$filter") && q.Get("$top") != "1" {
			wholeReads.Add(1)
		}
		server.ServeHTTP(w, r)
	}).ConnectionString()
	done := filepath.Join(t.TempDir(), "done")
	follow := []string{"--follow", "--yes", "--finish-file", done, "--interval", "20ms"}

	p := c.shell().Start(c.command(follow...)...)
	p.WaitForLog("Caught up, and following. To finish, stop the source's writers and create the file")
	c.run(1, follow...).says("running already")
	entities[0].Set("Followed", true)
	source.put(t, "orders", entities[0])
	p.Eventually("the change to arrive", func() error {
		e, err := target.Table("orders").Get(t.Context(), entities[0].PartitionKey, entities[0].RowKey)
		if err == nil && e.Get("Followed") == nil {
			return errors.New("the target has the old entity")
		}
		return err
	})
	p.Kill()

	entities[1].Set("Missed", true)
	source.put(t, "orders", entities[1])
	source.dropOrders(t, entities[2])
	target.dropOrders(t, entities[3])
	target.put(t, "orders", driver.Row(entities[4].PartitionKey, entities[4].RowKey), driver.Row("stray", ""))
	wholeReads.Store(0)
	p = c.shell().Start(c.command(follow...)...)
	p.WaitForLog("Caught up")
	source.put(t, "latest", entities[:3]...)
	source.dropOrders(t, entities[5])
	must.WriteFile(t, done, "")
	must.Equal(t, p.Wait(), 0)
	must.Contain(t, p.Log(), "The last pass took", "4 added, ", " changed, 3 deleted.")
	target.want(t, "latest", entities[:3])
	target.want(t, "orders", slices.Concat(entities[:2], entities[3:5], entities[6:]))
	must.Equal(t, wholeReads.Load(), 0)
}

func TestFollowingCountsATrestleTargetInsteadOfListingIt(t *testing.T) {
	source, target, c := startPair(t)
	entities := numbered(0, 50)
	source.put(t, "orders", entities...)
	var listings atomic.Int64
	c.to = behindProxy(t, target.Endpoint, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if q := r.URL.Query(); q.Has("$select") && !q.Has("$filter") {
			listings.Add(1)
		}
		// By this clock, every entity is old.
		w.Header().Set("Date", time.Now().Add(time.Hour).UTC().Format(http.TimeFormat))
		server.ServeHTTP(w, r)
	}).ConnectionString() + "GrpcEndpoint=" + target.GRPC()
	for deleted := range 2 {
		done := filepath.Join(t.TempDir(), "done")
		p := c.shell().Start(c.command("--follow", "--yes", "--finish-file", done, "--interval", "1h")...)
		p.WaitForLog("Caught up")
		listings.Store(0)
		target.dropOrders(t, entities[:deleted]...)
		must.WriteFile(t, done, "")
		must.Equal(t, p.Wait(), 0)
		target.want(t, "orders", entities)
		must.Equal(t, listings.Load(), int64(deleted))
	}
}

func TestScatteredChangesGoToTrestleInGroups(t *testing.T) {
	source, target, c := startPair(t)
	// With this many others, the changes are looked up and not scanned for.
	kept := numbered(0, 4000)
	source.put(t, "orders", kept...)
	var lookups, writes atomic.Int64
	c.from = behindProxy(t, source.Endpoint, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if strings.Contains(r.URL.Query().Get("$filter"), "RowKey eq") {
			lookups.Add(1)
		}
		server.ServeHTTP(w, r)
	}).ConnectionString() + "GrpcEndpoint=" + source.GRPC()
	c.to = behindProxy(t, target.Endpoint, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method != http.MethodGet {
			writes.Add(1)
		}
		server.ServeHTTP(w, r)
	}).ConnectionString() + "GrpcEndpoint=" + target.GRPC()
	var late, stray []client.Entity
	for _, e := range awkward() {
		if e.RowKey == "r" || strings.HasSuffix(e.PartitionKey, "alone") {
			late, stray = append(late, e), append(stray, driver.Row(e.PartitionKey, "stray"))
		}
	}
	done := filepath.Join(t.TempDir(), "done")
	p := c.shell().Start(c.command("--follow", "--yes", "--finish-file", done, "--interval", "1h", "--parallel", "2", "--verify")...)
	p.WaitForLog("Caught up")
	source.put(t, "orders", late...)
	target.put(t, "orders", stray...)
	lookups.Store(0)
	writes.Store(0)
	must.WriteFile(t, done, "")
	must.Equal(t, p.Wait(), 0)
	target.want(t, "orders", append(kept, late...))
	if most := int64(len(late) / 3); lookups.Load() > most || writes.Load() > most {
		t.Errorf("%d changes took %d lookups, and %d writes by REST", 2*len(late), lookups.Load(), writes.Load())
	}

	t.Log("What a transaction can't do is left to REST, which names the entity.")
	must.OK(t, source.CreateTableWith(t.Context(), "prices", client.TableOptions{ExtendedTypes: true}))
	source.put(t, "prices", driver.Row("a", "plain"), driver.Row("b", "exact", "Price", client.NewDecimal(150, 2)))
	target.put(t, "prices")
	c.run(1, "--mirror", "--yes", "--table", "prices").says(`RowKey "exact"`)
	target.want(t, "prices", []client.Entity{driver.Row("a", "plain")})
}

func TestSettingsAreCopiedBetweenTrestles(t *testing.T) {
	source, target, c := startPair(t)
	ctx, options := t.Context(), client.TableOptions{ExtendedTypes: true, IgnorePropertyCase: true, Slots: 4}
	must.OK(t, source.CreateTableWith(ctx, "orders", options))
	entity := driver.Row("p", "r", "Price", client.NewDecimal(150, 2))
	source.put(t, "orders", entity)
	must.OK(t, source.Table("orders").CreateIndex(ctx, "Price", nil))
	must.OK(t, source.Table("orders").CreateIndex(ctx, "Status,Placed", nil))
	must.OK(t, source.Table("orders").SetExpiry(ctx, client.Expiry{TimeToLive: time.Hour}))
	wantSettings := func(n node, table string) {
		t.Helper()
		d := must.Get(n.Table(table).Describe(ctx))
		var indexes []string
		for _, index := range d.Indexes {
			indexes = append(indexes, index.Property)
		}
		must.Equal(t, []any{d.TableOptions, d.Expiry, indexes}, []any{options, client.Expiry{TimeToLive: time.Hour}, []string{"Price", "Status,Placed"}})
	}

	c.from = sas(t, source.Endpoint, "table", "orders", "--permissions", "r")
	c.run(0, "--verify", "--rename", "orders=sales").says("time to live starts again")
	wantSettings(target, "sales")
	// A write that changes nothing still renews a lease.
	c.run(0, "--mirror", "--yes", "--rename", "orders=sales").says("0 added, 0 changed")
	source.put(t, "orders", entity)
	c.run(0, "--mirror", "--yes", "--rename", "orders=sales").says("0 added, 1 changed")

	within := newCopier(t, source.ConnectionString(), source.ConnectionString())
	within.run(0, "--rename", "orders=spare")
	wantSettings(source, "spare")
	within.run(1, "--mirror", "--yes", "--rename", "orders=spare,spare=orders").says("both read and written")
	within.to = behindProxy(t, source.Endpoint, passOn).ConnectionString()
	within.run(1, "--mirror", "--yes", "--rename", "orders=spare,spare=orders").says("both read and written")

	// No rule is set that would delete what the target has.
	c.from = source.ConnectionString()
	source.put(t, "leases")
	must.OK(t, source.Table("leases").SetExpiry(ctx, client.Expiry{Property: "Until"}))
	own := driver.Row("p", "own", "Until", time.Unix(1, 0).UTC())
	target.put(t, "leases", own)
	c.run(0, "--overwrite", "--table", "leases").says("the source's expiry is left out")
	target.want(t, "leases", []client.Entity{own})

	c.to = behindProxy(t, target.Endpoint, passOn).ConnectionString()
	c.run(0, "--table", "leases", "--rename", "leases=plain").says("Options, indexes and expiry are left out", "GrpcEndpoint")
	c.to += "GrpcEndpoint=" + target.GRPC()
	c.run(0, "--table", "leases", "--rename", "leases=plain").says("set the source's expiry")
}
