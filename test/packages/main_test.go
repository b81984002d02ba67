//go:build packages && linux

// Package packages builds what is shipped, installs it, and has it serve requests from outside the checkout.
//
// The tests run in network, mount and process namespaces of their own. So they can use the default ports, and no
// mount or process outlives them. They need root, to run programs as the package's and the image's users.
package packages

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"trestle/test/harness"
	"trestle/test/internal/note"
	"trestle/test/must"
)

const isolatedVariable = "PACKAGES_ISOLATED"

// checkout is the top of the source tree, and stage is where its builds are made.
var checkout, stage string

func TestMain(m *testing.M) {
	err := isolate()
	if err == nil {
		checkout, err = filepath.Abs("../..")
	}
	if err == nil {
		stage, err = os.MkdirTemp("", "trestle-stage-")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "The package tests need root on Debian, with buildah, iproute2, procps, systemd, zip and unzip:", err)
		os.Exit(1)
	}
	defer os.RemoveAll(stage)
	m.Run()
}

// isolate starts the program afresh in new namespaces, and returns nil only there.
func isolate() error {
	if os.Getpid() == 1 && os.Getenv(isolatedVariable) != "" {
		return exec.Command("ip", "link", "set", "lo", "up").Run()
	}
	if os.Geteuid() != 0 {
		return errors.New("this user is not root")
	}
	args := append([]string{"unshare", "--net", "--mount", "--pid", "--mount-proc", "--kill-child"}, os.Args...)
	return syscall.Exec("/usr/bin/unshare", args, append(os.Environ(), isolatedVariable+"=1"))
}

func command(dir, name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Dir = dir
	return cmd
}

// output runs a command that must succeed, and returns its standard output.
func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	return strings.TrimSpace(harness.Output(t, cmd))
}

// build runs make in the checkout, and returns the directory of the results. Its umask hides
// files from other users, so anything that is shipped with the builder's modes will fail.
func build(t *testing.T, args ...string) (out string) {
	t.Helper()
	out = t.TempDir()
	output(t, command(checkout, "sh", append([]string{"-c", `umask 077 && exec make "$@"`, "make", "OUT=" + out, "STAGE=" + stage}, args...)...))
	return out
}

func version(t *testing.T) string {
	t.Helper()
	return regexp.MustCompile(`const version = "(.+)"`).FindStringSubmatch(must.ReadFile(t, checkout, "server/cmd/trestle/version.go"))[1]
}

// wantVersion checks that a run of "trestle version" describes the tree in dir.
func wantVersion(t *testing.T, cmd *exec.Cmd, dir string) {
	t.Helper()
	source := output(t, command(dir, "git", "rev-parse", "HEAD"))[:12]
	if output(t, command(dir, "git", "status", "--porcelain")) != "" {
		source += ", modified"
	}
	must.Contain(t, output(t, cmd), fmt.Sprintf("trestle %s (commit %s) go", version(t), source))
}

func start(t *testing.T, cmd *exec.Cmd) *harness.Process {
	t.Helper()
	p := harness.Start(t, strings.Join(cmd.Args, " "), cmd)
	t.Cleanup(func() { p.Stop() })
	return p
}

// wantDevServes has a run of "trestle dev" store an entity and give it back.
func wantDevServes(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	dev := start(t, cmd)
	connection := dev.WaitForConnectionString()
	note.Write(t, connection, nil)
	note.Want(t, connection)
	dev.StopCleanly()
}
