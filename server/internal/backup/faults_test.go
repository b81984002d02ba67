package backup_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"filippo.io/age"

	"trestle/client"
	"trestle/proto/clusterpb"
	"trestle/proto/keys"
	"trestle/server/internal/backup"
	"trestle/test/harness"
	"trestle/test/must"
)

const (
	// The large partition is more than the connections between its leader and a backup can buffer.
	largeRows     = 400
	largeRowBytes = 60 << 10
	partBytes     = 1 << 20
)

// fillLarge makes a table of one partition that does not compress.
func (s *site) fillLarge(name string, rows int) {
	t := s.t
	must.OK(t, s.CreateTable(t.Context(), name))
	writer := client.NewBulkWriter(t.Context(), s.Table(name), client.BulkOptions[int]{})
	for i := range rows {
		blob := make([]byte, largeRowBytes)
		rand.Read(blob)
		must.OK(t, writer.Add(client.Insert(client.Entity{PartitionKey: "large", RowKey: fmt.Sprint("m", i), Properties: []client.Property{{Name: "Blob", Value: blob}}}), i))
	}
	must.OK(t, writer.Flush())
}

// heldBackup is a backup that stops before each part of the large partition, until the test lets it go on.
type heldBackup struct {
	backup.Store
	reached, proceed chan struct{}
	done             chan error

	mu      sync.Mutex
	notices string
}

func startHeldBackup(ctx context.Context, cluster *backup.Cluster, store backup.Store) *heldBackup {
	h := &heldBackup{Store: store, reached: make(chan struct{}), proceed: make(chan struct{}), done: make(chan error, 1)}
	progress := &backup.Progress{Notice: func(text string) {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.notices += text + "\n"
	}}
	go func() {
		_, err := backup.Take(ctx, cluster, h, backup.TakeOptions{PartBytes: partBytes}, progress)
		h.done <- err
	}()
	return h
}

func (h *heldBackup) Put(ctx context.Context, name string, content []byte) error {
	if len(content) > partBytes/2 {
		for _, step := range []chan struct{}{h.reached, h.proceed} {
			select {
			case step <- struct{}{}:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
	return h.Store.Put(ctx, name, content)
}

// atEachStop runs the backup to its end.
func (h *heldBackup) atEachStop(t *testing.T, do func(stop int)) error {
	for stop := 0; ; stop++ {
		select {
		case err := <-h.done:
			return err
		case <-h.reached:
			do(stop)
			select {
			case <-h.proceed:
			case err := <-h.done:
				return err
			}
		case <-time.After(must.Timeout):
			t.Fatal("the backup is stuck")
		}
	}
}

// rewriter replaces the first and the last rows of some partitions in batches, each with the number of its round.
type rewriter struct{ rounds atomic.Int64 }

func startRewriter(t *testing.T, table *client.Table, partitions ...string) *rewriter {
	w, stopped := new(rewriter), make(chan struct{})
	t.Cleanup(func() { <-stopped })
	go func() {
		defer close(stopped)
		for round := int64(1); round < 100_000 && t.Context().Err() == nil; {
			var failed error
			for _, partition := range partitions {
				var ops []client.Operation
				for _, row := range []string{"a", "z"} {
					ops = append(ops, client.InsertOrReplace(client.Entity{PartitionKey: partition, RowKey: row, Properties: []client.Property{{Name: "Round", Value: round}}}))
				}
				_, err := table.Batch(t.Context(), ops...)
				failed = errors.Join(failed, err)
			}
			if failed == nil {
				w.rounds.Store(round)
				round++
			}
		}
	}()
	return w
}

// await waits for a round that began after the call.
func (w *rewriter) await(t *testing.T) int64 {
	goal := w.rounds.Load() + 2
	must.Eventually(t, "a round of writes", func() error {
		if done := w.rounds.Load(); done < goal {
			return fmt.Errorf("%d of %d are done", done, goal)
		}
		return nil
	})
	return goal
}

func TestNoBatchIsHalfInABackupThroughWritesSplitsAndALeadersDeath(t *testing.T) {
	t.Parallel()
	from := startSite(t, harness.Options{InitFlags: []string{"--ranges=1"}, ServeFlags: []string{"--split-size=2MiB"}})
	to, operator, dir := startSingle(t, 1, "--split-size=64KiB"), from.operator(), t.TempDir()
	fill(t, from.Client, "Still", 2000, 20)
	from.fillLarge("Busy", largeRows)
	largeKey := keys.TableOf(catalog(t, operator).Tables[0].Layout).Key(keys.Position("large", ""))
	partitions := []string{"large", "p1", "p2", "p3", "p4", "p5"}
	rewriters := []*rewriter{startRewriter(t, from.Table("Busy"), partitions[:1]...), startRewriter(t, from.Table("Busy"), partitions[1:]...)}
	acknowledged := min(rewriters[0].await(t), rewriters[1].await(t))
	still := digest(t, from.Client, "Still")

	held := startHeldBackup(t.Context(), operator, openDir(t, dir))
	must.OK(t, held.atEachStop(t, func(stop int) {
		if rewriters[0].await(t); stop > 0 {
			return
		}
		ranges := len(status(t, operator.Nodes[0]).Ranges)
		from.fillLarge("Late", 60) // This is too large for a range to share.
		var leader *harness.Node
		must.Eventually(t, "a split, and a leader of the large partition", func() error {
			now := status(t, operator.Nodes[0])
			if leader = from.leaderOf(now, largeKey); leader == nil || len(now.Ranges) == ranges {
				return fmt.Errorf("the ranges are %v", now.Ranges)
			}
			return nil
		})
		// Leadership may have moved since the read began, so the node that it goes through is restarted too.
		leader.Kill()
		leader.StartAndWait()
		from.Nodes[0].Kill()
	}))
	must.Contain(t, held.notices, "A range has to be read again", "Late of account testaccount is left out: it was made")

	to.run("backup", "verify", dir)
	to.run("restore", dir)
	if tables := to.tables(); !slices.Equal(tables, []string{"Busy", "Still"}) {
		t.Errorf("the backup has the tables %q", tables)
	}
	parts := len(partsOf(t, dir)) + len(must.Get(backup.Open(t.Context(), openDir(t, dir))).Trail.Parts)
	if files, _ := os.ReadDir(dir); len(files) != 2*parts+1 {
		t.Errorf("the backup has %d files, but only %d parts and their indexes", len(files), parts)
	}
	wantSame(t, still, to.Client, "Still")
	to.wantCount("Busy", largeRows+2*len(partitions))
	for _, partition := range partitions {
		first, err := to.Table("Busy").Get(t.Context(), partition, "a")
		must.OK(t, err)
		last, err := to.Table("Busy").Get(t.Context(), partition, "z")
		must.OK(t, err)
		if first.ETag != last.ETag || first.Get("Round") != last.Get("Round") || first.Get("Round").(int64) < acknowledged {
			t.Errorf("got %v and %v, want both from one batch, of round %d or later", first, last, acknowledged)
		}
	}
}

func (s *site) wantCount(table string, want int) {
	s.t.Helper()
	if got, err := s.Table(table).Count(s.t.Context(), client.Query{}); got != want {
		s.t.Errorf("%s has %d entities (error: %v), want %d", table, got, err, want)
	}
}

func (s *site) leaderOf(status *clusterpb.StatusResponse, key []byte) *harness.Node {
	for _, r := range status.Ranges {
		for _, n := range status.Nodes {
			if i := slices.Index(s.Addresses(), n.Node.Address); i >= 0 && n.Node.Id == r.Leader && keys.SpanOf(r.Range.Span).Contains(key) {
				return s.Nodes[i]
			}
		}
	}
	return nil
}

func TestAStalledBackupHoldsUpNothingAndAnInterruptedOneIsNotWhole(t *testing.T) {
	t.Parallel()
	s, dir := startSingle(t, 1), t.TempDir()
	s.fillLarge("Busy", largeRows)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	err := startHeldBackup(ctx, s.operator(), openDir(t, dir)).atEachStop(t, func(stop int) {
		if stop == 1 {
			s.wantCount("Busy", largeRows)
			s.Nodes[0].StopCleanly()
			interrupt()
		}
	})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("the backup ends with %v", err)
	}
	s.wantRefusal("one that did not finish", "backup", "verify", dir)
}

// beforeFirstFile is a store that runs a function once, when the backup has read the catalog but no range.
type beforeFirstFile struct {
	backup.Store
	once func() error
}

func (b beforeFirstFile) Put(ctx context.Context, name string, content []byte) error {
	if len(content) == 0 { // That is the marker, which comes before the catalog is read.
		return b.Store.Put(ctx, name, content)
	}
	return errors.Join(b.once(), b.Store.Put(ctx, name, content))
}

func TestATableThatIsDeletedMeanwhileIsLeftOutRatherThanEmpty(t *testing.T) {
	t.Parallel()
	s, dir := startSingle(t, 2, "--keep-deleted=0"), t.TempDir()
	fill(t, s.Client, "Kept", 100, 1)
	fill(t, s.Client, "Remade", 100, 1)
	identity, err := age.GenerateX25519Identity()
	must.OK(t, err)
	store := beforeFirstFile{openDir(t, dir), sync.OnceValue(func() error {
		return errors.Join(s.DeleteTable(t.Context(), "Remade"), s.CreateTable(t.Context(), "Remade"))
	})}
	var notices string
	manifest, err := backup.Take(t.Context(), s.operator(), store, backup.TakeOptions{Recipients: []age.Recipient{identity.Recipient()}},
		&backup.Progress{Notice: func(text string) { notices += text }})
	if must.OK(t, err); len(manifest.Tables) != 1 || manifest.Tables[0].Name != "Kept" || manifest.Tables[0].Entities != 100 {
		t.Errorf("the backup has %+v", manifest.Tables)
	}
	must.Contain(t, notices, "Remade of account testaccount is left out: it was deleted")
}

func TestATableThatIsTruncatedOrRenamedMeanwhileIsWholeOrEmpty(t *testing.T) {
	t.Parallel()
	s, dir, ctx := startSingle(t, 2), t.TempDir(), t.Context()
	for _, name := range []string{"Deleted", "Purged", "Renamed", "Truncated"} {
		fill(t, s.Client, name, 100, 1)
	}
	must.OK(t, s.DeleteTable(ctx, "Deleted"))
	store := beforeFirstFile{openDir(t, dir), sync.OnceValue(func() error {
		return errors.Join(s.Table("Truncated").Truncate(ctx), s.RenameTable(ctx, "Renamed", "Other"),
			must.ErrorOf(s.Table("Purged").TruncateWith(ctx, client.DeleteOptions{Purge: true})))
	})}
	recipient := must.Get(age.GenerateX25519Identity()).Recipient()
	var notices []string
	progress := &backup.Progress{Notice: func(notice string) { notices = append(notices, notice) }}
	manifest := must.Get(backup.Take(ctx, s.operator(), store, backup.TakeOptions{Recipients: []age.Recipient{recipient}}, progress))
	entities := make(map[string]int64)
	for _, table := range manifest.Tables {
		entities[table.Name] = table.Entities
	}
	must.Equal(t, entities, map[string]int64{"Purged": 0, "Renamed": 100, "Truncated": 100})
	must.Equal(t, len(manifest.LeftOut), 1)
	must.Equal(t, notices, []string{"The entities of table Purged of account " + manifest.Tables[0].Account + " are left out: it was truncated and purged during the backup."})
	s.run("backup", "verify", dir)
}
