//go:build upgrade && unix

package upgrade

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"trestle/client"
	"trestle/proto/wait"
	"trestle/test/driver"
	"trestle/test/harness"
	"trestle/test/must"
)

// shop is an account whose tables the old release fills, and nothing changes afterwards.
type shop struct {
	t *testing.T
	// stock is in the order of its keys, and byPrice in that of its index.
	stock, byPrice []client.Entity
	// offers holds those that have not expired.
	offers []client.Entity
}

const stockPartitions, stockRows = 24, 10

func fillShop(t *testing.T, e harness.Endpoint) *shop {
	s, c, ctx := &shop{t: t}, harness.Client(t, e), t.Context()
	must.OK(t, errors.Join(c.CreateTable(ctx, "Stock"), c.CreateTable(ctx, "Offers")))
	must.OK(t, errors.Join(c.Table("Stock").CreateIndex(ctx, "Price", nil), c.Table("Offers").SetExpiry(ctx, client.Expiry{Property: "Until"})))
	d := driver.GRPC(t, e)
	for p := range stockPartitions {
		partition, rows := fmt.Sprintf("p%02d", p), make([]client.Entity, stockRows)
		for r := range rows {
			// The prices are 0 to 239, each once, in an order that jumps between partitions.
			rows[r] = driver.Row(partition, fmt.Sprint(r), "Price", int32((p*stockRows+r)*77%(stockPartitions*stockRows)))
		}
		s.stock = append(s.stock, driver.Store(t, d, "Stock", rows...)...)
		s.offers = append(s.offers, driver.Store(t, d, "Offers",
			driver.Row(partition, "live", "Until", time.Date(2999, 1, 1, 0, 0, 0, 0, time.UTC)), driver.Row(partition, "expired", "Until", time.Unix(1e9, 0)))[0])
	}
	s.byPrice = slices.SortedFunc(slices.Values(s.stock), func(a, b client.Entity) int { return int(a.Get("Price").(int32) - b.Get("Price").(int32)) })
	return s
}

// query runs each kind of query. Its pages come from the drivers in turn, so one release continues the tokens of the other.
func (s *shop) query(ctx context.Context, drivers ...driver.Driver) error {
	dearestFirst := slices.Clone(s.byPrice)
	slices.Reverse(dearestFirst)
	for _, c := range []struct {
		table string
		query client.Query
		want  []client.Entity
	}{
		{"Stock", client.Query{PageSize: 50}, s.stock},
		{"Stock", client.Query{PageSize: 4, Filter: "PartitionKey eq 'p01'"}, s.stock[stockRows : 2*stockRows]},
		{"Stock", client.Query{Filter: "RowKey eq '3'"}, slices.DeleteFunc(slices.Clone(s.stock), func(e client.Entity) bool { return e.RowKey != "3" })},
		{"Stock", client.Query{Filter: "Price eq 100"}, s.byPrice[100:101]},
		{"Stock", client.Query{PageSize: 20, Filter: "Price lt 70", OrderBy: "Price"}, s.byPrice[:70]},
		{"Stock", client.Query{PageSize: 50, OrderBy: "Price desc"}, dearestFirst},
		{"Offers", client.Query{PageSize: 10}, s.offers},
	} {
		got, err := driver.All(ctx, &rotation{drivers[0], drivers, 0}, c.table, c.query)
		if err != nil {
			return fmt.Errorf("query %s for %+v by %v: %w", c.table, c.query, drivers, err)
		}
		if diff := driver.Diff(c.want, got); diff != "" {
			return fmt.Errorf("%s has for %+v by %v (-want +got):\n%.2000s", c.table, c.query, drivers, diff)
		}
	}
	return nil
}

// rotation is a driver that sends each query to the next of several.
type rotation struct {
	driver.Driver
	drivers []driver.Driver
	turn    int
}

func (r *rotation) Query(ctx context.Context, table string, q client.Query) (client.Page, error) {
	r.turn++
	return r.drivers[(r.turn-1)%len(r.drivers)].Query(ctx, table, q)
}

// check queries and counts through each endpoint, and then through all of them in turn.
func (s *shop) check(endpoints ...harness.Endpoint) {
	t, ctx := s.t, s.t.Context()
	t.Helper()
	var rest, grpc []driver.Driver
	for _, e := range endpoints {
		rest, grpc = append(rest, driver.REST(t, e)), append(grpc, driver.GRPC(t, e))
		must.OK(t, s.query(ctx, grpc[len(grpc)-1]))
		c := harness.Client(t, e)
		count := func(table, filter string) int {
			count, err := c.Table(table).Count(ctx, client.Query{Filter: filter})
			must.OK(t, err)
			return count
		}
		must.Equal(t, []int{count("Stock", ""), count("Stock", "Price lt 70"), count("Offers", "")}, []int{len(s.stock), 70, len(s.offers)})
	}
	must.OK(t, errors.Join(s.query(ctx, rest...), s.query(ctx, grpc...)))
}

// readDuring keeps querying while a change is made.
func (s *shop) readDuring(d driver.Driver, change func()) {
	changing, changed := context.WithCancel(s.t.Context())
	done := make(chan struct{})
	defer func() { changed(); <-done }()
	go func() {
		defer close(done)
		for wait.Pause(changing, 100*time.Millisecond) {
			if err := s.query(s.t.Context(), d); err != nil {
				s.t.Error(err)
				return
			}
		}
	}()
	change()
}
