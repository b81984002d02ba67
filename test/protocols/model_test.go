package protocols

import (
	"flag"
	"slices"
	"strings"
	"testing"
	"time"

	"trestle/client"
	"trestle/test/driver"
	"trestle/test/harness"
	"trestle/test/internal/model"
	"trestle/test/must"
)

var (
	modelSeed  = flag.Uint64("model.seed", 1, "the seed of the model test")
	modelSteps = flag.Int("model.steps", 1000, "how many requests the model test makes of each cluster")
)

func TestRandomRequestsAgreeWithAModel(t *testing.T) {
	t.Parallel()
	for _, ranges := range []string{"1", "16"} {
		t.Run(ranges+" ranges on one node", func(t *testing.T) {
			runModel(t, *modelSteps, harness.StartDev(t, "--in-memory", "--ranges", ranges).Endpoint)
		})
	}
	t.Run("5 ranges on three nodes", func(t *testing.T) {
		nodes := harness.StartCluster(t, harness.Options{InitFlags: []string{"--ranges", "5"}}).Nodes
		runModel(t, *modelSteps/2, nodes[0].Endpoint, nodes[1].Endpoint, nodes[2].Endpoint)
	})
}

const modelTable = "modelled"

// modelRun puts each request to the model, and to a server through a random node and protocol.
type modelRun struct {
	t          *testing.T
	table      model.Table
	source     model.Source
	rest, grpc []driver.Driver
	// latest is each entity's last Timestamp, kept even once it is deleted.
	latest map[[2]string]time.Time
	// seen counts each kind of result, to show that the run was not an idle one.
	seen map[string]int
}

func runModel(t *testing.T, steps int, endpoints ...harness.Endpoint) {
	r := &modelRun{t: t, table: model.Table{}, latest: map[[2]string]time.Time{}, seen: map[string]int{}}
	r.source = model.NewSource(*modelSeed, r.table)
	for _, e := range endpoints {
		r.rest, r.grpc = append(r.rest, driver.REST(t, e)), append(r.grpc, driver.GRPC(t, e))
	}
	must.OK(t, r.grpc[0].CreateTable(t.Context(), modelTable))
	// A neighbour with the same keys shows up any read that strays from its table.
	must.OK(t, r.grpc[0].CreateTable(t.Context(), "neighbour"))
	driver.Store(t, r.grpc[0], "neighbour", driver.Row("a", ""), driver.Row("a", "a"))

	step := 0
	defer func() { t.Logf("-model.seed=%d reached step %d, having seen %v", *modelSeed, step, r.seen) }()
	for ; step < steps; step++ {
		model.Pick(r.source, []func(){r.write, r.write, r.write, r.get, r.query, r.query})()
	}
	driver.WantTable(t, r.rest[0], modelTable, r.table.Query(model.Everything, nil)...)
	for _, result := range []string{"written", "EntityAlreadyExists", "ResourceNotFound", "UpdateConditionNotSatisfied", "found", "further page"} {
		if r.seen[result] == 0 {
			t.Errorf("no request had the result %q", result)
		}
	}
}

// driverFor avoids Azure's SDK where it would have to put an empty PartitionKey in a URL.
func (r *modelRun) driverFor(partitionKeys ...string) driver.Driver {
	if slices.Contains(partitionKeys, "") || r.source.IntN(2) == 0 {
		return model.Pick(r.source, r.grpc)
	}
	return model.Pick(r.source, r.rest)
}

func (r *modelRun) write() {
	ops := r.source.Write()
	d := r.driverFor(ops[0].Entity.PartitionKey, ops[len(ops)-1].Entity.PartitionKey)
	code, culprit := r.table.Check(ops)
	etag, err := d.Write(r.t.Context(), modelTable, ops...)
	if driver.Code(err) != code || len(ops) > 1 && driver.Culprit(err) != culprit {
		r.t.Fatalf("%v: %+v\ngot %v\nwant %q at %d", d, ops, err, code, culprit)
	}
	if err != nil {
		r.seen[code]++
		return
	}
	r.seen["written"]++
	version := client.Version{ETag: etag}
	for _, op := range ops {
		if op.Kind == driver.Delete {
			continue
		}
		key := [2]string{op.Entity.PartitionKey, op.Entity.RowKey}
		if version.Timestamp = timestampOf(r.t, etag); !version.Timestamp.After(r.latest[key]) {
			r.t.Fatalf("%v: the Timestamp of %q went from %v to %v", d, key, r.latest[key], version.Timestamp)
		}
		r.latest[key] = version.Timestamp
	}
	r.table.Apply(ops, version)
}

func (r *modelRun) get() {
	partitionKey, rowKey := r.source.Key(), r.source.Key()
	d := r.driverFor(partitionKey)
	want, exists := r.table.Get(partitionKey, rowKey)
	got, err := d.Get(r.t.Context(), modelTable, partitionKey, rowKey)
	if !exists && driver.Code(err) == "ResourceNotFound" {
		return
	}
	if diff := driver.Diff([]client.Entity{want}, []client.Entity{got}); err != nil || diff != "" {
		r.t.Fatalf("%v: get %q, %q: error %v (-want +got):\n%s", d, partitionKey, rowKey, err, diff)
	}
	r.seen["found"]++
}

// query changes the node and the page size from one page to the next, as a token allows.
func (r *modelRun) query() {
	filter, drivers := r.source.Filter(), model.Pick(r.source, [][]driver.Driver{r.rest, r.grpc})
	q := client.Query{Filter: filter.Text, Select: r.source.Select()}
	want := r.table.Query(filter, q.Select)
	var got []client.Entity
	for pages := 1; ; pages++ {
		q.PageSize = model.Pick(r.source, []int{1, 2, 3, 10, 50, 1000})
		d := model.Pick(r.source, drivers)
		page, err := d.Query(r.t.Context(), modelTable, q)
		if err != nil || len(page.Entities) > q.PageSize || pages > len(r.table)+1 {
			r.t.Fatalf("%v: page %d of %#v has %d entities, and the error %v", d, pages, q, len(page.Entities), err)
		}
		if got, q.Token = append(got, page.Entities...), page.Next; q.Token == "" {
			break
		}
		r.seen["further page"]++
	}
	if diff := driver.Diff(want, got); diff != "" {
		r.t.Fatalf("%v: filter %q, select %q (-want +got):\n%.4000s", drivers, q.Filter, q.Select, diff)
	}
}

func timestampOf(t *testing.T, etag client.ETag) time.Time {
	t.Helper()
	timestamp, err := time.Parse(`W/"datetime'`+time.RFC3339Nano+`'"`, strings.ReplaceAll(string(etag), "%3A", ":"))
	if err != nil {
		t.Fatalf("the ETag %q does not have Azure's form: %v", etag, err)
	}
	return timestamp
}
