package backup_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"filippo.io/age"

	"trestle/client"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/server/internal/backup"
	"trestle/test/harness"
	"trestle/test/must"
)

// follow returns how to stop following, which gives the notices.
func (s *site) follow(dir string, o backup.TakeOptions) (stop func() string) {
	return s.followInto(openDir(s.t, dir), o)
}

func (s *site) followInto(place backup.Store, o backup.TakeOptions) (stop func() string) {
	ctx, cancel := context.WithCancel(s.t.Context())
	said, ended, operator := new(notices), make(chan error, 1), s.operator()
	options := backup.FollowOptions{TakeOptions: o, StoreEvery: time.Millisecond, Taken: func(context.Context, *backup.Backup) error { return nil }}
	go func() { ended <- backup.Follow(ctx, operator, place, options, said.progress()) }()
	s.awaitStoredIn(place)
	return func() string {
		cancel()
		must.OK(s.t, <-ended)
		return said.String()
	}
}

func spansOf(t testing.TB, dir string) []backup.Span { return spansIn(t, openDir(t, dir)) }

func spansIn(t testing.TB, place backup.Store) []backup.Span {
	return must.Get(must.Get(backup.ReadPlace(t.Context(), place)).Spans(t.Context(), quiet()))
}

// awaitStored waits until the present can be restored.
func (s *site) awaitStored(dir string) { s.awaitStoredIn(openDir(s.t, dir)) }

func (s *site) awaitStoredIn(place backup.Store) {
	now := time.Now()
	must.Await(s.t, "the journal to be stored", func() bool {
		spans := spansIn(s.t, place)
		return len(spans) > 0 && spans[len(spans)-1].To.After(now)
	})
}

type mark struct {
	at    time.Time
	state map[string]string
}

func (s *site) mark() mark { return mark{time.Now(), s.state()} }

func TestEveryTimeOfAJournalRestoresWhatWasThere(t *testing.T) {
	t.Parallel()
	identity := must.Get(age.GenerateX25519Identity())
	recipients, identities := []age.Recipient{identity.Recipient()}, []age.Identity{identity}
	w, to, dir := newWorkload(startSingle(t, 3)), startSingle(t, 1, "--keep-deleted=0"), t.TempDir()
	// A batch is larger than a part, so that pages end within moments, and segments overflow.
	options := backup.TakeOptions{EncryptTo: recipients, PartBytes: 300}
	stop := w.follow(dir, options)
	var marks []mark
	write := func() {
		for range 3 {
			w.changeEntities()
		}
		marks = append(marks, w.mark())
	}
	for kind := range 4 {
		write()
		w.changeTables(kind)
		w.put(w.anyTable())
		w.awaitStored(dir)
		marks = append(marks, w.mark())
	}

	t.Log("A transaction is all there at its Timestamp, and not at all just before.")
	before := w.state()
	done := must.Get(w.Transact(t.Context(), client.Insert(client.Entity{PartitionKey: "x"}).In(w.live[0]), client.Insert(client.Entity{PartitionKey: "y"}).In(w.live[1])))
	marks = append(marks, mark{done.Timestamp.Add(-entity.Tick), before}, mark{done.Timestamp, w.state()})

	t.Log("A table that is restored meanwhile comes from the journal, with its old Timestamps.")
	first := must.Get(backup.Find(t.Context(), openDir(t, dir), backup.Choice{AsOf: marks[0].at, Identities: identities}, quiet()))
	must.Get(first.Restore(t.Context(), w.operator(), backup.RestoreOptions{Selection: backup.Selection{Table: "Table1", As: "Again"}}, quiet()))

	t.Log("With no follower, a new table and a truncation still have their times.")
	stop()
	write()
	w.create()
	write()
	w.changeTables(0)
	write()
	stop = w.follow(dir, options)
	write()
	must.Equal(t, len(readPlace(t, dir).Backups), 1)

	t.Log("A later backup, and a prune, take nothing from the times after it.")
	for _, m := range marks[:len(marks)-1] {
		to.wantRestore(dir, backup.Choice{AsOf: m.at, Identities: identities}, m.state)
	}
	options.Full = true
	full := w.take(dir, options)
	w.create()
	write()
	must.Contain(t, stop(), "Following goes on from")
	must.Equal(t, len(spansOf(t, dir)), 1)
	must.OK(t, prune(t.Context(), openDir(t, dir), backup.Retention{Since: marks[0].at}))
	to.wantRestore(dir, backup.Choice{AsOf: marks[0].at, Identities: identities}, marks[0].state)
	if len(must.Get(filepath.Glob(filepath.Join(dir, "*", "*.overflow.*")))) == 0 {
		t.Error("no segment has overflowed")
	}
	must.OK(t, prune(t.Context(), openDir(t, dir), backup.Retention{Keep: 1}))
	must.Equal(t, spansOf(t, dir)[0].From, full.Moment)
	to.wantRestore(dir, backup.Choice{Identities: identities}, w.state())
}

func TestAnUndeletedTableBringsABackupAndWhatHadExpiredStaysGone(t *testing.T) {
	t.Parallel()
	s, to, dir, ctx := startSingle(t, 1), startSingle(t, 1, "--keep-deleted=0"), t.TempDir(), t.Context()
	fill(t, s.Client, "Away", 5, 5)
	must.OK(t, s.DeleteTable(ctx, "Away"))
	must.OK(t, s.CreateTable(ctx, "Visits"))
	must.OK(t, s.Table("Visits").SetExpiry(ctx, client.Expiry{Property: "Ends"}))
	stop := s.follow(dir, backup.TakeOptions{})
	var written client.Version
	for i, ends := range []time.Time{time.Now().Add(time.Hour), time.Now().Add(-time.Hour)} {
		written = must.Get(s.Table("Visits").Batch(ctx, client.Insert(client.Entity{RowKey: fmt.Sprint(i), Properties: []client.Property{{Name: "Ends", Value: ends}}})))
	}
	// No sweep can have come by then.
	expired := mark{written.Timestamp, s.state()}
	s.awaitStored(dir)
	s.Nodes[0].Shell(t).Run("table", "undelete", "Away")
	must.Await(t, "another backup", func() bool { return len(readPlace(t, dir).Backups) == 2 })
	stop()
	to.run("restore", dir, "--no-expiry", "--as-of", expired.at.Format(time.RFC3339Nano))
	must.Equal(t, to.state(), expired.state)
	must.OK(t, to.DeleteTable(ctx, "Visits"))
	to.wantRestore(dir, backup.Choice{}, s.state())
}

func TestFollowingOutlastsAKillAndTheLossOfItsPin(t *testing.T) {
	t.Parallel()
	s, to, dir := startSingle(t, 2), startSingle(t, 1, "--keep-deleted=0"), t.TempDir()
	w := newWorkload(s)
	follower := s.sh.Start("backup", dir, "--follow")
	s.awaitStored(dir)
	w.put(w.anyTable())
	unstored := s.mark()
	// The follower renews its pin when it sees a new table, and must not give up what it has only read.
	for catalogs := 2; catalogs <= 3; catalogs++ {
		w.create()
		must.Await(t, "a new catalog", func() bool { return len(must.Get(filepath.Glob(filepath.Join(dir, "*", "*.catalog.zst")))) >= catalogs })
	}
	follower.Kill()
	follower = s.sh.Start("backup", dir, "--follow")
	follower.WaitForLog("Following goes on")
	follower.StopCleanly()
	stdout, notices := to.run("restore", dir, "--as-of", unstored.at.Format(time.RFC3339Nano))
	must.Contain(t, notices, "The audit trail is restored only up to about")
	must.Contain(t, stdout, "with the changes up to")
	must.Contain(t, to.sh.Run("restore", dir, "--as-of", unstored.at.Format(time.RFC3339Nano), "--json"), `"already_restored": 2`)
	must.Equal(t, to.state(), unstored.state)

	header := must.ReadFile(t, must.Get(filepath.Glob(filepath.Join(dir, "*", "journal.json")))[0])
	pin := &clusterpb.JournalPin{Release: true}
	_, header, _ = strings.Cut(header, `"pin": "`)
	must.Get(fmt.Sscanf(header, "%d", &pin.Id))
	ctx, node := service(t, s.operator())
	must.Get(node.PinJournal(ctx, &clusterpb.PinJournalRequest{Pin: pin}))
	w.put(w.anyTable())
	lost := time.Now()
	follower = s.sh.Start("backup", dir, "--follow")
	follower.WaitForLog("starts afresh")
	s.awaitStored(dir)
	w.put(w.anyTable())
	follower.StopCleanly()
	spans := harness.JSON[listed](s.sh, "backup", "list", dir).Spans
	must.Equal(t, len(spans), 2)
	to.wantRefusal(fmt.Sprintf("it has the cluster %v, and %v", spans[0], spans[1]), "restore", dir, "--as-of", lost.Format(time.RFC3339Nano))

	t.Log("A journal with a hole is not taken for a shorter one.")
	segments := must.Get(filepath.Glob(filepath.Join(dir, "*", fmt.Sprint("*-", spans[1].To.UnixNano()/100, "-*.segment.zst"))))
	segments = must.Get(filepath.Glob(filepath.Join(filepath.Dir(segments[0]), "*.segment.zst")))
	whole := must.ReadFile(t, segments[0])
	must.WriteFile(t, segments[0], whole[1:])
	s.wantRefusal("does not match its checksum", "backup", "verify", dir)
	must.OK(t, os.Remove(segments[0]))
	s.wantRefusal("a file is missing from it", "backup", "verify", dir)
}

func TestARestoreSaysWhichWritesOfAGapItLeavesOut(t *testing.T) {
	t.Parallel()
	s, dir, ctx := startSingle(t, 1), t.TempDir(), t.Context()
	fill(t, s.Client, "Orders", 2, 2)
	s.follow(dir, backup.TakeOptions{})()
	before := time.Now()
	fill(t, s.Client, "Brief", 2, 2)
	s.run("restore", dir, "--table=Orders", "--as=Before")
	during := time.Now()
	must.OK(t, s.DeleteTable(ctx, "Brief"))
	s.follow(dir, backup.TakeOptions{})()

	_, stderr := s.run("backup", "verify", dir, "--as-of", during.Format(time.RFC3339Nano))
	must.Contain(t, stderr, "The writes to 1 table are left out")
	must.Contain(t, stderr, "Table Before of account")
	for _, at := range []time.Time{before, spansOf(t, dir)[0].To} {
		if _, stderr := s.run("backup", "verify", dir, "--as-of", at.Format(time.RFC3339Nano)); strings.Contains(stderr, "left out") {
			t.Errorf("as of %v, it says %s", at, stderr)
		}
	}
}

func TestAFollowerWithoutKeysDoesNotHideThoseOfABackup(t *testing.T) {
	t.Parallel()
	s, dir := startSingle(t, 1), t.TempDir()
	identity, recipient := newIdentity(t)
	stop := s.follow(dir, backup.TakeOptions{})
	s.run("backup", dir, "--encrypt-keys-to", recipient)
	s.awaitStored(dir)
	stop()
	stdout, stderr := s.run("backup", "verify", dir, "--identity", identity)
	must.Contain(t, stdout, "with the changes up to")
	must.Contain(t, stdout, "with encrypted account keys")
	must.Contain(t, stderr, "The follower stored no account keys")
}

func TestEachTruncationInAGapKeepsItsTime(t *testing.T) {
	t.Parallel()
	s, to, dir, ctx := startSingle(t, 1), startSingle(t, 1, "--keep-deleted=0"), t.TempDir(), t.Context()
	fill(t, s.Client, "Orders", 2, 2)
	s.follow(dir, backup.TakeOptions{})()
	fill(t, s.Client, "Newer", 3, 3)
	marks := []mark{s.mark()}
	for i := range 2 {
		must.OK(t, s.Table("Orders").Truncate(ctx))
		marks = append(marks, s.mark())
		must.Get(s.Table("Orders").Insert(ctx, client.Entity{RowKey: fmt.Sprint(i)}))
		marks = append(marks, s.mark())
	}
	must.OK(t, s.Table("Newer").Truncate(ctx))
	// This clears the time of the truncation from the table's settings.
	must.OK(t, s.Table("Orders").SetExpiry(ctx, client.Expiry{Property: "Absent"}))
	s.follow(dir, backup.TakeOptions{})()
	for _, m := range marks {
		to.wantRestore(dir, backup.Choice{AsOf: m.at}, m.state)
	}
}

func TestATruncationInAGapHoldsThoughItsEntitiesWereUndeleted(t *testing.T) {
	t.Parallel()
	s, to, dir, ctx := startSingle(t, 1), startSingle(t, 1, "--keep-deleted=0"), t.TempDir(), t.Context()
	fill(t, s.Client, "Orders", 2, 2)
	s.follow(dir, backup.TakeOptions{})()
	before := s.mark()
	must.OK(t, s.Table("Orders").Truncate(ctx))
	must.Get(s.Table("Orders").Insert(ctx, client.Entity{RowKey: "new"}))
	after := s.mark()
	must.Get(s.UndeleteTable(ctx, "Orders", client.UndeleteOptions{As: "Old"}))
	s.follow(dir, backup.TakeOptions{})()
	to.wantRestore(dir, backup.Choice{AsOf: before.at}, before.state)
	to.wantRestore(dir, backup.Choice{AsOf: after.at}, after.state)
}

func TestARuleOfExpiryThatIsInDoubtInAGapIsLeftOff(t *testing.T) {
	t.Parallel()
	s, to, dir, ctx := startSingle(t, 1), startSingle(t, 1), t.TempDir(), t.Context()
	set := func(table, property string) {
		must.OK(t, s.Table(table).SetExpiry(ctx, client.Expiry{Property: property}))
	}
	changed := []string{"Removed", "Replaced", "Returned", "Deleted", "Truncated"}
	for _, table := range append(changed, "Steady") {
		must.OK(t, s.CreateTable(ctx, table))
		set(table, "Ends")
	}
	s.follow(dir, backup.TakeOptions{})()
	must.OK(t, s.CreateTable(ctx, "Newer"))
	changed = append(changed, "Newer")
	must.OK(t, s.Table("Truncated").Truncate(ctx))
	must.OK(t, s.Table("Steady").Truncate(ctx))
	for _, table := range changed {
		set(table, map[string]string{"Replaced": "Absent"}[table])
		must.Get(s.Table(table).Insert(ctx, client.Entity{Properties: []client.Property{{Name: "Ends", Value: time.Now().Add(-time.Hour)}}}))
	}
	during := s.mark()
	set("Returned", "Ends")
	set("Newer", "Ends")
	must.OK(t, s.DeleteTable(ctx, "Deleted"))
	s.follow(dir, backup.TakeOptions{})()

	_, stderr := to.run("restore", dir, "--as-of", during.at.Format(time.RFC3339Nano))
	for _, table := range changed {
		to.wantCount(table, 1)
		must.Contain(t, stderr, "The expiry of table "+table)
	}
	must.Contain(t, stderr, "Table Steady of account testaccount has an expiry")
}
