package backup_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"filippo.io/age"

	"trestle/server/internal/backup"
	"trestle/test/must"
)

func TestACopyOfAFolderIsNotAnotherBackup(t *testing.T) {
	t.Parallel()
	s, dir := startSingle(t, 1), t.TempDir()
	s.take(dir, backup.TakeOptions{})
	for _, name := range []string{"0-first", "last"} {
		must.OK(t, os.CopyFS(filepath.Join(dir, name), os.DirFS(s.take(dir, backup.TakeOptions{}).Location().String())))
	}
	stdout, stderr := s.run("backup", "prune", dir, "--keep=1")
	must.Contain(t, stdout, "Deleted 0 backups (0B), and kept 3.")
	must.Contain(t, stderr, "last is a copy of another backup")
	for _, e := range readPlace(t, dir).Backups {
		must.OK(t, e.Problem)
	}
	wantAllWhole(t, dir)

	link := filepath.Join(t.TempDir(), "latest")
	must.OK(t, os.Symlink(filepath.Join(dir, "last"), link))
	s.run("backup", "verify", link)
}

type unlistable struct {
	backup.Store
	err error
}

func (u unlistable) List(context.Context) ([]backup.Listed, error) { return nil, u.err }

func TestALaterBackupIsNeverPassedOverInSilence(t *testing.T) {
	t.Parallel()
	s, dir, ctx := startSingle(t, 1), t.TempDir(), t.Context()
	first := s.take(dir, backup.TakeOptions{})
	later := s.take(dir, backup.TakeOptions{EncryptTo: []age.Recipient{must.Get(age.GenerateX25519Identity()).Recipient()}}).Location().String()

	var said notices
	must.Equal(t, must.Get(backup.Find(ctx, unlistable{openDir(t, dir), fs.ErrPermission}, backup.Choice{}, said.progress())).ID, first.ID)
	must.Contain(t, said.String(), "may have later backups")
	_, err := backup.Find(ctx, unlistable{openDir(t, dir), os.ErrDeadlineExceeded}, backup.Choice{}, quiet())
	must.Equal(t, errors.Is(err, os.ErrDeadlineExceeded), true)

	manifest := filepath.Join(later, "manifest.json")
	must.OK(t, errors.Join(os.Remove(manifest), os.Mkdir(manifest, 0o700)))
	s.wantRefusal(manifest, "backup", "verify", dir)

	must.OK(t, os.Remove(manifest))
	_, stderr := s.run("backup", "verify", dir)
	must.Contain(t, stderr, later+" has a later backup with no manifest.json")
}

func TestAPruneThatDiesWithinAJournalIsFinishedByTheNext(t *testing.T) {
	t.Parallel()
	s, dir := startSingle(t, 1), t.TempDir()
	s.follow(dir, backup.TakeOptions{})()
	// No journal fits a backup with other recipients.
	s.take(dir, backup.TakeOptions{EncryptTo: []age.Recipient{must.Get(age.GenerateX25519Identity()).Recipient()}})
	makeOld(t, dir)
	dies := hooked{openDir(t, dir), func(name string) error {
		if strings.Contains(name, ".segment.") {
			return errors.New("killed")
		}
		return nil
	}}
	must.Contain(t, fmt.Sprint(prune(t.Context(), dies, backup.Retention{Keep: 1})), "killed")
	var mu sync.Mutex
	var lastFile string
	must.OK(t, prune(t.Context(), hooked{openDir(t, dir), func(name string) error {
		mu.Lock()
		defer mu.Unlock()
		if strings.Contains(name, ".") {
			lastFile = name
		}
		return nil
	}}, backup.Retention{Keep: 1}))
	must.Equal(t, lastFile, "journal.json")
	must.Equal(t, len(must.Get(os.ReadDir(dir))), 1)
}

func TestSlipsInTheFlagsAreNotTakenForChoices(t *testing.T) {
	t.Parallel()
	s, dir := startSingle(t, 1), t.TempDir()
	_, recipient := newIdentity(t)
	s.wantRefusal("--encrypt-to takes a public key", "backup", dir, "--encrypt-to", recipient, "--encrypt-to", "")
	s.run("backup", dir, "--encrypt-to", recipient)
	s.wantRefusal("--id is empty", "restore", dir, "--id", "")
	_, stderr := s.run("backup", dir)
	must.Contain(t, stderr, "this one is in clear text")
}

func TestAPruneLeavesABackupThatItsOwnerHasEncrypted(t *testing.T) {
	t.Parallel()
	s, dir := startSingle(t, 1), t.TempDir()
	fill(t, s.Client, "Orders", 2, 2)
	s.take(dir, backup.TakeOptions{})
	files := must.Get(filepath.Glob(filepath.Join(s.take(dir, backup.TakeOptions{Dated: true}).Location().String(), "*")))
	for _, file := range files {
		must.OK(t, os.Rename(file, file+".age"))
	}
	makeOld(t, dir)
	must.OK(t, prune(t.Context(), openDir(t, dir), backup.Retention{Keep: 30}))
	for _, file := range files {
		must.Get(os.Stat(file + ".age"))
	}
}
