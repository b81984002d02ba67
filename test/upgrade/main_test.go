//go:build upgrade && unix

// Package upgrade takes a cluster of the last release to this source, with clients at work throughout.
// It builds that release from the repository's history, so it has a build tag, and runs with "make test-upgrade".
package upgrade

import (
	"os/exec"
	"path/filepath"
	"testing"

	"trestle/test/harness"
	"trestle/test/must"
)

// The last release, and the cluster version that it makes.
const (
	releaseCommit  = "268db28c6b9c57e99efb682adb7f7fc52d675768"
	releaseVersion = 3
)

func TestMain(m *testing.M) { harness.Main(m) }

func buildRelease(t *testing.T) string {
	archive, source := filepath.Join(t.TempDir(), "source.tar"), t.TempDir()
	if output, err := exec.Command("git", "-C", harness.Root, "archive", "--output", archive, releaseCommit).CombinedOutput(); err != nil {
		t.Fatalf("this test needs commit %.7s in the repository's history, so run it in a full clone: %v: %s", releaseCommit, err, output)
	}
	harness.Output(t, exec.Command("tar", "-xf", archive, "-C", source))
	path, err := harness.Build("trestle-test-release", source)
	must.OK(t, err)
	return path
}
