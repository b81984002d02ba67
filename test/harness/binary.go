// Package harness runs real trestle processes for tests. What a test starts is ended when the test is,
// and its output is shown if the test fails.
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
	"slices"
	"strings"
	"sync"
	"testing"
)

var buildDir string

// Main runs a package's tests, and then removes the binary that they shared. Call it from TestMain.
func Main(m *testing.M) {
	var err error
	if buildDir, err = os.MkdirTemp("", "trestle-test-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(buildDir)
	m.Run()
}

// Binary returns the path of the trestle command, which it builds on first use.
// If the tests have the race detector, so does the command, and it has their build tags too.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := build()
	if err != nil {
		t.Fatalf("build trestle: %v", err)
	}
	return path
}

var build = sync.OnceValues(func() (string, error) {
	if buildDir == "" {
		return "", errors.New("TestMain must call harness.Main")
	}
	goMod, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", err
	}
	root := filepath.Dir(strings.TrimSpace(string(goMod)))
	if err := dependOnSource(root); err != nil {
		return "", err
	}
	path := filepath.Join(buildDir, "trestle")
	if runtime.GOOS == "windows" {
		path += ".exe"
	}
	// Leaving out debug information halves the time to link. Stack traces don't need it.
	cmd := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-w",
		"-race="+buildSetting("-race", "false"), "-tags="+buildSetting("-tags", ""), "-o", path, "./server/cmd/trestle")
	cmd.Dir = root
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w\n%s", err, output)
	}
	return path, nil
})

// dependOnSource looks at the command's source. The go command reuses a test's result unless something that
// the test imported or opened has changed, so without this a broken server could pass from the cache.
func dependOnSource(root string) error {
	for _, name := range []string{"go.mod", "client", "partition", "proto", "router", "server"} {
		if err := filepath.WalkDir(filepath.Join(root, name), func(_ string, _ fs.DirEntry, err error) error { return err }); err != nil {
			return err
		}
	}
	return nil
}

func buildSetting(key, otherwise string) string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			if setting.Key == key {
				return setting.Value
			}
		}
	}
	return otherwise
}

// Command prepares a run of trestle. Its only TRESTLE_ variables are those in env, each as NAME=VALUE.
func Command(t testing.TB, env []string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(Binary(t), args...)
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "TRESTLE_") }), env...)
	cmd.SysProcAttr = endWithParent()
	return cmd
}
