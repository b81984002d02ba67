package failover

import (
	"fmt"
	"regexp"
	"strconv"
	"testing"

	"golang.org/x/sync/errgroup"

	"trestle/client"
	"trestle/test/driver"
	"trestle/test/harness"
	"trestle/test/internal/ledger"
	"trestle/test/must"
)

func routesGiven(cluster *harness.Cluster) (sum int) {
	for _, node := range cluster.Nodes {
		for _, match := range regexp.MustCompile(`(?m)^trestle_routes_given_total (\d+)$`).FindAllStringSubmatch(must.Get(node.Probe("/metrics")), -1) {
			sum += must.Get(strconv.Atoi(match[1]))
		}
	}
	return sum
}

// routedDriver returns an SDK of all the nodes, once it has the route of each of a ledger's partitions.
func routedDriver(t *testing.T, cluster *harness.Cluster, book *ledger.Ledger) driver.Driver {
	t.Helper()
	d := driver.GRPC(t, cluster.Nodes[0].Endpoint, cluster.Endpoints()[1:]...)
	must.Await(t, "the SDK to need no more routes", func() bool {
		before := routesGiven(cluster)
		book.MustWrite(d, ledger.Partitions)
		return before > 0 && routesGiven(cluster) == before
	})
	return d
}

func TestConcurrentReadsLearnTheirRoutes(t *testing.T) {
	t.Parallel()
	cluster, _ := startCluster(t)
	c := harness.Client(t, cluster.Endpoints()...)
	// By the later tables, the calls share streams.
	for _, name := range []string{"first", "second", "third"} {
		must.OK(t, c.CreateTable(t.Context(), name))
		for p := range 40 {
			driver.Store(t, driver.REST(t, cluster.Nodes[0].Endpoint), name, driver.Row(fmt.Sprint(p), "r"))
		}
		given := routesGiven(cluster)
		must.Await(t, "the SDK to need no more routes", func() bool {
			before := routesGiven(cluster)
			var reads errgroup.Group
			for p := range 40 {
				reads.Go(func() error { return must.ErrorOf(c.Table(name).Get(t.Context(), fmt.Sprint(p), "r")) })
			}
			must.OK(t, reads.Wait())
			return before > given && routesGiven(cluster) == before
		})
	}
}

// An insert that was applied twice would fail, as a conflict with itself.
func TestAnSDKOfEveryNodeLosesNoWriteAndRepeatsNoneWhenALeaderDies(t *testing.T) {
	t.Parallel()
	cluster, book := startCluster(t)
	d := routedDriver(t, cluster, book)
	var writers []*ledger.Writer
	for range 8 {
		writers = append(writers, book.StartWriter(d))
	}
	for _, victim := range cluster.Nodes {
		writers[0].Await(20)
		victim.Kill()
		for _, w := range writers {
			w.Await(20)
		}
		victim.StartAndWait()
	}
	for _, w := range writers {
		must.OK(t, w.Stop())
	}
	book.Verify(d)
}

func TestRoutesFollowSplitsAndATableThatIsMadeAgain(t *testing.T) {
	t.Parallel()
	cluster, book := startCluster(t, "--split-size", "256KiB")
	d := routedDriver(t, cluster, book)
	book.Padding = 2 << 10
	writers := []*ledger.Writer{book.StartWriter(d), book.StartWriter(d)}
	cluster.Shell().AwaitStatus("splits", func(s harness.Status) bool { return s.Ranges >= 8 })
	for _, w := range writers {
		w.Await(ledger.Partitions)
		must.OK(t, w.Stop())
	}
	book.Verify(d)

	other := driver.REST(t, cluster.Nodes[1].Endpoint)
	for life := range 3 {
		must.OK(t, other.CreateTable(t.Context(), "again"))
		var want []client.Entity
		for i := range 8 {
			want = append(want, driver.Store(t, d, "again", driver.Row(fmt.Sprint(i), fmt.Sprint(life)))...)
		}
		driver.WantTable(t, other, "again", want...)
		must.OK(t, other.DeleteTable(t.Context(), "again"))
	}
	driver.WantCode(t, "a write to a deleted table", must.ErrorOf(d.Write(t.Context(), "again", driver.Op{Kind: driver.Insert, Entity: driver.Row("0", "r")})), "TableNotFound")
}
