package backup_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"filippo.io/age"

	"trestle/client"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
	"trestle/server/internal/backup"
	"trestle/test/harness"
	"trestle/test/must"
)

func (s *site) take(dir string, o backup.TakeOptions) *backup.Backup {
	s.t.Helper()
	taken, err := backup.Take(s.t.Context(), s.operator(), openDir(s.t, dir), o, quiet())
	must.OK(s.t, err)
	return taken
}

func readPlace(t testing.TB, dir string) *backup.Place {
	return must.Get(backup.ReadPlace(t.Context(), openDir(t, dir)))
}

func prune(ctx context.Context, place backup.Store, r backup.Retention) error {
	plan, err := backup.PlanPrune(ctx, place, r, quiet())
	if err != nil {
		return err
	}
	return plan.Do(ctx)
}

func TestEveryBackupOfAChainRestoresWhatWasThere(t *testing.T) {
	t.Parallel()
	w, to, dir := newWorkload(startSingle(t, 3)), startSingle(t, 1, "--keep-deleted=0"), t.TempDir()
	states, last := make(map[string]map[string]string), ""
	for round := range 12 {
		for range w.IntN(6) {
			w.changeEntities()
		}
		if w.changeTables(round); round == 8 {
			last = ""
		}
		taken := w.take(dir, backup.TakeOptions{PartBytes: 1 << 10, Full: last == ""})
		must.Equal(t, taken.ParentID(), last)
		states[taken.ID], last = w.state(), taken.ID
		to.wantRestore(dir, backup.Choice{}, states[last])
	}
	must.Equal(t, w.take(dir, backup.TakeOptions{}).Changes(), 0)

	must.OK(t, prune(t.Context(), openDir(t, dir), backup.Retention{Keep: 6}))
	must.Equal(t, len(readPlace(t, dir).Backups), 13)
	must.OK(t, prune(t.Context(), openDir(t, dir), backup.Retention{Keep: 2}))
	left := readPlace(t, dir).Backups
	must.Equal(t, len(left), 5)
	must.Equal(t, len(must.Get(os.ReadDir(dir))), 5)
	to.wantRestore(dir, backup.Choice{ID: left[1].ID}, states[left[1].ID])
}

func TestAChangeIsFoundWhateverItsTimestamp(t *testing.T) {
	t.Parallel()
	s, to, dir := startSingle(t, 2), startSingle(t, 1), t.TempDir()
	fill(t, s.Client, "Orders", 200, 10)
	operator := s.operator()
	ctx, node := service(t, operator)
	record := catalog(t, operator).Tables[0]
	record.Name, record.Origin = "Restored", &clusterpb.Origin{Backup: "elsewhere"}
	record = must.Get(node.StartRestore(ctx, &clusterpb.StartRestoreRequest{Table: record})).Table
	name, rows := &clusterpb.TableName{Account: record.Account, Name: record.Name}, []byte(nil)
	for _, years := range []int{-10, 10} {
		value := entity.AppendValue(nil, entity.TicksOf(time.Now().AddDate(years, 0, 0)), nil)
		rows = entity.AppendRow(rows, entity.Row{Position: keys.Position("p", fmt.Sprint(years)), Value: value})
	}
	must.Get(node.RestoreRows(ctx, &clusterpb.RestoreRowsRequest{Table: name, TableId: record.Layout.Id, Rows: rows}))
	must.Equal(t, len(s.take(dir, backup.TakeOptions{}).LeftOut), 1)

	must.Get(node.Advance(ctx, &clusterpb.AdvanceRequest{Advance: &clusterpb.AdvanceRestore{Table: name, TableId: record.Layout.Id, Finish: true}}))
	must.Equal(t, s.take(dir, backup.TakeOptions{}).Changes(), 2)
	must.Equal(t, s.take(dir, backup.TakeOptions{}).Changes(), 0)
	must.Get(s.Table("Restored").Replace(t.Context(), client.Entity{PartitionKey: "p", RowKey: "10"}, client.AnyETag))
	must.Equal(t, s.take(dir, backup.TakeOptions{}).Changes(), 1)
	to.wantRestore(dir, backup.Choice{}, s.state())

	t.Log("Deletes are found after a range's last entity too.")
	must.OK(t, s.Table("Restored").DeletePartition(t.Context(), "p"))
	must.OK(t, s.DeleteTable(t.Context(), "Orders"))
	must.Equal(t, s.take(dir, backup.TakeOptions{}).Changes(), 2)
}

func TestAnInterruptedRestoreOfAChainGoesOnWithTheSameBackup(t *testing.T) {
	t.Parallel()
	from, to, dir := startSingle(t, 2), startSingle(t, 1), t.TempDir()
	fill(t, from.Client, "Old", 600, 10)
	from.take(dir, backup.TakeOptions{PartBytes: 16 << 10})
	must.OK(t, from.Table("Old").DeletePartition(t.Context(), "0"))
	fill(t, from.Client, "New", 900, 10)
	taken, want := from.take(dir, backup.TakeOptions{}), from.state()
	must.OK(t, from.Table("New").DeletePartition(t.Context(), "0"))
	from.take(dir, backup.TakeOptions{})

	// The first stop is among the full backup's parts, and the second among the changes.
	for _, entities := range []int64{300, 900} {
		ctx, interrupt := context.WithCancel(t.Context())
		progress := quiet()
		go func() {
			for ; ctx.Err() == nil; runtime.Gosched() {
				if progress.Entities.Load() >= entities {
					interrupt()
				}
			}
		}()
		_, err := to.restore(ctx, openDir(t, dir), backup.Choice{ID: taken.ID}, progress)
		if interrupt(); err == nil {
			t.Fatal("the restore was not interrupted")
		}
	}
	stdout, stderr := to.run("restore", dir)
	must.Contain(t, stdout+stderr, "An unfinished restore of backup "+taken.ID+" goes on", "1490 entities from backup "+taken.ID)
	must.Equal(t, to.state(), want)
}

// The files are from release 0.1.0.
func TestABackupOfFormat1IsRestoredAndFollowedByAFullOne(t *testing.T) {
	t.Parallel()
	s, dir := startSingle(t, 1), t.TempDir()
	must.OK(t, os.CopyFS(dir, os.DirFS("testdata/format-1")))
	must.Contain(t, s.sh.Run("restore", dir), "1 table and 2 entities")
	must.Equal(t, s.take(dir, backup.TakeOptions{}).ParentID(), "")
	wantAllWhole(t, dir)
}

type listed struct {
	Backups []struct{ ID, Location, Parent, State string }
	Spans   []backup.Span
}

func TestAnEncryptedChainShowsNothingButIsListedCheckedAndPruned(t *testing.T) {
	t.Parallel()
	s, to, dir := startSingle(t, 2), startSingle(t, 1), t.TempDir()
	identity, recipient := newIdentity(t)
	otherIdentity, otherRecipient := newIdentity(t)
	s.run("account", "create", "hiddenshop")
	fill(t, s.Client, "HiddenOrders", 300, 10)
	s.run("backup", dir, "--encrypt-to", recipient)
	must.OK(t, s.Table("HiddenOrders").DeletePartition(t.Context(), "0"))
	stdout, _ := s.run("backup", dir, "--encrypt-to", recipient, "--verify")
	must.Contain(t, stdout, "290 entities", "encrypted, with account keys", "only the 10 changes since")

	must.OK(t, filepath.WalkDir(dir, func(path string, file fs.DirEntry, err error) error {
		if err != nil || file.IsDir() {
			return err
		}
		switch content := must.ReadFile(t, path); {
		case strings.Contains(strings.ToLower(content), "hidden"), strings.Contains(content, `"record"`), strings.Contains(content, `"start"`):
			t.Errorf("%s has names or keys in the clear", path)
		case strings.HasPrefix(content, "\x28\xb5\x2f\xfd"):
			t.Errorf("%s is only compressed", path)
		case file.Name() != "manifest.json":
			must.WriteFile(t, path, content[:len(content)-1]+string([]byte{^content[len(content)-1]}))
			s.wantRefusal(file.Name()+" does not match", "backup", "verify", dir)
			must.WriteFile(t, path, content)
		}
		return nil
	}))
	backups := harness.JSON[listed](s.sh, "backup", "list", dir).Backups
	must.Equal(t, backups[1].Parent, backups[0].ID)
	must.Contain(t, s.sh.Run("backup", "verify", dir), backups[1].ID, "matches its checksums")
	must.Contain(t, s.sh.Run("backup", "verify", backups[1].Location, "--identity", identity), "HiddenOrders  290", "is whole")
	to.wantRefusal("give --identity", "restore", dir)
	to.wantRefusal("decrypt the backup", "restore", dir, "--identity", otherIdentity)
	to.run("restore", dir, "--identity", identity)
	must.Equal(t, to.state(), s.state())
	must.Equal(t, to.sh.Run("account", "keys", "hiddenshop", "--key=1"), s.sh.Run("account", "keys", "hiddenshop", "--key=1"))

	// A machine without the cluster secret can't read the index.
	stranger, said := s.operator(), new(notices)
	stranger.IndexKeys = [][]byte{make([]byte, 32)}
	must.Get(backup.Take(t.Context(), stranger, openDir(t, dir), backup.TakeOptions{EncryptTo: must.Get(age.ParseRecipients(strings.NewReader(recipient)))}, said.progress()))
	must.Contain(t, said.String(), "is a full one", "another cluster secret")
	_, stderr := s.run("backup", dir, "--encrypt-to", otherRecipient)
	must.Contain(t, stderr, "is a full one", "another --encrypt-to")
	must.Contain(t, s.sh.Run("backup", "prune", dir, "--older-than=1d"), "Deleted 0 backups")
	must.Contain(t, s.sh.Run("backup", "prune", dir, "--older-than=0", "--dry-run"), "Would delete 3 backups")
	must.Contain(t, s.sh.Run("backup", "prune", dir, "--keep=1"), "Deleted 3 backups", "kept 1")
	_, stderr = to.run("backup", dir, "--encrypt-to", otherRecipient)
	must.Contain(t, stderr, "is of another cluster")
}

func TestNothingGoesOnFromABrokenChainOrSettlesForAnEarlierBackup(t *testing.T) {
	t.Parallel()
	s, dir := startSingle(t, 1), t.TempDir()
	fill(t, s.Client, "Orders", 20, 10)
	first := s.take(dir, backup.TakeOptions{})
	second := s.take(dir, backup.TakeOptions{})
	s.wantRefusal("one backup of several", "backup", second.Location().String())
	must.Equal(t, readPlace(t, second.Location().String()).Backups[0].Problem, nil)
	must.Equal(t, s.take(dir, backup.TakeOptions{FullEvery: time.Nanosecond}).ParentID(), "")
	must.Equal(t, s.take(dir, backup.TakeOptions{Dated: true}).ParentID(), "")

	must.OK(t, os.Remove(filepath.Join(dir, "manifest.json")))
	s.wantRefusal("only the changes since backup "+first.ID, "backup", "verify", dir, "--id", second.ID)
	must.Equal(t, harness.JSON[listed](s.sh, "backup", "list", dir).Backups[0].State, "damaged")

	full := s.take(dir, backup.TakeOptions{Full: true})
	s.take(dir, backup.TakeOptions{})
	must.OK(t, os.Remove(partsOf(t, full.Location().String())[0]))
	s.wantRefusal("is missing", "backup", "verify", dir)
	must.OK(t, prune(t.Context(), openDir(t, dir), backup.Retention{Keep: 1}))
	must.Equal(t, readPlace(t, dir).Backups[0].Problem, nil)
	last := s.take(dir, backup.TakeOptions{})
	must.Equal(t, last.ParentID(), "")

	must.WriteFile(t, filepath.Join(last.Location().String(), "manifest.json"), "torn")
	s.wantRefusal("may be the latest backup", "restore", dir)
	s.wantRefusal("nothing is pruned", "backup", "prune", dir, "--keep=1")
}

// hooked calls a function before each change to a store or its folders.
type hooked struct {
	backup.Store
	before func(name string) error
}

func (h hooked) Folder(name string) backup.Store { return hooked{h.Store.Folder(name), h.before} }

func (h hooked) Put(ctx context.Context, name string, content []byte) error {
	if err := h.before(name); err != nil {
		return err
	}
	return h.Store.Put(ctx, name, content)
}

func (h hooked) Remove(ctx context.Context, name string) error {
	if err := h.before(name); err != nil {
		return err
	}
	return h.Store.Remove(ctx, name)
}

func wantAllWhole(t *testing.T, dir string) {
	t.Helper()
	for _, e := range readPlace(t, dir).Backups {
		saved, err := backup.Find(t.Context(), openDir(t, dir), backup.Choice{ID: e.ID}, quiet())
		must.OK(t, err)
		must.OK(t, saved.Verify(t.Context(), quiet()))
	}
}

func makeOld(t *testing.T, dir string) {
	must.OK(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		return errors.Join(err, os.Chtimes(path, time.Time{}, time.Now().AddDate(0, 0, -2)))
	}))
}

func TestABackupOrAPruneThatDiesAtAnyStepBreaksNothing(t *testing.T) {
	t.Parallel()
	w, dir := newWorkload(startSingle(t, 1)), t.TempDir()
	diesAfter := func(dir string, steps int64) backup.Store {
		var taken atomic.Int64
		return hooked{openDir(t, dir), func(string) error {
			if taken.Add(1) > steps {
				return errors.New("killed")
			}
			return nil
		}}
	}
	for range 3 {
		w.put(w.anyTable())
		for steps := int64(0); must.ErrorOf(backup.Take(t.Context(), w.operator(), diesAfter(dir, steps), backup.TakeOptions{}, quiet())) != nil; steps++ {
			wantAllWhole(t, dir)
		}
	}
	kept := w.take(dir, backup.TakeOptions{Full: true}).Location().String()
	must.WriteFile(t, filepath.Join(dir, "notes.txt"), "not the command's")
	for steps, err := int64(0), errors.ErrUnsupported; err != nil; steps++ {
		copied := t.TempDir()
		must.OK(t, os.CopyFS(copied, os.DirFS(dir)))
		makeOld(t, copied)
		err = prune(t.Context(), diesAfter(copied, steps), backup.Retention{Keep: 1})
		wantAllWhole(t, copied)
		must.OK(t, prune(t.Context(), openDir(t, copied), backup.Retention{Keep: 1}))
		files := must.Get(filepath.Glob(filepath.Join(copied, "*.*")))
		must.Equal(t, files, []string{filepath.Join(copied, "notes.txt")})
		must.Equal(t, len(must.Get(filepath.Glob(filepath.Join(copied, "*", "*")))), len(must.Get(os.ReadDir(kept))))
	}
}

func TestABackupSurvivesAnotherAndAPruneAtAnyStep(t *testing.T) {
	t.Parallel()
	w := newWorkload(startSingle(t, 1))
	for _, earlier := range []int{0, 1} {
		for _, step := range []string{"-begun", "-after-", ".zst", "manifest.json"} {
			dir := t.TempDir()
			for range earlier {
				w.take(dir, backup.TakeOptions{})
			}
			w.put(w.anyTable())
			// The prune makes its plan at the step, and is slow to carry it out.
			var plan *backup.Pruning
			meanwhile := sync.OnceValue(func() (err error) {
				if _, err = backup.Take(t.Context(), w.operator(), openDir(t, dir), backup.TakeOptions{Full: true}, quiet()); err == nil {
					plan, err = backup.PlanPrune(t.Context(), openDir(t, dir), backup.Retention{Keep: 1}, quiet())
				}
				return err
			})
			taken, err := backup.Take(t.Context(), w.operator(), hooked{openDir(t, dir), func(name string) error {
				if strings.Contains(name, step) {
					return meanwhile()
				}
				return nil
			}}, backup.TakeOptions{}, quiet())
			if must.OK(t, err); plan != nil {
				must.OK(t, plan.Do(t.Context()))
			}
			must.Equal(t, must.Get(backup.Open(t.Context(), taken.Location())).ID, taken.ID)
			wantAllWhole(t, dir)
		}
	}
}
