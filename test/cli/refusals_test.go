package cli_test

import (
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"trestle/proto/tablepb"
	"trestle/test/harness"
	"trestle/test/must"
)

func TestBadArgumentsGetOneLineAndMakeNothing(t *testing.T) {
	dir, port := t.TempDir(), freePort(t)
	data := filepath.Join(dir, "data")
	commands := map[string][]string{
		"dev":   {"dev", "--port", port},
		"serve": {"serve", "--port", port, "--data", data},
		"init":  {"init", "--join", harness.Host + ":" + port, "--replicas", "1"},
	}
	for _, c := range []struct{ command, flags, variable, want string }{
		{"dev", "--bogus", "", `unknown flag: --bogus (see "trestle dev --help")`},
		{"dev", "extra", "", `"extra"`},
		{"dev", "--in-memory --nodes 3", "", "--in-memory needs --nodes 1"},
		{"dev", "--in-memory --data x", "", "not both"},
		{"dev", "--data=", "", "--data must name a directory"},
		{"dev", "--domain localhost:1", "", "--domain must be a name"},
		{"dev", "--busy 10", "", "want a share from 0 to 1"},
		{"dev", "--delay 31s", "", "--delay: a delay must be from 0 to 30s"},
		{"dev", "--delay 200", "", "missing unit"},
		{"dev", "--delay -1s", "", "--delay: a delay must be from 0 to 30s"},
		{"dev", "--delay-share 0.5", "", "needs --delay"},
		{"dev", "--seed missing", "", "--seed: open missing"},
		{"serve", "--busy 1", "", "unknown flag: --busy"},
		{"dev", "--nodes 0", "", "--nodes must be from 1"},
		{"dev", "--ranges 0", "", "--ranges must be from 1"},
		{"dev", "--nodes 3 --port 65520", "", "--port must be from 1 to 65511"},
		{"dev", "--split-size 256", "", "--split-size must be at least 4KiB, not 256B"},
		{"dev", "--memory 255MiB", "", "a node needs at least 256MiB of memory"},
		{"dev", "", "TRESTLE_MEMORY=512", "TRESTLE_MEMORY: "},
		{"serve", "", "TRESTLE_MEMORY=64MiB", "a node needs at least 256MiB of memory"},
		{"serve", "--scrub-rate 64", "", "--scrub-rate must be at least 16KiB"},
		{"serve", "--scrub-every 10ms", "", "--scrub-every must be at least 1s"},
		{"serve", "--data=", "", "--data or TRESTLE_DATA"},
		{"serve", "--router-only", "", "holds no data"},
		{"serve", "--data=", "TRESTLE_ROUTER_ONLY=true", "needs other nodes"},
		{"serve", "", "TRESTLE_ZONE=\x1b[2J", "printable text"},
		{"serve", "", "TRESTLE_SPLIT_SIZE=1KiB", "--split-size must be at least"},
		{"serve", "", "TRESTLE_SPLIT_LOAD=0", "--split-load must be at least 1"},
		{"serve", "", "TRESTLE_SNAPSHOT_RATE=64", "--snapshot-rate must be at least"},
		{"serve", "", "TRESTLE_DEAD_AFTER=10ms", "--dead-after must be at least 2s"},
		{"serve", "", "TRESTLE_CLUSTER_SECRET=", "the cluster secret is missing"},
		{"serve", "", "TRESTLE_CLUSTER_SECRET=hunter2", "too short"},
		{"serve", "--cluster-secret-file absent", "", "read the cluster secret: open absent"},
		{"serve", "--cluster-secret x", "", "unknown flag"},
		{"serve", "--host 0.0.0.0", "", "would serve plain text"},
		{"serve", "--host=", "", "would serve plain text"},
		{"serve", "", "TRESTLE_HOST=::", "would serve plain text"},
		{"serve", "--tls-cert x", "", "go together"},
		{"serve", "--tls-cert absent --tls-key absent", "", "load --tls-cert"},
		{"serve", "--trusted-proxies proxy", "", "neither an IP address nor a network"},
		{"serve", "--log-level loud", "", "want debug, info, warn or error"},
		{"serve", "", "TRESTLE_RAFT_LOG_SIZE=lots", "TRESTLE_RAFT_LOG_SIZE"},
		{"init", "--replicas 3", "", "--replicas is 3"},
		{"init", "--account Shop", "", "lower-case"},
		{"init", "--account " + tablepb.DevAccount, "", "is the development account"},
		{"init", "", "TRESTLE_ACCOUNT_KEY=" + tablepb.DevKey, "published"},
		{"init", "", "TRESTLE_ACCOUNT_KEY=c2hvcnQ=", "too short"},
		{"init", "", "TRESTLE_ACCOUNT_KEY=not base64", "must be base64"},
		{"init", "", "TRESTLE_CLUSTER_SECRET=hunter2", "too short"},
	} {
		sh := withSecret(t)
		if c.variable != "" {
			sh = sh.With(c.variable)
		}
		sh.Refuses(c.want, append(commands[c.command], strings.Fields(c.flags)...)...)
	}
	withSecret(t).Refuses("--join HOST:PORT", "init")
	withSecret(t).Refuses("does not name a node", "init", "--join", harness.Host, "--replicas", "1")
	harness.NewShell(t).Refuses("too short", "serve", "--data", data, "--port", port, "--cluster-secret-file", must.TempFile(t, "hunter2\n"))
	if entries, _ := os.ReadDir(dir); len(entries) > 0 {
		t.Errorf("the refused commands left %v", entries)
	}
}

func TestAnEmptyFlagIsNotTakenForItsDefault(t *testing.T) {
	t.Parallel()
	u, _ := newDataUser(t)
	u.prints("", "table", "create", "Kept")
	for _, command := range []string{
		"table delete Kept --yes --connection-string", "sas account --connection-string", "copy --from", "copy --to",
		"backup verify . --s3-endpoint", "backup verify . --identity", "account create shop --join " + harness.Host + ":" + freePort(t) + " --key-file",
	} {
		args := strings.Fields(command)
		u.Refuses(args[len(args)-1]+" is empty", append(args, "")...)
	}
	u.prints("NAME\nKept", "table", "list")
}

func TestBusyPort(t *testing.T) {
	port := harness.Ports(t)
	withBusy := func(offset int, args ...string) {
		t.Helper()
		listener, err := net.Listen("tcp", harness.Address(port+offset))
		must.OK(t, err)
		defer listener.Close()
		withSecret(t).Refuses(listener.Addr().String(), append(args, "--port", strconv.Itoa(port))...)
	}
	for offset := range 5 {
		withBusy(offset, "dev", "--in-memory")
	}
	withBusy(0, "serve", "--data", t.TempDir())
	withBusy(20, "dev", "--nodes", "3")
	if isListening(harness.Host, port) || isListening(harness.Host, port+10) {
		t.Error("the nodes that did start are still running")
	}
}

func TestUnfitDirectories(t *testing.T) {
	devData, serveData, foreign, port := t.TempDir(), t.TempDir(), t.TempDir(), freePort(t)
	refuse := func(want string, args ...string) {
		t.Helper()
		withSecret(t).Refuses(want, append(args, "--port", port)...)
	}
	dev, _ := startDev(t, "--data", devData, "--port", freePort(t))
	serve := startServe(t, withSecret(t), "--data", serveData, "--port", freePort(t))
	refuse("is locked", "dev", "--data", devData)
	refuse("is locked", "serve", "--data", serveData)
	dev.StopCleanly()
	serve.StopCleanly()

	refuse(`made by "trestle dev"`, "serve", "--data", devData)
	refuse(`made by "trestle dev"`, "serve", "--data", filepath.Join(devData, "node1"))
	refuse(`"trestle dev" will not use it`, "dev", "--data", serveData)
	refuse("made with --nodes 1", "dev", "--data", devData, "--nodes", "3")

	must.WriteFile(t, filepath.Join(foreign, "thesis.txt"), "")
	refuse("is not Trestle's", "dev", "--data", foreign)
	refuse("is not Trestle's", "serve", "--data", foreign)

	must.OK(t, os.RemoveAll(filepath.Join(devData, "node1", "store", "log")))
	refuse("is damaged (all that was in store/log is missing)", "dev", "--data", devData)

	must.WriteFile(t, filepath.Join(devData, "development.json"), `{"format": 999}`)
	must.WriteFile(t, filepath.Join(serveData, "identity.json"), `{"format": 999}`)
	refuse("newer than this build's", "dev", "--data", devData)
	refuse("newer than this build's", "serve", "--data", serveData)
}
