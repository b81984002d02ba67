//go:build cities

// Package cities loads real data through Azure's JavaScript SDK. Run it with "make test-cities".
package cities

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"trestle/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

func TestCitiesSurviveTheDeathAndDamageOfANode(t *testing.T) {
	data := t.TempDir()
	dev := harness.StartDev(t, "--nodes", "3", "--data", data)
	dev.WaitForLog("Trestle is ready")
	const victim, victimLine = 1, `node 2: pid (\d+)`

	started, killedAt := time.Now(), 0
	var loaded, total int
	runScript(t, "load", dev.Node(0), func(line string) {
		if _, err := fmt.Sscanf(line, "loaded %d of %d", &loaded, &total); err == nil && killedAt == 0 && loaded > total/3 {
			kill(t, dev.WaitForLog(victimLine)[1])
			killedAt = loaded
			manifests, _ := filepath.Glob(filepath.Join(data, "node2", "store", "state", "MANIFEST-*"))
			harness.Flip.To(t, manifests[len(manifests)-1], 0.5)
		}
	})
	loadTime := time.Since(started)
	if killedAt == 0 || killedAt == total || loaded != total {
		t.Fatalf("%d of %d cities were loaded, and the node was killed at %d", loaded, total, killedAt)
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
	t.Logf("%d cities: loaded in %.1f s, with a node killed and damaged after %d; read back and compared in %.1f s",
		total, loadTime.Seconds(), killedAt, time.Since(started).Seconds())
}

// runScript runs a command of cities.js, and hands over each line of its output as it comes.
func runScript(t *testing.T, command string, e harness.Endpoint, onLine func(string)) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "node", "cities.js", command)
	cmd.Env = append(os.Environ(), "TRESTLE_CONNECTION_STRING="+e.ConnectionString())
	var complaints strings.Builder
	cmd.Stderr = &complaints
	output, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	for lines := bufio.NewScanner(output); lines.Scan(); {
		onLine(lines.Text())
	}
	if err := cmd.Wait(); err != nil {
		t.Fatalf("cities.js %s: %v\n%.8000s", command, err, complaints.String())
	}
}

func kill(t *testing.T, pidText string) {
	t.Helper()
	pid, err := strconv.Atoi(pidText)
	if err != nil {
		t.Fatal(err)
	}
	process, err := os.FindProcess(pid)
	if err == nil {
		err = process.Kill()
	}
	if err != nil {
		t.Fatal(err)
	}
}
