//go:build damage

package damage_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"trestle/partition/storetest"
	"trestle/test/harness"
	"trestle/test/must"
)

var lone = harness.Options{Nodes: 1, InitFlags: []string{"--replicas", "1", "--ranges", "2"}}

// copyOf returns a node of a cluster of its own, not yet started, with a copy of another's directory.
func copyOf(t *testing.T, original *harness.Node) *harness.Node {
	n := harness.NewCluster(t, harness.Options{}).AddNode()
	n.Key = original.Key
	must.OK(t, os.CopyFS(n.Dir, os.DirFS(original.Dir)))
	return n
}

// servesOrStops starts a node, and reports whether it has read all its files and serves. Meanwhile it must give no wrong answer.
func servesOrStops(t *testing.T, n *harness.Node, want entities) (serves bool) {
	t.Helper()
	n.Start()
	must.Eventually(t, "the node to serve or to stop", func() error {
		if n.Exited() {
			return nil
		}
		if err := n.Ready(); err != nil {
			return err
		}
		got, err := read(t, n)
		if err != nil {
			return err
		}
		want.mustEqual(t, got)
		err = n.Scrubbed()
		serves = err == nil
		return err
	})
	return serves
}

// wantOneLine checks how a damaged node has stopped.
func wantOneLine(t *testing.T, n *harness.Node) (line string) {
	t.Helper()
	lines := strings.Split(strings.TrimSpace(n.Log()), "\n")
	line = lines[len(lines)-1]
	if must.Contain(t, line, "trestle: data directory "+n.Dir+" is damaged (", `"trestle recover"`); n.Wait() != 1 || strings.Count(n.Log(), "trestle: ") != 1 {
		t.Errorf("the node ended with %d", n.Wait())
	}
	return line
}

// recoverFrom returns what "trestle recover" says of a directory, and the entities that it saves.
func recoverFrom(t *testing.T, from *harness.Node) (report string, saved entities, err error) {
	t.Helper()
	c := harness.NewCluster(t, harness.Options{})
	n, before := c.AddNode(), hashes(t, from.Dir)
	n.Key = from.Key
	r := c.Shell().Try("recover", "--yes", "--data", from.Dir, "--to", n.Dir)
	if r.Code == 0 {
		n.StartAndWait()
		saved, _ = read(t, n) // A table that is lost has no entities.
		n.Kill()
	}
	if fmt.Sprint(before) != fmt.Sprint(hashes(t, from.Dir)) {
		t.Error("the recovery has changed the damaged directory")
	}
	return r.Stdout + r.Stderr, saved, r.Err()
}

const nothingLost = "No acknowledged write is lost: the survivors include a majority of every range"

// The node is killed, so its latest writes are only in its write-ahead logs.
func TestEachFileOfALoneNodeIsDamagedInEachWay(t *testing.T) {
	t.Parallel()
	c, want := startFilled(t, lone)
	original := c.Nodes[0]
	original.Kill()
	for _, file := range original.Files("*") {
		info, err := os.Stat(filepath.Join(original.Dir, file))
		must.OK(t, err)
		for _, damage := range harness.Damages {
			if info.Size() == 0 && damage.Name != harness.Delete.Name {
				continue
			}
			t.Run(strings.ReplaceAll(file, "/", " ")+" "+damage.Name, func(t *testing.T) {
				t.Parallel()
				n := copyOf(t, original)
				damage.To(t, filepath.Join(n.Dir, file), 0.5)
				before := hashes(t, n.Dir)
				if servesOrStops(t, n, want) {
					return
				}
				line := wantOneLine(t, n)
				must.Contain(t, line, filepath.Base(file))
				if !strings.Contains(n.Log(), "stopping after finding damage") && !strings.Contains(file, "catalog") {
					wantTablesKept(t, before, hashes(t, n.Dir))
				}

				report, saved, err := recoverFrom(t, n)
				same := want.same(saved)
				t.Logf("%d of %d entities saved, and %d others\n%s\n%s", same, len(want), len(saved)-same, line, report)
				switch isTable := strings.HasPrefix(file, "store/state/") && strings.HasSuffix(file, ".sst"); {
				case err != nil:
					t.Errorf("the recovery failed: %v", err)
				case isTable && damage.Name != harness.Flip.Name:
					// The file had the first three quarters, and the catalog.
					if must.Contain(t, report, "Entities may be LOST"); same < len(want)/5 {
						t.Errorf("only %d entities were saved", same)
					}
				case isTable:
					if must.Contain(t, report, "Entities may be LOST"); same < len(want)*9/10 {
						t.Errorf("one bad block has cost %d entities", len(want)-same)
					}
				case strings.HasPrefix(file, "store/log/") && !strings.Contains(report, nothingLost):
					// The state was not synced, so it may end a little before the log did.
					if must.Contain(t, report, "may be"); same < len(want)*9/10 {
						t.Errorf("a bad log has cost %d entities", len(want)-same)
					}
				default:
					want.mustEqual(t, saved)
				}
			})
		}
	}
}

func wantTablesKept(t *testing.T, before, after map[string][32]byte) {
	t.Helper()
	for file, sum := range before {
		if strings.HasPrefix(file, "store/state/") && after[file] != sum {
			t.Errorf("%s has changed or gone", file)
		}
	}
}

func deleteLogs(t *testing.T, n *harness.Node) {
	for _, file := range n.Files("*.log") {
		harness.Delete.To(t, filepath.Join(n.Dir, file), 0)
	}
}

func TestALogCleaner(t *testing.T) {
	t.Parallel()
	c, want := startFilled(t, lone)
	n := c.Nodes[0]

	n.Kill()
	killed := copyOf(t, n)
	if deleteLogs(t, killed); servesOrStops(t, killed, want) {
		t.Fatal("a killed node serves without its logs")
	}
	must.Contain(t, wantOneLine(t, killed), ".log is missing")
	if report, saved, err := recoverFrom(t, killed); err != nil || strings.Contains(report, nothingLost) || len(saved) < len(want)/2 {
		t.Errorf("%d of %d entities were saved, with %v:\n%s", len(saved), len(want), err, report)
	}

	n.StartAndWait()
	write(t, n, 40, 42)
	want = mustRead(t, n)
	deleteLogs(t, n)
	n.Eventually("a running node to save what its logs held", func() error { return n.HasMetric(`trestle_mended_files_total [2-9]`) })
	if n.Kill(); !servesOrStops(t, n, want) {
		t.Fatal("the node has stopped, though it had saved all")
	}

	write(t, n, 42, 44)
	want = mustRead(t, n)
	n.Stop()
	if deleteLogs(t, n); !servesOrStops(t, n, want) {
		t.Fatal("a node that was stopped in good order needs its logs")
	}
}

// A directory of the first release has no seals.
func TestADamagedManifestWithoutSeals(t *testing.T) {
	t.Parallel()
	c, _ := startFilled(t, lone)
	// As it starts, it moves its log's entities to a table file, which the MANIFEST's last record lists.
	c.Nodes[0].Kill()
	c.Nodes[0].StartAndWait()
	write(t, c.Nodes[0], 40, 45)
	want := mustRead(t, c.Nodes[0])
	c.Nodes[0].Kill()
	must.OK(t, os.Remove(filepath.Join(c.Nodes[0].Dir, "store", "SEALS")))
	for name, damage := range map[string]func(n *harness.Node){
		"flipped":        func(n *harness.Node) { harness.Flip.To(t, n.Newest("state", "MANIFEST-*"), 0.9) },
		"cut":            func(n *harness.Node) { harness.Cut.To(t, n.Newest("state", "MANIFEST-*"), 0.9) },
		"without marker": func(n *harness.Node) { harness.Delete.To(t, n.Newest("state", "marker.manifest*"), 0) },
	} {
		n := copyOf(t, c.Nodes[0])
		damage(n)
		before := hashes(t, n.Dir)
		if servesOrStops(t, n, want) {
			t.Fatalf("%s: the node serves", name)
		}
		wantOneLine(t, n)
		wantTablesKept(t, before, hashes(t, n.Dir))
		_, saved, err := recoverFrom(t, n)
		must.OK(t, err)
		want.mustEqual(t, saved)
	}
	if !servesOrStops(t, c.Nodes[0], want) {
		t.Error("a whole directory is refused")
	}
}

func TestNoBackupIsTakenOfARangeThatHasLostAnEntity(t *testing.T) {
	t.Parallel()
	c, _ := startFilled(t, lone)
	n := c.Nodes[0]
	awaitSums(t, n)
	storetest.LoseEntity(t, n.Dir)
	n.StartAndWait()
	backup := c.Shell().Start("backup", t.TempDir())
	n.Wait()
	must.Contain(t, wantOneLine(t, n), "are not those that were written")
	if backup.Exited() && backup.Wait() == 0 {
		t.Error("the backup succeeded")
	}
}

// awaitSums leaves a node stopped, once the sum of each of its ranges is known.
func awaitSums(t *testing.T, n *harness.Node) {
	t.Helper()
	// A node that is stopped between a range's scrub and the record of its sum would have no reason to scrub again.
	flags := n.ServeFlags
	n.ServeFlags = slices.Concat(flags, []string{"--scrub-every", "1s"})
	defer func() { n.ServeFlags = flags }()
	must.Eventually(t, "the sums to be known", func() (err error) {
		n.Stop()
		for _, state := range storetest.RangeStates(t, n.Dir) {
			if state.Sum == nil || state.Sum.UnknownAt != 0 {
				err = fmt.Errorf("range %d has the sum %v", state.Range.Id, state.Sum)
			}
		}
		if err != nil {
			n.StartAndWait()
			n.Eventually("a scrub", func() error { return n.HasMetric(`trestle_scrubs_total{of="replica"} [1-9]`) })
		}
		return err
	})
}
