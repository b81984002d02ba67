//go:build damage

package damage_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"trestle/partition/storetest"
	"trestle/test/harness"
	"trestle/test/must"
)

func TestADamagedNodeIsRebuilt(t *testing.T) {
	t.Parallel()
	c, want := startFilled(t, harness.Options{})

	n := c.Nodes[0]
	n.Kill()
	harness.Flip.To(t, n.Newest("state", "MANIFEST-*"), 0.5)
	damaged := hashes(t, filepath.Join(n.Dir, "store"))
	n.Start()
	wantRebuilt(t, c, n, want, "state/MANIFEST-")
	aside, _ := filepath.Glob(filepath.Join(n.Dir, "damaged-*"))
	if len(aside) != 1 {
		t.Fatalf("the node has set aside %q", aside)
	}
	kept := hashes(t, filepath.Join(aside[0], "store"))
	for file, sum := range damaged {
		if kept[file] != sum {
			t.Errorf("%s was not set aside as it was", file)
		}
	}
	must.Contain(t, c.Shell().Run("cluster", "status"), "of damaged files, as damaged-* in its data directory")
	old := *n
	old.Dir = aside[0]
	if _, saved, err := recoverFrom(t, &old); err != nil || len(saved) < len(want)/2 {
		t.Errorf("%d entities were saved from what was set aside, with %v", len(saved), err)
	}

	// The second node finds its damage while it runs.
	n = c.Nodes[1]
	harness.Delete.To(t, n.Newest("state", "MANIFEST-*"), 0)
	wantRebuilt(t, c, n, want, "is missing")

	// It is as if the others had been lost before the first was rebuilt.
	n = c.Nodes[0]
	n.Kill()
	empty := harness.NewCluster(t, harness.Options{}).AddNode()
	empty.Start()
	empty.WaitForLog("not in a cluster yet")
	empty.Stop()
	must.OK(t, os.RemoveAll(filepath.Join(n.Dir, "store")))
	must.OK(t, os.Rename(filepath.Join(empty.Dir, "store"), filepath.Join(n.Dir, "store")))
	if report, saved, err := recoverFrom(t, n); err != nil || len(saved) < len(want)/2 {
		t.Errorf("%d entities were saved from a node that had set them aside, with %v: %s", len(saved), err, report)
	} else {
		must.Contain(t, report, "had been set aside, and may be old", aside[0])
	}

	// A store that can't be opened, for a cause other than damage, is not passed over.
	other := filepath.Join(n.Dir, "damaged-other")
	must.OK(t, os.Mkdir(other, 0o700))
	must.OK(t, os.WriteFile(filepath.Join(other, "identity.json"), []byte(`{"format":99,"node":"0123456789abcdef"}`), 0o600))
	report, _, _ := recoverFrom(t, n)
	must.Contain(t, report, other, "which is newer", "To go on without it, move it out of its data directory")
	must.OK(t, os.RemoveAll(other))

	// A node that had lost all its stores has set aside only its identity.
	lost, _ := filepath.Glob(filepath.Join(c.Nodes[1].Dir, "damaged-*"))
	must.OK(t, os.RemoveAll(filepath.Join(lost[0], "store")))
	must.OK(t, os.Rename(lost[0], other))
	report, _, err := recoverFrom(t, n)
	must.OK(t, err)
	must.Contain(t, report, "are too damaged to be used", other)
}

func TestADamagedNodeThatTheOthersNeedStopsAndChangesNothing(t *testing.T) {
	t.Parallel()
	c, want := startFilled(t, harness.Options{})
	n := c.Nodes[0]
	n.Kill()
	c.Nodes[1].Kill()
	harness.Cut.To(t, n.Newest("log", "*.log"), 0.5)
	before := hashes(t, n.Dir)
	n.Start()
	n.Wait()
	must.Contain(t, wantOneLine(t, n), "has been cut short", "the other nodes are no majority of 3 ranges and the catalog")
	for file, sum := range hashes(t, n.Dir) {
		if before[file] != sum {
			t.Errorf("%s has changed", file)
		}
	}

	c.Nodes[1].Start()
	n.Start()
	wantRebuilt(t, c, n, want, "has been cut short")
}

// The node that was put back, and one that was down, would be a majority that lacks acknowledged writes.
func TestADirectoryThatWasPutBackIsRefused(t *testing.T) {
	t.Parallel()
	c, _ := startFilled(t, harness.Options{})
	witness, n, absent := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	n.Kill()
	snapshot := t.TempDir()
	must.OK(t, os.CopyFS(snapshot, os.DirFS(n.Dir)))
	n.StartAndWait()
	absent.Stop()
	write(t, witness, 40, 45)
	want := mustRead(t, witness)
	n.Kill()
	// The witness remembers what it has seen of the others across its own restart.
	witness.Stop()
	witness.Start()

	n.Dir = snapshot
	n.Start()
	n.WaitForLog("stopping after finding damage.*put back to an earlier state")
	absent.Start()
	wantRebuilt(t, c, n, want, "put back to an earlier state")
}

func TestAReplicaThatHasLostAnEntityKnowsItself(t *testing.T) {
	t.Parallel()
	c, want := startFilled(t, harness.Options{ServeFlags: []string{"--scrub-every", "1s"}})
	n := c.Nodes[2]
	awaitSums(t, n)
	storetest.LoseEntity(t, n.Dir)
	n.Start()
	wantRebuilt(t, c, n, want, "are not those that were written")
}

// No sum covers an index, so nobody can tell which replica is right.
func TestADifferenceShowsAndTheOddReplicaIsNeverDestroyed(t *testing.T) {
	t.Parallel()
	c, want := startFilled(t, harness.Options{ServeFlags: []string{"--scrub-every", "1s", "--raft-log-size", "16KiB"}, InitFlags: []string{"--ranges", "1"}})
	table := harness.Client(t, c.Nodes[0].Endpoint).Table(tableName)
	must.OK(t, table.CreateIndex(t.Context(), "Row", nil))
	must.OK(t, table.WaitForIndex(t.Context(), "Row", nil))
	c.Shell().Run("cluster", "verify") // Now every replica has the index.
	n := c.Nodes[2]
	n.Stop()
	storetest.LoseIndexEntry(t, n.Dir)
	n.Start()
	must.Eventually(t, "the difference to show", func() error {
		output := c.Shell().Try("cluster", "status").Stdout
		for _, part := range []string{"is degraded: 1 range with replicas that differ.", "The replicas of range 1 differ:", "entities: 761", "Empty no directory"} {
			if !strings.Contains(output, part) {
				return errors.New(output)
			}
		}
		return nil
	})
	must.Eventually(t, "the metric to show it", func() error { return c.Nodes[0].HasMetric(`trestle_cluster_differing_ranges{.*} 1`) })
	if s := c.Shell().AwaitHealth("degraded", len(c.Nodes)); len(s.Differing) != 1 {
		t.Errorf("the status is %+v", s)
	}

	// The others move on without it, so it comes back to a snapshot.
	must.Eventually(t, "the odd one to have been told", func() error {
		n.Stop()
		if storetest.Disputed(t, n.Dir) {
			return nil
		}
		n.StartAndWait()
		return errors.New("it has not")
	})
	if s := c.Shell().AwaitHealth("degraded", len(c.Nodes)); len(s.Differing) != 1 {
		t.Errorf("with the odd one down, the status is %+v", s)
	}
	write(t, c.Nodes[0], 40, 50)
	n.Start()
	aside := *n
	aside.Dir = n.WaitForLog(`set aside a replica that differed.* set_aside=(\S+)`)[1]
	c.Shell().AwaitHealth("healthy", len(c.Nodes))
	report, saved, err := recoverFrom(t, &aside)
	if err != nil {
		t.Fatal(report)
	}
	want.mustEqual(t, saved)
}

func TestADirectoryThatWasPutBackIsRefusedByANodeThatSharesNoRange(t *testing.T) {
	t.Parallel()
	c, _ := startFilled(t, harness.Options{Nodes: 2, InitFlags: []string{"--replicas", "1"}})
	n := c.Nodes[slices.IndexFunc(c.Nodes, func(n *harness.Node) bool { return len(n.Files("catalog-*")) == 0 })]
	n.Stop()
	snapshot := t.TempDir()
	must.OK(t, os.CopyFS(snapshot, os.DirFS(n.Dir)))
	n.StartAndWait()
	write(t, n, 40, 45)
	n.Stop()
	n.Dir = snapshot
	n.Start()
	n.WaitForLog("stopping after finding damage.*put back to an earlier state")
}
