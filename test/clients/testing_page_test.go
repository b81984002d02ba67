//go:build clients

package clients

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"trestle/test/harness"
	"trestle/test/must"
)

func TestTheManualsPytestFixture(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	must.OK(t, os.Symlink(harness.Binary(t), filepath.Join(dir, "trestle")))
	file := must.WriteFile(t, filepath.Join(dir, "test_orders.py"), docBlock(t, "docs/testing.md", "pytest", "python"))
	cmd := exec.CommandContext(t.Context(), python, "-m", "pytest", file)
	cmd.Env = append(confinedEnvironment(t), "PATH="+dir)
	must.Contain(t, harness.Output(t, cmd), "1 passed")
}

// This runs the service's command and health check with no container, so on loopback and a port of its own.
func TestTheManualsComposeFile(t *testing.T) {
	t.Parallel()
	seed, port := t.TempDir(), strconv.Itoa(harness.Ports(t))
	must.WriteFile(t, filepath.Join(seed, "Orders.csv"), "PartitionKey,RowKey\nacme,1\n")
	compose := strings.NewReplacer("0.0.0.0", harness.Host, " /seed", " "+seed, "trestle:10002", harness.Host+":"+port).
		Replace(docBlock(t, "docs/testing.md", "Docker Compose", "yaml"))
	find := func(pattern string) string { return regexp.MustCompile(pattern).FindStringSubmatch(compose)[1] }
	arguments := func(pattern string) []string { return append(strings.Split(find(pattern), ", "), "--port", port) }

	sh := harness.NewShell(t)
	dev := sh.Start(arguments(`command: \[(.*)\]`)...)
	dev.Eventually("the health check to pass", func() error { return sh.Try(arguments(`test: \[CMD, /trestle, (.*)\]`)...).Err() })
	must.OK(t, must.ErrorOf(harness.Connect(t, find(`TABLES: (.*)`)).Table("Orders").Get(t.Context(), "acme", "1")))
	dev.StopCleanly()
}
