//go:build faults && linux

package faults

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"syscall"
	"testing"
	"time"

	"trestle/client"
	"trestle/proto/clusterpb"
	"trestle/test/driver"
	"trestle/test/harness"
	"trestle/test/internal/history"
	"trestle/test/internal/ledger"
	"trestle/test/must"
)

const (
	firstRanges = 2
	// The growing table gains this much in all, so that a longer run has more faults but no more ranges.
	growthWrites  = 240
	growthPadding = 2000
	// A cluster that served less than this while the faults went on has proved nothing.
	minWritesPerFault = 5
)

func TestFaults(t *testing.T) {
	first := cmp.Or(*firstSeed, 1+rand.Uint64N(1e9))
	t.Logf("%d seeds from %d on, with %d faults each", *seedCount, first, *faultCount)
	var verdicts, faults, work tally
	t.Cleanup(func() { t.Logf("seeds: %v\n%d faults: %v\nwork: %v", &verdicts, faults.sum(), &faults, &work) })
	for seed := first; seed < first+uint64(*seedCount); seed++ {
		t.Run(fmt.Sprint("seed-", seed), func(t *testing.T) {
			t.Parallel()
			t.Cleanup(func() {
				if !t.Failed() {
					verdicts.add("passed", 1)
					return
				}
				verdicts.add("failed", 1)
				t.Logf("to run this seed again: make test-faults SEED=%d SEEDS=1 FAULTS=%d", seed, *faultCount)
			})
			runSeed(t, seed, &faults, &work)
		})
	}
}

func runSeed(t *testing.T, seed uint64, allFaults, allWork *tally) {
	random := rand.New(rand.NewPCG(seed, 0))
	issuer := startIssuer(t)
	l := startLab(t, []diskKind{memoryDisks, encryptedDisks}[seed%2], harness.Options{
		Nodes: 4 + random.IntN(2),
		ServeFlags: append([]string{
			"--split-size", "96KiB", "--raft-log-size", "16KiB", "--dead-after", "2s",
			"--sweep-interval", "3s", "--split-load", "30", "--load-window", "500ms", "--scrub-every", "3s",
			"--merge-after", "1s", "--merge-eagerly",
		}, issuer.flags...),
		InitFlags: []string{"--ranges", fmt.Sprint(firstRanges)},
	})
	l.addRouter()
	w, n := newWorkload(l, rand.New(rand.NewPCG(seed, 1))), &nemesis{l, random, new(tally)}
	load := startLoad(w)
	c, feeds := load.contest, append(load.bank.feeds[:], load.feed.follower)
	backups, finishCopy := startBackups(w, feeds, seed%2 == 1), startCopy(w, feeds)
	checkAccess := startPrincipals(w, issuer)
	startTokens(w, issuer)
	load.startChurn()
	// The histories are judged even if the cluster never recovers.
	defer func() {
		w.stop()
		load.checkHistories()
		n.counts.addTo(allFaults)
		w.counts.addTo(allWork)
		t.Logf("%d nodes; faults: %v; work: %v", len(l.Nodes), n.counts, w.counts)
	}()

	n.run(*faultCount)
	if writes := w.counts.all()["writes"]; writes < minWritesPerFault*n.counts.sum() {
		t.Errorf("only %d writes succeeded during %d faults", writes, n.counts.sum())
	}
	load.bank.loseRouter(n)
	l.note("the faults are over")
	awaitProgress(w)
	w.stop()
	l.WaitReady()
	l.await("the ranges to be whole", whole)

	l.note("reading everything back")
	awaitFollowerPages(w)
	for i, p := range c.partitions {
		drivers := w.drivers[i%len(w.drivers)]
		for _, row := range append([]int{wholePage}, p.rowsElsewhere()...) {
			must.Eventually(t, "a last read of "+p.key, func() error { return c.read(p, laneWriters, drivers[i%len(drivers)], row) })
		}
	}
	load.checkContents()
	finishCopy()
	backups.check()
	checkAccess()
	l.awaitRewrites()
	l.verify()
	l.expectNoClockAhead()
	n.expectNoFalseDamage()
	n.expectRunning()
	l.note("done")
}

// load is all the clients of a run. Its checks are for when they have stopped.
type load struct {
	*workload
	contest                    *contest
	feed                       *feed
	bank                       *bank
	growth                     *ledger.Ledger
	checkLeases, checkCounters func()
}

func startLoad(w *workload) *load {
	l := &load{workload: w}
	startLargeDeletions(w)
	startExpiry(w)
	l.checkLeases = startLeases(w)
	startRichTypes(w)
	l.checkCounters = startCounters(w)
	startFollowerPages(w)
	startScans(w)
	l.contest, l.feed, l.bank = startContest(w), startFeed(w), startBank(w)
	return l
}

// startChurn comes last, since splits and moves would hold up the making of the others' indexes.
func (l *load) startChurn() {
	l.growth = startGrowth(l.workload)
	startDeletions(l.workload)
	startTruncations(l.workload)
	startMoves(l.workload)
	l.every(2*time.Second, drainForAWhile)
}

// checkHistories needs no cluster.
func (l *load) checkHistories() {
	l.checkLeases()
	l.contest.check()
	l.contest.keep()
}

func (l *load) checkContents() {
	l.feed.check()
	l.bank.check()
	l.checkCounters()
	l.growth.Verify(driver.GRPC(l.t, l.Nodes[0].Endpoint))
}

// startGrowth inserts enough for several splits, spread over the run.
func startGrowth(w *workload) *ledger.Ledger {
	growth := ledger.New(w.t, w.drivers[0][1], "growing")
	growth.Padding = growthPadding
	const writers = 3
	pause := max(time.Duration(*faultCount)*1600*time.Millisecond*writers/growthWrites, 100*time.Millisecond)
	for range writers {
		w.writeEvery(pause, func(a *actor) {
			ctx, cancel := a.request()
			defer cancel()
			_, _ = growth.Write(ctx, a.anyDriver()) // The ledger judges the answer.
		})
	}
	return growth
}

// drainForAWhile keeps replicas on the move. The cluster may refuse, as it does when too few nodes would be left.
func drainForAWhile(a *actor) {
	via := a.random.IntN(len(a.admins))
	status, err := a.status(a.stopping, via)
	if err != nil || len(status.Nodes) == 0 {
		return
	}
	req := &clusterpb.DrainRequest{Node: pick(a.random, status.Nodes).Node.Id}
	for _, n := range status.Nodes {
		if n.Node.Draining {
			req = &clusterpb.DrainRequest{Node: n.Node.Id, Cancel: true}
		}
	}
	a.note("drain %v: %v", req, a.drain(a.stopping, via, req))
}

var mustHappen = []string{
	"writes", "batches", "failed conditions", "point reads", "pages", "scans", "table deletions", "splits", "merges", "moves", "snapshots",
	pagesBy("index on Parity"), pagesBy("backward scan"), pagesBy("index on Shade"), pagesBy("index on Rank, in its order"),
	pagesBy("index on Shade,Rank, in its order"), "ordered scans for a value", "scans for a value and a range",
	"scans for a value", "scans upwards", "scans downwards", "counts", "aggregates", "indexes made", "indexes dropped",
	"partition deletions", "large partition deletions", "truncations", "renames", "undeletions", "keys revoked", "grants revoked",
	"tokens of the first key", "tokens of the latest key", "tokens beyond their role", "tokens of strangers", "expired tokens", "forged tokens",
	"expired rows hidden", "expired rows swept", "expired rows written again", "rich rows", "adds",
	inFeed(followedTable, client.Inserted), inFeed(followedTable, client.Updated), inFeed(followedTable, client.Deleted), inFeed(followedTable, client.Expired),
	"truncated rows in the feed", pastOf(followedTable),
	"transactions", "transactions with checks", "failed transactions", "read transactions",
	"transfers", "wide transfers", "transfers by a batch", "transfers by a read and a write", "overdrafts", "tokens repeated", "tokens repeated in doubt",
	"abandoned locks", "audits", "audits of the past", "backups", pastOf(bankTables[0]), pastOf(bankTables[1]),
	renewals(history.OK, "leases"), renewals(history.Missing, "leases"), renewals(history.OK, "sessions"), renewals(history.Missing, "sessions"),
}

// awaitProgress fails a run in which something that it is meant to test never happens. Most runs need no wait.
func awaitProgress(w *workload) {
	seen := func() map[string]int {
		return map[string]int{
			"splits": w.logged("step=split"), "merges": w.logged("step=merge"),
			"moves": w.logged(`step="promote a replica"`), "snapshots": w.logged("installed snapshot"),
			"abandoned locks":            abandonedLocks(w.Nodes...),
			"nodes rebuilt after damage": w.logged(rebuilt),
			"errors for lack of space":   w.logged(syscall.ENOSPC.Error()),
		}
	}
	w.await("progress of every kind", func(*clusterpb.StatusResponse) error {
		counts, changes := w.counts.all(), seen()
		for _, kind := range mustHappen {
			if counts[kind]+changes[kind] <= 0 {
				return fmt.Errorf("there have been no %s", kind)
			}
		}
		return nil
	})
	for kind, count := range seen() {
		w.counts.add(kind, count)
	}
}
