package datadir

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func TestAFailedRecoveryLeavesNothingThatLooksFinished(t *testing.T) {
	path, crashed, failure := t.TempDir(), filepath.Join(t.TempDir(), "crashed"), errors.New("no room")
	_, _, err := Bootstrap(path, nil, func(_ string, _ vfs.FS, storePath string) error {
		// The copy is what a crash at this moment would leave.
		return errors.Join(failure, os.Mkdir(filepath.Join(storePath, "state"), 0o700), os.CopyFS(crashed, os.DirFS(path)))
	})
	if !errors.Is(err, failure) {
		t.Fatalf("got %v", err)
	}
	if err := CheckUnused(path); err != nil {
		t.Errorf("after a failure: %v", err)
	}
	if _, err := Open(crashed); err == nil || !strings.Contains(err.Error(), unfinishedFolder) {
		t.Errorf("after a crash, Open gives %v", err)
	}
}
