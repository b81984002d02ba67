//go:build upgrade && unix

package upgrade

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"trestle/client"
	"trestle/proto/clusterpb"
	"trestle/test/driver"
	"trestle/test/harness"
	"trestle/test/internal/ledger"
	"trestle/test/must"
)

const (
	firstRanges = 4
	rateLimit   = 20
)

// rollout is a cluster of three nodes that is moving between two releases.
type rollout struct {
	*harness.Cluster
	t *testing.T
	// oldCLI and newCLI run each release's command.
	oldCLI, newCLI harness.Shell
	// keys has the key of each account that the old release made.
	keys map[string]string
	shop *shop
	// busy takes small writes all the time. bulk takes large ones while a node is down.
	busy, bulk *ledger.Ledger
	// tables counts those that the checks have made, to name the next.
	tables int
}

func TestARollingUpgradeFromTheLastRelease(t *testing.T) {
	r := startOldCluster(t)
	oldBinary, newBinary, nodes := r.oldCLI.Binary, r.newCLI.Binary, r.Nodes
	oldBackup := t.TempDir()
	r.oldCLI.Run("backup", oldBackup)

	for _, n := range nodes[:2] {
		t.Logf("Node %d gets the new release.", n.Index)
		r.replace(n, newBinary, nil)
		r.checkMixed()
		r.underLoad(nodes, func() { r.checkBackups(n, nodes[2]) })
	}

	t.Log("The last node gets the new release, which changes nothing by itself.")
	r.replace(nodes[2], newBinary, func() {
		r.newCLI.AwaitStatus("the old node to be dead", func(s harness.Status) bool { return s.Node(nodes[2]).State == "dead" })
		r.newCLI.Refuses("is down", "cluster", "upgrade", "--yes")
	})
	r.checkIdle()
	r.wantUpgradeDue()

	t.Log("A node goes back to the old release, and forward again.")
	r.replace(nodes[0], oldBinary, nil)
	r.checkMixed()
	r.replace(nodes[0], newBinary, nil)

	t.Log("The cluster is upgraded.")
	r.underLoad(nodes, func() {
		r.newCLI.Refuses("--yes", "cluster", "upgrade")
		must.Contain(t, r.newCLI.Run("cluster", "upgrade", "--yes"), fmt.Sprint("now at version ", clusterpb.LatestVersion))
		r.checkChanges()
		r.newCLI.Run("account", "create", "later")
	})

	t.Log("The old release is refused, on an empty directory and on one that it once wrote.")
	stranger := r.AddNode()
	r.wantTooOld(stranger)
	r.Nodes = nodes
	r.replace(nodes[1], newBinary, func() {
		nodes[1].Binary = oldBinary
		r.wantTooOld(nodes[1])
	})

	t.Log("Every entity is intact.")
	r.checkIdle()
	for _, n := range nodes {
		r.busy.Verify(driver.GRPC(t, n.Endpoint))
		r.bulk.Verify(driver.GRPC(t, n.Endpoint))
	}
	if s := r.newCLI.AwaitHealth("healthy", len(nodes)); s.Ranges <= firstRanges {
		t.Error("no range has split")
	}

	t.Log("A new cluster restores the old one's backup.")
	fresh := harness.StartCluster(t, harness.Options{Nodes: 1, InitFlags: []string{"--replicas", "1", "--ranges", "3"}})
	fresh.Shell().Run("restore", oldBackup)
	e := harness.Endpoint{Port: fresh.Nodes[0].Port, Account: "shop", Key: fresh.Shell().Run("account", "keys", "shop", "--key", "1")}
	must.OK(t, harness.Client(t, e).Table("Stock").WaitForIndex(t.Context(), "Price", nil))
	r.shop.check(e)
}

func startOldCluster(t *testing.T) *rollout {
	oldBinary := buildRelease(t)
	r := &rollout{t: t, keys: map[string]string{}, Cluster: harness.StartCluster(t, harness.Options{
		Binary: oldBinary, InitFlags: []string{"--ranges", fmt.Sprint(firstRanges)},
		ServeFlags: []string{"--split-size", "768KiB", "--raft-log-size", "16KiB", "--dead-after", "2s"},
	})}
	r.oldCLI, r.newCLI = r.Shell(), r.Shell()
	r.oldCLI.Binary, r.newCLI.Binary = oldBinary, harness.Binary(t)
	for account, limit := range map[string]int{"shop": 0, "limited": rateLimit} {
		r.oldCLI.Run("account", "create", account, "--rate-limit", fmt.Sprint(limit))
		r.keys[account] = r.oldCLI.Run("account", "keys", account, "--key", "1")
	}
	r.shop = fillShop(t, r.as("shop")[0])
	r.shop.check(r.as("shop")...)
	d := driver.GRPC(t, r.Nodes[0].Endpoint)
	r.busy, r.bulk = ledger.New(t, d, "busy"), ledger.New(t, d, "bulk")
	r.busy.Pause, r.bulk.Padding = 20*time.Millisecond, 4<<10
	must.OK(t, harness.Client(t, r.Nodes[0].Endpoint).Table("busy").CreateIndex(t.Context(), "Serial", nil))
	r.busy.MustWrite(d, ledger.Partitions)
	return r
}

// as returns an account's endpoint on each node.
func (r *rollout) as(account string) []harness.Endpoint {
	endpoints := r.Endpoints()
	for i := range endpoints {
		endpoints[i].Account, endpoints[i].Key = account, r.keys[account]
	}
	return endpoints
}

// underLoad makes a change while clients write and read, and no request may fail. The REST clients use the nodes
// that stay up. The gRPC clients fail over among all of them.
func (r *rollout) underLoad(staying []*harness.Node, change func()) {
	t, own, shop := r.t, r.Endpoints(), r.as("shop")
	writers := []*ledger.Writer{r.busy.StartWriter(driver.GRPC(t, own[0], own[1:]...))}
	for _, n := range staying {
		writers = append(writers, r.busy.StartWriter(driver.REST(t, n.Endpoint)))
	}
	writers[0].Await(1)
	r.shop.readDuring(driver.GRPC(t, shop[0], shop[1:]...), change)
	for _, w := range writers {
		w.Await(3)
		must.OK(t, w.Stop())
	}
}

// replace restarts a node with a binary. The node misses more than the logs keep, so it needs a snapshot from the others.
func (r *rollout) replace(n *harness.Node, binary string, whileDown func()) {
	others := slices.Delete(slices.Clone(r.Nodes), n.Index, n.Index+1)
	r.underLoad(others, func() {
		n.StopCleanly()
		r.bulk.MustWrite(driver.GRPC(r.t, others[0].Endpoint), ledger.Partitions)
		if whileDown != nil {
			whileDown()
		}
		n.Binary = binary
		n.Start()
		n.WaitForLog("installed snapshot")
		n.WaitReady()
		r.newCLI.AwaitHealth("healthy", len(r.Nodes))
	})
}

// checkIdle is for scans through followers, which serve one only if they have applied all that their leader has.
// A verification waits for that.
func (r *rollout) checkIdle() {
	r.newCLI.Run("cluster", "verify")
	r.shop.check(r.as("shop")...)
}

// checkMixed is for a cluster that has nodes of both releases.
func (r *rollout) checkMixed() {
	r.checkIdle()
	r.underLoad(r.Nodes, func() {
		r.shop.check(r.as("shop")...)
		r.checkChanges()
		r.checkRateLimit()
		r.wantUpgradeDue()
		for _, sh := range []harness.Shell{r.oldCLI, r.newCLI} {
			sh.Refuses(fmt.Sprint("knows only cluster version ", releaseVersion), "cluster", "upgrade", "--yes")
			sh.Run("cluster", "verify")
		}
		r.wantNoConditions()
		r.wantNoCompoundIndex()
	})
}

// wantNoConditions holds for a node of either release. One of the old would write whatever the condition said, or stop at a transaction.
func (r *rollout) wantNoConditions() {
	for _, e := range r.as("shop") {
		c := harness.Client(r.t, e)
		for what, err := range map[string]error{
			"a write with a condition": must.ErrorOf(c.Table("Unmade").Batch(r.t.Context(), client.Insert(client.Entity{}).If("false"))),
			"a transaction":            must.ErrorOf(c.Transact(r.t.Context(), client.Insert(client.Entity{}).In("Stock"))),
			"a read transaction":       must.ErrorOf(c.ReadTransaction(r.t.Context(), client.TableKey{Table: "Stock"})),
		} {
			if !errors.Is(err, errors.ErrUnsupported) && (!errors.Is(err, client.ErrInvalid) || !strings.Contains(err.Error(), "trestle cluster upgrade")) {
				r.t.Errorf("%s gave %v", what, err)
			}
		}
	}
}

func (r *rollout) wantNoCompoundIndex() {
	for _, e := range r.as("shop") {
		if err := harness.Client(r.t, e).Table("Stock").CreateIndex(r.t.Context(), "Price,RowKey", nil); !errors.Is(err, client.ErrInvalid) {
			r.t.Errorf("making a compound index gave %v", err)
		}
	}
}

func (r *rollout) wantUpgradeDue() {
	must.Contain(r.t, r.newCLI.Run("cluster", "status"), fmt.Sprint("at version ", releaseVersion), "trestle cluster upgrade")
}

func (r *rollout) wantTooOld(n *harness.Node) {
	n.Start()
	must.Equal(r.t, n.Wait(), 1)
	must.Contain(r.t, n.Log(), fmt.Sprint("knows only up to ", releaseVersion))
}

func (r *rollout) newTableName() string {
	r.tables++
	return fmt.Sprint("table", r.tables)
}

// checkChanges takes a table through its life by way of each node, and reads the result through the next.
func (r *rollout) checkChanges() {
	t, ctx := r.t, r.t.Context()
	for i, n := range r.Nodes {
		name, c, d := r.newTableName(), harness.Client(t, n.Endpoint), driver.REST(t, n.Endpoint)
		table, next := c.Table(name), driver.GRPC(t, r.Nodes[(i+1)%len(r.Nodes)].Endpoint)
		// The old release can't make a table with more slots, but it serves one.
		if err := c.CreateTableWith(ctx, name, client.TableOptions{Slots: 256}); n.Binary != r.oldCLI.Binary {
			must.OK(t, err)
		} else if !errors.Is(err, errors.ErrUnsupported) {
			t.Fatalf("the old release was asked for 256 slots: got %v", err)
		}
		kept := driver.Store(t, d, name, driver.Row("kept", "r", "N", int32(1)))
		driver.Store(t, d, name, driver.Row("deleted", "r", "N", int32(2)))
		must.OK(t, errors.Join(table.CreateIndex(ctx, "N", nil), table.SetExpiry(ctx, client.Expiry{Property: "Until"}), table.DeletePartition(ctx, "deleted")))
		driver.Store(t, d, name, driver.Row("brief", "r", "N", int32(3), "Until", time.Now().Add(100*time.Millisecond)))
		must.Await(t, "an entity to expire", func() bool {
			return driver.Code(must.ErrorOf(next.Get(ctx, name, "brief", "r"))) == "ResourceNotFound"
		})
		got, err := driver.All(ctx, next, name, client.Query{OrderBy: "N"})
		must.OK(t, err)
		must.Equal(t, driver.Diff(kept, got), "")
		must.OK(t, c.DeleteTable(ctx, name))
	}
}

// checkRateLimit waits for a second in which the nodes share the account's limit. If the two releases didn't hear
// each other, each would allow all of it.
func (r *rollout) checkRateLimit() {
	var drivers []driver.Driver
	for _, e := range r.as("limited") {
		drivers = append(drivers, driver.GRPC(r.t, e))
	}
	must.Eventually(r.t, "the nodes to share a rate limit", func() error {
		served, refused := make([]int, len(drivers)), make([]int, len(drivers))
		for began := time.Now(); time.Since(began) < time.Second; time.Sleep(10 * time.Millisecond) {
			for i, d := range drivers {
				if _, err := d.ListTables(r.t.Context(), client.TableQuery{}); driver.Code(err) == "ServerBusy" {
					refused[i]++
				} else {
					must.OK(r.t, err)
					served[i]++
				}
			}
		}
		if slices.Min(served) == 0 || slices.Min(refused) < rateLimit/2 || served[0]+served[1]+served[2] > rateLimit*3/2 {
			return fmt.Errorf("they served %v and refused %v", served, refused)
		}
		return nil
	})
}

// checkBackups has each release's command take a backup through a node of each release. The other command restores it.
func (r *rollout) checkBackups(newNode, oldNode *harness.Node) {
	commands := []harness.Shell{r.oldCLI, r.newCLI}
	for i, taker := range commands {
		for _, via := range []*harness.Node{newNode, oldNode} {
			dir, name, join := r.t.TempDir(), r.newTableName(), "TRESTLE_JOIN="+via.Address(0)
			taker.With(join).Run("backup", dir, "--verify")
			commands[1-i].With(join).Run("restore", dir, "--account", "shop", "--table", "Stock", "--as", name)
			driver.WantTable(r.t, driver.GRPC(r.t, r.as("shop")[via.Index]), name, r.shop.stock...)
		}
	}
}
