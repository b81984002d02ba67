package failover

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"

	"trestle/client"
	"trestle/test/driver"
	"trestle/test/harness"
	"trestle/test/internal/ledger"
	"trestle/test/must"
)

func startCluster(t *testing.T, serveFlags ...string) (*harness.Cluster, *ledger.Ledger) {
	t.Helper()
	cluster := harness.StartCluster(t, harness.Options{ServeFlags: serveFlags, InitFlags: []string{"--ranges", "3"}})
	return cluster, ledger.New(t, driver.GRPC(t, cluster.Nodes[0].Endpoint), "ledger")
}

// startWriters writes through each of the nodes by both protocols, and returns once all are under way.
func startWriters(t *testing.T, book *ledger.Ledger, nodes ...*harness.Node) (writers []*ledger.Writer) {
	t.Helper()
	for _, node := range nodes {
		for _, d := range driver.Both(t, node.Endpoint) {
			writers = append(writers, book.StartWriter(d))
		}
	}
	for _, w := range writers {
		w.Await(10)
	}
	return writers
}

// Each node dies in turn, so every range loses its leader at least once.
func TestKillingOneNodeIsOnlyAPauseForClientsOfTheOthers(t *testing.T) {
	t.Parallel()
	cluster, book := startCluster(t)
	for i, victim := range cluster.Nodes {
		survivors := startWriters(t, book, slices.Delete(slices.Clone(cluster.Nodes), i, i+1)...)
		doomed := startWriters(t, book, victim)
		victim.Kill()
		for _, w := range doomed {
			_ = w.Stop()
		}
		for _, w := range survivors {
			w.Await(20)
		}
		victim.StartAndWait()
		for _, w := range survivors {
			must.OK(t, w.Stop())
		}
	}
	for _, node := range cluster.Nodes {
		book.Verify(driver.GRPC(t, node.Endpoint))
	}
}

func TestTheSDKMovesToAnotherNodeInTheMiddleOfAQuery(t *testing.T) {
	t.Parallel()
	cluster, _ := startCluster(t)
	nodes := cluster.Nodes
	c := harness.Client(t, cluster.Endpoints()...)
	must.OK(t, c.CreateTable(t.Context(), "roaming"))
	var want, got []client.Entity
	for i := range 10 {
		want = append(want, driver.Store(t, driver.GRPC(t, nodes[0].Endpoint), "roaming", driver.Numbered(fmt.Sprint(i), 3)...)...)
	}
	for e, err := range c.Table("roaming").Query(t.Context(), client.Query{PageSize: 4}) {
		must.OK(t, err)
		if got = append(got, e); len(got) == 10 {
			nodes[0].Kill()
		}
	}
	if diff := driver.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	// A new client has never reached the dead node, so its write can go to the next.
	must.OK(t, must.ErrorOf(harness.Client(t, nodes[0].Endpoint, nodes[1].Endpoint).Table("roaming").Insert(t.Context(), driver.Row("new", "r"))))
}

func TestKillingEveryNodeLosesNothing(t *testing.T) {
	t.Parallel()
	cluster, book := startCluster(t)
	for round := range 2 {
		writers := startWriters(t, book, slices.Concat(cluster.Nodes, cluster.Nodes)...)
		var kills sync.WaitGroup
		for _, node := range cluster.Nodes {
			kills.Go(node.Kill)
		}
		kills.Wait()
		for _, w := range writers {
			_ = w.Stop()
		}
		for _, node := range cluster.Nodes {
			node.Start()
		}
		cluster.WaitReady()
		book.Verify(driver.GRPC(t, cluster.Nodes[round].Endpoint))
	}
}

func TestANodeThatMissedTheLogCatchesUpBySnapshot(t *testing.T) {
	t.Parallel()
	cluster, book := startCluster(t, "--raft-log-size", "64KiB")
	first, second, laggard := cluster.Nodes[0], cluster.Nodes[1], cluster.Nodes[2]
	viaSecond := driver.GRPC(t, second.Endpoint)
	must.OK(t, viaSecond.CreateTable(t.Context(), "emptied"))
	driver.Store(t, viaSecond, "emptied", driver.Row("p", "r"))
	book.MustWrite(viaSecond, ledger.Partitions)

	laggard.Kill()
	must.OK(t, must.ErrorOf(viaSecond.Write(t.Context(), "emptied", driver.Op{Kind: driver.Delete, Entity: driver.Row("p", "r"), IfMatch: client.AnyETag})))
	book.Padding = 4 << 10
	book.MustWrite(viaSecond, 5*ledger.Partitions)
	laggard.Start()
	laggard.WaitForLog("installed snapshot")
	laggard.WaitReady()

	// Now nothing commits without the laggard.
	first.Kill()
	viaLaggard := driver.REST(t, laggard.Endpoint)
	book.MustWrite(viaLaggard, ledger.Partitions)

	// The first node missed those writes, so only the laggard can lead, and reads come from its own store.
	second.Kill()
	first.Start()
	book.Verify(viaLaggard)
	driver.WantTable(t, viaLaggard, "emptied")
}

func TestANodeRejoinsOnANewPort(t *testing.T) {
	t.Parallel()
	cluster, book := startCluster(t)
	mover := cluster.Nodes[2]
	book.MustWrite(driver.GRPC(t, mover.Endpoint), ledger.Partitions)
	mover.Kill()
	mover.Port = harness.Ports(t)
	mover.StartAndWait()

	cluster.Nodes[0].Kill()
	book.MustWrite(driver.GRPC(t, cluster.Nodes[1].Endpoint), ledger.Partitions)
	book.Verify(driver.REST(t, mover.Endpoint))
}

func TestWithNoQuorumRequestsFailInTimeAndTruthfully(t *testing.T) {
	t.Parallel()
	cluster, book := startCluster(t)
	survivor := cluster.Nodes[0]
	drivers := []driver.Driver{driver.REST(t, survivor.Endpoint, driver.TimeLimit(1)), driver.GRPC(t, survivor.Endpoint)}

	// A leader that is left alone is the hard case. A node that has missed writes to every range can lead none,
	// so with only such a node for company, the survivor comes to lead them all.
	cluster.Nodes[2].Kill()
	book.MustWrite(drivers[1], ledger.Partitions)
	cluster.Nodes[1].Kill()
	cluster.Nodes[2].Start()
	book.MustWrite(drivers[1], ledger.Partitions)
	cluster.Nodes[2].Kill()

	// REST's limit is its ?timeout=; its context only catches a server that ignores that. gRPC's limit is the context.
	limits := []time.Duration{5 * time.Second, time.Second}
	// A leader takes a moment to notice that it is alone. Until then writes are in doubt; afterwards they are refused.
	must.Eventually(t, "every write to be refused outright", func() error {
		doubts := make([]error, 12)
		var requests sync.WaitGroup
		for i := range doubts {
			requests.Go(func() { doubts[i] = requestWithoutQuorum(t, book, drivers[i%2], limits[i%2], i >= 8) })
		}
		requests.Wait()
		return errors.Join(doubts...)
	})

	// The survivor leads again, so all that reached its log now commits, whatever the client was told.
	cluster.Nodes[1].Start()
	book.MustWrite(drivers[1], ledger.Partitions)
	book.Verify(drivers[1])
}

// requestWithoutQuorum makes a request that must fail, and returns its error if that leaves a write in doubt.
func requestWithoutQuorum(t *testing.T, book *ledger.Ledger, d driver.Driver, limit time.Duration, read bool) (err error) {
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	defer cancel()
	outcome := ledger.Refused
	if read {
		_, err = d.Query(ctx, "ledger", client.Query{})
	} else {
		outcome, err = book.Write(ctx, d)
	}
	statuses := map[string]int{"ServerBusy": http.StatusServiceUnavailable, "OperationTimedOut": http.StatusInternalServerError}
	status, expected := statuses[driver.Code(err)]
	response, isREST := errors.AsType[*azcore.ResponseError](err)
	switch {
	case !isREST && errors.Is(err, context.DeadlineExceeded) && limit == time.Second:
		// On a busy machine the deadline can beat the answer that was sent just before it.
		return err
	case !expected:
		t.Errorf("%v: got %v, want ServerBusy or OperationTimedOut", d, err)
	case isREST && response.StatusCode != status && response.StatusCode != http.StatusAccepted:
		t.Errorf("%v: %s came with the status %d, want %d", d, driver.Code(err), response.StatusCode, status)
	case outcome == ledger.Unknown:
		return err
	}
	return nil
}

func TestEveryNodeSeesATableComeAndGoAtOnce(t *testing.T) {
	t.Parallel()
	cluster, _ := startCluster(t)
	var drivers []driver.Driver
	for _, node := range cluster.Nodes {
		drivers = append(drivers, driver.Both(t, node.Endpoint)...)
	}
	const table = "fleeting"
	for round := range 2 * len(drivers) {
		must.OK(t, drivers[round%len(drivers)].CreateTable(t.Context(), table))
		var want []client.Entity
		for i, d := range drivers {
			// Whether a node's first request is a read or a write, it must reach the new table.
			if round%2 == 0 {
				driver.WantTable(t, d, table, want...)
			}
			want = append(want, driver.Store(t, d, table, driver.Row(fmt.Sprint(i), "r"))...)
		}
		for _, d := range drivers {
			driver.WantTable(t, d, table, want...)
		}
		must.OK(t, drivers[(round+3)%len(drivers)].DeleteTable(t.Context(), table))
		// In other rounds, nodes get no request between the old table and the new.
		if round%3 == 0 {
			for _, d := range drivers {
				driver.WantCode(t, fmt.Sprint("a query by ", d), must.ErrorOf(d.Query(t.Context(), table, client.Query{})), "TableNotFound")
			}
		}
	}
}

func TestAClusterFindsItselfAgainWithoutTheNodeThatItJoinedThrough(t *testing.T) {
	t.Parallel()
	cluster, book := startCluster(t)
	for _, node := range cluster.Nodes {
		must.Eventually(t, "the node knows its peers", func() error {
			peers, err := os.ReadFile(filepath.Join(node.Dir, "peers.json"))
			if count := strings.Count(string(peers), harness.Host); err == nil && count != 2 {
				return fmt.Errorf("it knows %d", count)
			}
			return err
		})
	}
	for _, node := range cluster.Nodes {
		node.Kill()
	}
	for _, node := range cluster.Nodes[1:] {
		harness.NewShell(t, "TRESTLE_CLUSTER_SECRET="+cluster.Secret).Start("serve", "--data", node.Dir,
			"--port", strconv.Itoa(node.Port), "--join", cluster.Addresses()[0])
	}
	must.Eventually(t, "the two are ready", cluster.Nodes[1].Ready)
	book.Verify(driver.GRPC(t, cluster.Nodes[1].Endpoint))
}
