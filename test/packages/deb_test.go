//go:build packages && linux

package packages

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"trestle/test/internal/note"
	"trestle/test/must"
)

const (
	unitPath     = "/usr/lib/systemd/system/trestle.service"
	enabledPath  = "/etc/systemd/system/multi-user.target.wants/trestle.service"
	settingsPath = "/etc/trestle/trestle.env"
	secretPath   = "/etc/trestle/cluster-secret"
)

func TestDeb(t *testing.T) {
	deb := must.ReadFile(t, filepath.Join(build(t, "deb"), "trestle_"+version(t)+"_"+runtime.GOARCH+".deb"))
	install := func(m machine) string {
		must.WriteFile(t, m.path("/tmp/trestle.deb"), deb)
		m.run(t, "dpkg", "--install", "/tmp/trestle.deb")
		return must.ReadFile(t, m.path(secretPath))
	}
	m := newMachine(t)
	secret := install(m)

	t.Log("A new install has a secret of its own, and a sound unit that is not yet enabled.")
	if other := install(newMachine(t)); other == secret {
		t.Error("two machines got the same cluster secret")
	}
	must.Contain(t, m.run(t, "stat", "--format=%a %U:%G", secretPath), "640 root:trestle")
	if m.has(enabledPath) {
		t.Error("the service was enabled before it was configured")
	}
	// It only warns of a setting that it doesn't know.
	if warnings, err := m.command("systemd-analyze", "verify", "--man=no", unitPath).CombinedOutput(); err != nil || len(warnings) > 0 {
		t.Errorf("systemd-analyze verify: %v\n%s", err, warnings)
	}
	m.run(t, "systemd-analyze", "security", "--offline=yes", "--threshold=20", unitPath)
	wantVersion(t, m.command("trestle", "version"), checkout)
	wantBashCompletes(t, m.path("/usr/share/bash-completion/completions/trestle"))

	t.Log("With its settings untouched, it serves on loopback alone.")
	m.run(t, "systemctl", "enable", "trestle")
	node := m.startService(t, unitPath)
	node.WaitForLog("msg=listening")
	connection := m.run(t, "trestle", "init", "--cluster-secret-file", secretPath, "--join", "127.0.0.1:10002", "--replicas", "1")
	node.WaitForLog("msg=ready")
	note.Write(t, connection, nil)
	for socket := range strings.Lines(m.run(t, "ss", "--no-header", "--listening", "--numeric", "--tcp", "--udp")) {
		must.Contain(t, socket, " 127.0.0.1:")
	}
	node.StopCleanly()

	t.Log("An upgrade keeps the settings, the secret and the data.")
	settings := must.ReadFile(t, m.path(settingsPath)) + "TRESTLE_ZONE=attic\n"
	must.OK(t, os.WriteFile(m.path(settingsPath), []byte(settings), 0o644))
	wantKept := func() {
		t.Helper()
		if install(m) != secret {
			t.Error("the cluster secret changed")
		}
		node := m.startService(t, unitPath)
		node.WaitForLog("msg=ready")
		note.Want(t, connection)
		node.StopCleanly()
	}
	wantKept()
	if must.ReadFile(t, m.path(settingsPath)) != settings || !m.has(enabledPath) {
		t.Error("the upgrade changed the settings, or disabled the service")
	}

	t.Log("A purge removes the settings, but keeps the secret and the data, and says so.")
	purged := m.run(t, "dpkg", "--purge", "trestle")
	must.Contain(t, purged, "Keeping /var/lib/trestle")
	must.Contain(t, purged, "Keeping "+secretPath)
	for _, path := range []string{"/usr/bin/trestle", unitPath, enabledPath, settingsPath} {
		if m.has(path) {
			t.Errorf("the purge left %s", path)
		}
	}
	wantKept()
}
