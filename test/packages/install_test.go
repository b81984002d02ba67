//go:build packages && linux

package packages

import (
	"os"
	"path/filepath"
	"testing"

	"trestle/test/must"
)

// A clone has only what is committed.
func TestInstallFromAClone(t *testing.T) {
	dir := t.TempDir()
	clone, worktree, prefix := filepath.Join(dir, "a clone"), filepath.Join(dir, "worktree"), filepath.Join(dir, "my programs")
	trestle := filepath.Join(prefix, "bin", "trestle")

	output(t, command(dir, "git", "clone", "file://"+checkout, clone))
	output(t, command(clone, "make", "install", "PREFIX="+prefix))
	wantVersion(t, command("/", trestle, "version"), clone)
	if changes := output(t, command(clone, "git", "status", "--porcelain")); changes != "" {
		t.Errorf("the install changed the clone:\n%s", changes)
	}

	output(t, command(clone, "git", "worktree", "add", "--detach", worktree))
	must.WriteFile(t, filepath.Join(worktree, "README.md"), "")
	output(t, command(worktree, "make", "install", "DESTDIR="+dir, "PREFIX=/staged"))
	wantVersion(t, command("/", filepath.Join(dir, "staged/bin/trestle"), "version"), worktree)

	must.OK(t, os.RemoveAll(clone))
	must.OK(t, os.RemoveAll(worktree))
	wantDevServes(t, devIn(t, trestle))
	wantBashCompletes(t, filepath.Join(prefix, "share/bash-completion/completions/trestle"))
}
