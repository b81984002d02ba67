//go:build faults && linux

package faults

import (
	stdcmp "cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"trestle/client"
	"trestle/proto/clusterpb"
	"trestle/server"
	"trestle/test/driver"
	"trestle/test/harness"
	"trestle/test/must"
)

// drill is a primary under load, and its standby.
type drill struct {
	*load
	standby *lab
	// sides breaks the primary, and then the standby.
	sides [2]*nemesis
	// branches is its reader's until the workload stops.
	branches []branchRead
}

// These are the load's tables that have no history of their own, and keep their names.
var (
	lastingTables = []string{clearedTable, expiringTable, richTable, counterTable, bulkyTable, scannedTable, contestedTable, rivalTable, "growing"}
	leaseTables   = []string{"leases", "sessions"}
)

type branchRead struct {
	table string
	pair  []client.Entity
}

type promotion struct {
	Moment   time.Time
	Lossless bool
}

func TestStandby(t *testing.T) {
	seed := stdcmp.Or(*firstSeed, 1+rand.Uint64N(1e9))
	for name, end := range map[string]func(*drill){"lost": (*drill).losePrimary, "planned": (*drill).switchOver} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			t.Logf("seed %d", seed)
			d := startDrill(t, seed)
			end(d)
			d.checkHistories()
			d.checkBranches()
			d.standby.verify()
			t.Logf("faults of the primary: %v; of the standby: %v; copies: %d; work: %v", d.sides[0].counts, d.sides[1].counts, d.standby.logged("begun to copy"), d.counts)
		})
	}
}

// startDrill begins the copy while the load is running.
func startDrill(t *testing.T, seed uint64) *drill {
	flags := []string{"--split-size", "256KiB", "--raft-log-size", "16KiB", "--dead-after", "2s", "--sweep-interval", "3s", "--merge-after", "1s", "--merge-eagerly"}
	primary := startLab(t, memoryDisks, harness.Options{Nodes: 4, ServeFlags: slices.Clone(flags), InitFlags: []string{"--ranges", fmt.Sprint(firstRanges)}})
	d := &drill{standby: startLab(t, memoryDisks, harness.Options{Nodes: 3, ServeFlags: flags, InitFlags: []string{"--no-account"}})}
	for _, n := range d.standby.Nodes {
		n.Key = primary.Nodes[0].Key
	}
	d.sides = [2]*nemesis{{primary, rand.New(rand.NewPCG(seed, 0)), new(tally)}, {d.standby, rand.New(rand.NewPCG(seed, 2)), new(tally)}}
	d.load = startLoad(newWorkload(primary, rand.New(rand.NewPCG(seed, 1))))
	d.startChurn()

	// The standby can never reach one of the primary's nodes.
	t.Cleanup(primary.filter(betweenNodes, fmt.Sprint(path(d.standby.Nodes, primary.Nodes[:1]), " tcp dport ", server.DefaultPort+server.ClusterPortOffset, " drop")))
	follow(d.standby, primary)
	reader := harness.Client(t, d.standby.Endpoints()...)
	d.every(100*time.Millisecond, func(a *actor) { d.readBranch(a, reader) })
	return d
}

func follow(standby, primary *lab) (copying bool) {
	link := must.TempFile(standby.t, primary.Shell().Run("standby", "link"))
	return harness.JSON[struct{ Copying bool }](standby.Shell(), "standby", "follow", "--link-file", link).Copying
}

// readBranch reads one partition of the bank from the standby.
func (d *drill) readBranch(a *actor, reader *client.Client) {
	ctx, cancel := a.request()
	defer cancel()
	branch := pick(a.random, d.bank.accounts)
	var pair []client.Entity
	for e, err := range reader.Table(branch.Table).Query(ctx, client.Query{Filter: "PartitionKey eq " + client.Quote(branch.PartitionKey)}) {
		if err != nil {
			return
		}
		pair = append(pair, e)
	}
	if len(pair) != 2 {
		d.t.Errorf("at %v, the standby has the branch %v", time.Since(d.began), pair)
		return
	}
	d.branches = append(d.branches, branchRead{branch.Table, pair})
}

// checkBranches holds each read to the feed: the branch was so at the time of its last change.
func (d *drill) checkBranches() {
	for _, read := range d.branches {
		at := slices.MaxFunc(read.pair, func(a, b client.Entity) int { return a.Timestamp.Compare(b.Timestamp) }).Timestamp
		then := d.bank.feeds[slices.Index(bankTables[:], read.table)].asOf(at)
		if got := exactly(&read.pair[0], &read.pair[1]); !slices.Contains(then, got[0]) || !slices.Contains(then, got[1]) {
			d.t.Errorf("the standby had the branch %v, which the primary never had", got)
		}
	}
	if d.counts.add("reads of the standby", len(d.branches)); len(d.branches) == 0 {
		d.t.Error("the standby has served no read")
	}
}

func (d *drill) breakBothSides() {
	for i := range *faultCount {
		heal := func() {}
		if i%3 == 1 {
			d.note("the link is cut")
			heal = d.filter(betweenNodes, path(d.standby.Nodes, d.Nodes)+" "+pick(d.random, []string{"drop", "meta l4proto tcp reject with tcp reset"}))
		}
		d.sides[i%2].run(1)
		heal()
	}
	d.note("the faults are over")
	d.await("changes of every kind", func(*clusterpb.StatusResponse) error {
		for _, kind := range []string{
			"batches", "transactions", "transfers", "adds", "partition deletions", "large partition deletions", "truncations", "table deletions",
			"renames", "undeletions", "indexes made", "expired rows swept", "expired rows written again",
		} {
			if d.counts.all()[kind] <= 0 {
				return fmt.Errorf("there have been no %s", kind)
			}
		}
		return nil
	})
	catchUp(d.standby)
}

func catchUp(standby *lab) {
	now := time.Now()
	must.Eventually(standby.t, "the standby to catch up", func() error {
		status := harness.JSON[struct {
			State, Problem string
			Synced         time.Time
		}](standby.Shell(), "standby", "status")
		if status.State != "following" || status.Synced.Before(now) {
			time.Sleep(statusPause)
			return fmt.Errorf("%+v", status)
		}
		return nil
	})
}

// losePrimary kills both sides at one instant, under load. The primary comes back only after the promotion, to tell its history.
func (d *drill) losePrimary() {
	for _, table := range slices.Concat(lastingTables, leaseTables) {
		must.Eventually(d.t, "a history of "+table, func() error { return d.clients[0].Table(table).SetHistory(d.t.Context(), 35*24*time.Hour) })
	}
	d.breakBothSides()
	time.Sleep(d.lullLeft() + around(d.random, rest))
	d.note("the primary is lost")
	for _, n := range d.standby.Nodes {
		n.Signal(syscall.SIGSTOP)
	}
	lostAt, revivePrimary := time.Now(), d.sides[0].kill(d.Nodes)
	d.sides[1].kill(d.standby.Nodes)()
	d.standby.WaitReady()
	d.standby.Shell().Refuses("would be lost", "standby", "promote")
	promoted := harness.JSON[promotion](d.standby.Shell(), "standby", "promote", "--yes")
	d.t.Logf("the standby was promoted as of %v before the loss", lostAt.Sub(promoted.Moment))
	must.Equal(d.t, promoted.Lossless, false)

	revivePrimary()
	d.WaitReady()
	d.stop()
	d.checkContents()
	d.repeatTransfers(promoted.Moment)
	for _, f := range append(d.bank.feeds[:], d.feed.follower) {
		// What was to expire has by now.
		want := slices.DeleteFunc(f.asOf(promoted.Moment), func(text string) bool { return strings.Contains(text, "Until") })
		if diff := cmp.Diff(want, contents(d.standby, f.table)); diff != "" && (f != d.feed.follower || f.excused == 0) {
			d.t.Errorf("the standby's %s is not the primary's as of %v (-feed +standby):\n%s", f.table, promoted.Moment, diff)
		}
	}
	d.expectAsOf(promoted.Moment)
}

// repeatTransfers sends the promoted standby the tokens that it must know: those up to its moment that are far from being forgotten.
func (d *drill) repeatTransfers(moment time.Time) {
	via := harness.Client(d.t, d.standby.Endpoints()...)
	for _, t := range d.bank.transfers {
		if t.repeat != nil && !t.at.After(moment) && time.Since(t.at) < clusterpb.DecisionLife/2 {
			must.Await(d.t, "an answer to a repeated transfer", func() bool { return t.repeat(via) })
			d.counts.add("tokens repeated on the standby", 1)
		}
	}
	if d.counts.all()["tokens repeated on the standby"] == 0 {
		d.t.Error("no transfer was repeated on the standby")
	}
}

func (d *drill) expectAsOf(moment time.Time) {
	for _, table := range slices.Concat(lastingTables, leaseTables) {
		want, got := contentsAsOf(d.lab, table, moment), contents(d.standby, table)
		if slices.Contains(leaseTables, table) {
			// The others have expired since.
			want = slices.DeleteFunc(want, func(text string) bool { return !slices.Contains(got, text) })
		}
		if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
			d.t.Errorf("the standby's %s is not the primary's as of %v (-primary +standby):\n%s", table, moment, diff)
		}
		d.counts.add("entities compared", len(got))
	}
}

// switchOver compares every table, after the clusters have changed places and again after a write to the new primary.
func (d *drill) switchOver() {
	d.breakBothSides()
	d.stop()
	d.checkContents()
	// What has expired by now must stay gone, though a demoted primary sweeps nothing.
	for _, table := range append(leaseTables, expiringTable) {
		must.Eventually(d.t, "nothing more to expire", func() error { return d.clients[0].Table(table).SetExpiry(d.t.Context(), client.Expiry{}) })
	}
	d.Shell().Run("standby", "demote", "--yes")
	promoted := harness.JSON[promotion](d.standby.Shell(), "standby", "promote")
	must.Equal(d.t, promoted.Lossless, true)
	d.repeatTransfers(promoted.Moment)
	d.expectSame()
	must.OK(d.t, must.ErrorOf(harness.Client(d.t, d.standby.Endpoints()...).Table(followedTable).InsertOrReplace(d.t.Context(), client.Entity{PartitionKey: "west"})))
	must.Equal(d.t, follow(d.lab, d.standby), false)
	catchUp(d.lab)
	d.expectSame()
}

func (d *drill) expectSame() {
	tables := d.Nodes[0].Shell(d.t).Run("table", "list", "-o", "name")
	must.Equal(d.t, d.standby.Nodes[0].Shell(d.t).Run("table", "list", "-o", "name"), tables)
	for table := range strings.FieldsSeq(tables) {
		if diff := cmp.Diff(contents(d.lab, table), contents(d.standby, table)); diff != "" {
			d.t.Errorf("%s differs (-first primary +second):\n%s", table, diff)
		}
	}
}

func contents(l *lab, table string) []string { return contentsAsOf(l, table, time.Time{}) }

func contentsAsOf(l *lab, table string, moment time.Time) []string {
	var all []client.Entity
	must.Eventually(l.t, "a read of "+table, func() (err error) {
		all, err = driver.All(l.t.Context(), driver.GRPC(l.t, l.Nodes[0].Endpoint), table, client.Query{AsOf: moment})
		return err
	})
	found := make([]*client.Entity, len(all))
	for i := range all {
		found[i] = &all[i]
	}
	return exactly(found...)
}
