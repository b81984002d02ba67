//go:build cities

// Package cities inserts real data through Azure's JavaScript SDK. Run it with "make test-cities".
package cities

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"trestle/test/harness"
	"trestle/test/must"
)

func TestMain(m *testing.M) { harness.Main(m) }

func TestCitiesSurviveTheDeathAndDamageOfANode(t *testing.T) {
	data := t.TempDir()
	dev := harness.StartDev(t, "--nodes", "3", "--data", data)
	dev.WaitForLog("Trestle is ready")
	const victim, victimLine = 1, `node 2: pid (\d+)`

	started, killedAt := time.Now(), 0
	var inserted, total int
	runScript(t, "insert", dev.Node(0), func(line string) {
		if _, err := fmt.Sscanf(line, "inserted %d of %d", &inserted, &total); err == nil && killedAt == 0 && inserted > total/3 {
			must.OK(t, dev.Child(victim).Kill())
			killedAt = inserted
			manifests, _ := filepath.Glob(filepath.Join(data, "node2", "store", "state", "MANIFEST-*"))
			harness.Flip.To(t, manifests[len(manifests)-1], 0.5)
		}
	})
	insertTime := time.Since(started)
	if killedAt == 0 || killedAt == total || inserted != total {
		t.Fatalf("%d of %d cities were inserted, and the node was killed at %d", inserted, total, killedAt)
	}

	// The node that died is started again and rebuilt, and is the one to read through.
	dev.WaitForLog(`starting as a new node.*state/MANIFEST-`)
	dev.WaitForLog(`(?s)` + victimLine + `.*` + victimLine)
	dev.Eventually("the killed node to be ready", dev.Node(victim).Ready)
	started = time.Now()
	var verdict string
	runScript(t, "verify", dev.Node(victim), func(line string) { verdict = line })
	if want := fmt.Sprintf("verified %d cities", total); verdict != want {
		t.Fatalf("the script said %q, want %q", verdict, want)
	}
	t.Logf("%d cities: inserted in %.1f s, with a node killed and damaged after %d; read back and compared in %.1f s",
		total, insertTime.Seconds(), killedAt, time.Since(started).Seconds())
}

// runScript runs a command of cities.js, and hands over each line of its output as it comes.
func runScript(t *testing.T, command string, e harness.Endpoint, onLine func(string)) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "node", "cities.js", command)
	cmd.Env = append(os.Environ(), "TRESTLE_CONNECTION_STRING="+e.ConnectionString())
	var complaints strings.Builder
	cmd.Stderr = &complaints
	output, err := cmd.StdoutPipe()
	must.OK(t, err)
	must.OK(t, cmd.Start())
	for lines := bufio.NewScanner(output); lines.Scan(); {
		onLine(lines.Text())
	}
	if err := cmd.Wait(); err != nil {
		t.Fatalf("cities.js %s: %v\n%.8000s", command, err, complaints.String())
	}
}
