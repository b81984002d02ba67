//go:build packages && linux

package packages

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"trestle/test/harness"
	"trestle/test/must"
)

// machine is the root of a throwaway copy of this one: an overlay that keeps its changes in memory.
// Its /run is empty, so nothing in it can find a running systemd.
type machine string

func newMachine(t *testing.T) machine {
	t.Helper()
	dir := t.TempDir()
	mount := func(kind, target, options string) {
		t.Helper()
		must.OK(t, os.MkdirAll(target, 0o755))
		must.OK(t, syscall.Mount(kind, target, kind, 0, options))
	}
	mount("tmpfs", dir, "")
	t.Cleanup(func() { must.OK(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	must.OK(t, os.Mkdir(dir+"/changes", 0o755))
	must.OK(t, os.Mkdir(dir+"/work", 0o755))

	m := machine(dir + "/root")
	mount("overlay", m.path("/"), "lowerdir=/,upperdir="+dir+"/changes,workdir="+dir+"/work")
	mount("proc", m.path("/proc"), "")
	mount("tmpfs", m.path(checkout), "")
	for _, emptied := range []string{"/run", "/tmp", "/dev"} {
		mount("tmpfs", m.path(emptied), "")
	}
	for _, device := range []string{"/dev/null", "/dev/urandom"} {
		must.WriteFile(t, m.path(device), "")
		must.OK(t, syscall.Mount(device, m.path(device), "", syscall.MS_BIND, ""))
	}
	return m
}

func (m machine) path(inside string) string { return filepath.Join(string(m), inside) }

func (m machine) has(path string) bool {
	_, err := os.Lstat(m.path(path))
	return err == nil
}

// command prepares a command for the machine's root user.
func (m machine) command(args ...string) *exec.Cmd {
	cmd := command("/", "/usr/bin/env", args...)
	cmd.Env = []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Chroot: string(m)}
	return cmd
}

func (m machine) run(t *testing.T, args ...string) string {
	t.Helper()
	return output(t, m.command(args...))
}

// startService does systemd's part: it makes the unit's state directory, and runs its command as its user, with its
// environment and no capabilities. The rest of the unit's sandbox is not applied.
func (m machine) startService(t *testing.T, unitPath string) *harness.Process {
	t.Helper()
	unit := map[string]string{}
	for _, line := range assignments(must.ReadFile(t, m.path(unitPath))) {
		name, value, _ := strings.Cut(line, "=")
		unit[name] = value
	}
	m.run(t, "install", "-d", "-o", unit["User"], "-g", unit["Group"], "-m", unit["StateDirectoryMode"], "/var/lib/"+unit["StateDirectory"])
	cmd := m.command(append([]string{
		"setpriv", "--reuid", unit["User"], "--regid", unit["Group"], "--init-groups", "--no-new-privs", "--bounding-set=-all",
	}, strings.Fields(unit["ExecStart"])...)...)
	cmd.Env = append(cmd.Env, assignments(must.ReadFile(t, m.path(unit["EnvironmentFile"])))...)
	return start(t, cmd)
}

func assignments(text string) (lines []string) {
	for line := range strings.SplitSeq(text, "\n") {
		if strings.Contains(line, "=") && !strings.HasPrefix(line, "#") {
			lines = append(lines, line)
		}
	}
	return lines
}
