//go:build faults && linux

package faults

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/go-cmp/cmp"

	"trestle/client"
	"trestle/proto/clusterpb"
	"trestle/test/driver"
	"trestle/test/harness"
	"trestle/test/must"
)

// backups keeps a chain and a followed backup through the faults. It holds what they restore to the tables' change feeds.
type backups struct {
	*workload
	feeds           []*follower
	chain, followed string
	// job has a credential that can only back up.
	job harness.Shell
	// links is its client's until the workload stops.
	links []chainLink
	// following is nil in a run without a journal.
	following *harness.Process
}

type chainLink struct {
	ID, Parent string
	Moment     time.Time
}

type restorableSpan struct{ From, To time.Time }

// startBackups follows only if told to, since ranges that keep a journal take other paths than those that don't.
func startBackups(w *workload, feeds []*follower, follow bool) *backups {
	b := &backups{workload: w, feeds: feeds, chain: w.t.TempDir(), followed: w.t.TempDir()}
	b.job = w.Shell().With("TRESTLE_CREDENTIAL=" + w.Shell().Run("operator", "create", "job", "--role", "backup"))
	if follow {
		b.following = b.job.Start("backup", b.followed, "--follow")
		b.following.WaitForLog("Backed up")
	}
	b.extendChain()
	w.every(time.Duration(*faultCount)*time.Second, func(*actor) { b.extendChain() })
	return b
}

// extendChain has to outlast any fault, once it has reached a node.
func (b *backups) extendChain() {
	r := b.job.Try("backup", b.chain, "--json")
	if strings.HasPrefix(r.Stderr, "trestle: cannot use node") {
		return
	}
	var link chainLink
	if r.Err() != nil || json.Unmarshal([]byte(r.Stdout), &link) != nil {
		b.t.Errorf("at %v, a backup of the chain failed: %v", time.Since(b.began), r)
		return
	}
	if n := len(b.links); n > 0 && link.Parent != b.links[n-1].ID {
		b.t.Errorf("at %v, a backup did not go on from %s: %v", time.Since(b.began), b.links[n-1].ID, r)
	}
	b.note("backup %s of the chain is of %v", link.ID, link.Moment)
	b.links = append(b.links, link)
	b.counts.add("backups of the chain", 1)
}

// check is for when the workload has stopped, and the feeds have caught up.
func (b *backups) check() {
	b.note("restoring the backups")
	before, changes := len(b.links), b.changesIn(b.Shell())
	present := b.tablesOf(b.Nodes[0].Endpoint)
	// A rename or a truncation that timed out may still end meanwhile.
	must.Await(b.t, "a backup during which the tables rest", func() bool {
		earlier := present
		b.extendChain()
		present = b.tablesOf(b.Nodes[0].Endpoint)
		return cmp.Equal(earlier, present)
	})
	if len(b.links) == before || before == 0 {
		b.t.Errorf("the chain has the backups %v", b.links)
		return
	}
	last := b.links[len(b.links)-1]
	b.expectPresent(present, changes, b.chain, "--id", last.ID)
	if before > 1 {
		link := pick(b.random, b.links[1:before])
		b.expectPast(link.Moment, b.chain, "--id", link.ID)
	}
	if b.following == nil {
		return
	}

	spans := b.stopFollowing(last.Moment)
	if len(spans) > 1 && !b.diskWasLow.Load() {
		b.t.Errorf("the journal has gaps, though no disk ran low: %v\n%s", spans, b.following.Log())
	}
	b.expectPresent(present, nil, b.followed)
	var times []time.Time
	for _, f := range b.feeds {
		for _, change := range f.changes {
			if slices.ContainsFunc(spans, func(s restorableSpan) bool { return change.Time.After(s.From) && change.Time.Before(s.To) }) {
				times = append(times, change.Time)
			}
		}
	}
	// A change must be all there at its time, and not at all just before.
	for i := 0; i < 2 && len(times) > 0; i++ {
		at := pick(b.random, times).Add(-time.Duration(i) * 100 * time.Nanosecond)
		b.expectPast(at, b.followed, "--as-of", at.Format(time.RFC3339Nano))
		b.counts.add("restores as of a time", 1)
	}
}

// stopFollowing waits until a time can be restored.
func (b *backups) stopFollowing(through time.Time) (spans []restorableSpan) {
	b.following.Eventually("the journal to be stored", func() error {
		spans = harness.JSON[struct{ Spans []restorableSpan }](b.Shell(), "backup", "list", b.followed).Spans
		if len(spans) == 0 || spans[len(spans)-1].To.Before(through) {
			time.Sleep(5 * statusPause)
			return fmt.Errorf("it has %v", spans)
		}
		return nil
	})
	b.following.StopCleanly()
	return spans
}

// restore returns the tables and the audit trail of a new cluster that it has restored into, and what the command warned of.
func (b *backups) restore(args ...string) (tables map[string][]string, changes map[auditedChange]bool, notices string) {
	spare := harness.StartCluster(b.t, harness.Options{Nodes: 1, InitFlags: []string{"--replicas=1"}})
	node := spare.Nodes[0]
	node.Quiet = true
	defer node.Kill()
	notices = spare.Shell().Exits(0, append([]string{"restore"}, args...)...).Stderr
	return b.tablesOf(node.Endpoint), b.changesIn(spare.Shell()), notices
}

type auditedChange struct{ Time, Credential, Action, Table, Detail, Result string }

// changesIn returns the records of a cluster's audit trail that can't change any more.
func (b *backups) changesIn(sh harness.Shell) map[auditedChange]bool {
	changes := make(map[auditedChange]bool)
	for line := range strings.Lines(sh.Run("audit", "--json")) {
		var change auditedChange
		if must.OK(b.t, json.Unmarshal([]byte(line), &change)); change.Result == clusterpb.ResultOK {
			changes[change] = true
		}
	}
	return changes
}

// tablesOf leaves out what may expire, since that goes on.
func (b *backups) tablesOf(e harness.Endpoint) (tables map[string][]string) {
	c, d := harness.Client(b.t, e), driver.GRPC(b.t, e)
	must.Eventually(b.t, "a read of every table", func() error {
		tables = make(map[string][]string)
		for name, err := range c.ListTables(b.t.Context(), client.TableQuery{}) {
			if err != nil {
				return err
			}
			described, err := c.Table(name).Describe(b.t.Context())
			if err != nil {
				return err
			}
			if tables[name] = nil; described.Expiry.TimeToLive > 0 {
				continue
			}
			all, err := driver.All(b.t.Context(), d, name, client.Query{})
			if err != nil {
				return err
			}
			for _, e := range all {
				tables[name] = append(tables[name], lasting(exactly(&e))...)
			}
			slices.Sort(tables[name])
		}
		return nil
	})
	return tables
}

func lasting(entities []string) []string {
	return slices.DeleteFunc(entities, func(text string) bool { return strings.Contains(text, "Until=") })
}

func (b *backups) expectPresent(present map[string][]string, changes map[auditedChange]bool, args ...string) {
	restored, restoredChanges, notices := b.restore(args...)
	for change := range changes {
		if b.counts.add("audit records restored", 1); !restoredChanges[change] {
			b.t.Errorf("a restore of %q lacks the audit record %v", args, change)
		}
	}
	if diff := cmp.Diff(present, restored); diff != "" {
		b.t.Errorf("a restore of %q is not the cluster (-cluster +restored):\n%s%s", args, diff, notices)
	}
}

func (b *backups) expectPast(at time.Time, args ...string) {
	restored, _, notices := b.restore(args...)
	for _, f := range b.feeds {
		// A low disk purges what a truncation took. And of two truncations, a follower that is cut off sees only the last.
		if f.table == followedTable && (f.excused != 0 || strings.Contains(notices, "table "+f.table+" of") || strings.Contains(notices, "The writes to")) {
			b.counts.add("restores that warn of a truncation", 1)
			continue
		}
		if want := lasting(f.asOf(at)); !slices.Equal(want, restored[f.table]) {
			b.t.Errorf("a restore of %q has another %s than there was at %v (-feed +restored):\n%s%s", args, f.table, at, cmp.Diff(want, restored[f.table]), notices)
		}
	}
}
