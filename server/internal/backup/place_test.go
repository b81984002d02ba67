package backup_test

import (
	"os"
	"path/filepath"
	"testing"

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
}
