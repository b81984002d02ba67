// Package harness runs real trestle processes for tests. What a test starts is ended when the test is,
// and its output is shown if the test fails.
//
// The SDK's tests use this package, and "go mod tidy" downloads whatever they import. So it imports no part of the server.
package harness

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"testing"

	"trestle/test/must"
)

var (
	// Root is the top of the source tree.
	Root string
	// scratch holds what a package's tests share.
	scratch string
)

// Main runs a package's tests, and then removes what they shared. Call it from TestMain.
func Main(m *testing.M) {
	Root = filepath.Dir(strings.TrimSpace(string(must.Get(exec.Command("go", "env", "GOMOD").Output()))))
	_ = os.Mkdir(filepath.Join(Root, "bin"), 0o755) // It may exist.
	scratch = must.Get(os.MkdirTemp(filepath.Join(Root, "bin"), "test-"))
	defer os.RemoveAll(scratch)
	defer func() { stopSharedDev() }()
	m.Run()
}

// Binary returns the path of the trestle command, which it builds on first use.
// If the tests have the race detector or the build tag "faults", so does the command.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := binary()
	must.OK(t, err)
	return path
}

var binary = sync.OnceValues(func() (string, error) {
	if scratch == "" {
		return "", errors.New("TestMain must call harness.Main")
	}
	name, flags := "trestle-test", []string(nil)
	info, _ := debug.ReadBuildInfo()
	for _, setting := range info.Settings {
		if setting.Key == "-race" {
			name, flags = name+"-race", append(flags, "-race")
		} else if setting.Key == "-tags" && strings.Contains(setting.Value, "faults") {
			name, flags = name+"-faults", append(flags, "-tags=faults")
		}
	}
	if err := dependOnSource(); err != nil {
		return "", err
	}
	return Build(name, Root, flags...)
})

// dependOnSource looks at the command's source. The go command reuses a test's result unless something that
// the test imported or opened has changed, so without this a broken server could pass from the cache.
func dependOnSource() error {
	for _, name := range []string{"go.mod", "client", "partition", "proto", "router", "server"} {
		if err := filepath.WalkDir(filepath.Join(Root, name), func(_ string, _ fs.DirEntry, err error) error { return err }); err != nil {
			return err
		}
	}
	return nil
}

// Build builds the trestle command of a source tree, with more flags for the go command, and returns its path.
//
// Linking takes seconds, and the go command skips it if its output is up to date. So each build starts from a hard link
// to the last one of the same name, which is kept in bin. The go command replaces the link, and never writes through it.
func Build(name, source string, flags ...string) (string, error) {
	if runtime.GOOS == "windows" {
		name += ".exe"
	}
	path, last := filepath.Join(scratch, name), filepath.Join(Root, "bin", name)
	_ = os.Link(last, path) // There may be none.
	// Leaving out debug information halves the time to link. Stack traces don't need it.
	cmd := exec.Command("go", append(append([]string{"build", "-buildvcs=false", "-ldflags=-w", "-o", path}, flags...), "./server/cmd/trestle")...)
	cmd.Dir = source
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s: %w\n%s", name, err, output)
	}
	if os.Link(path, path+".new") == nil {
		_ = os.Rename(path+".new", last) // A failure only costs the next build its time.
	}
	return path, nil
}
