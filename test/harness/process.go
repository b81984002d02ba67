package harness

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"trestle/test/internal/process"
	"trestle/test/must"
)

const shownLogLines = 100

// Process is one run of a command. Its methods belong on the test's own goroutine.
type Process struct {
	*process.Process
	// Quiet keeps the output out of a failed test's log, but for a crash.
	Quiet bool

	t    testing.TB
	name string
}

var crashReport = regexp.MustCompile(`(?m)^(panic: |fatal error: |WARNING: DATA RACE)`)

// Start runs cmd, with both of its outputs going to its Log. The test fails if the process panics or has a data race.
func Start(t testing.TB, name string, cmd *exec.Cmd) *Process {
	t.Helper()
	started, err := process.Start(cmd, filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatalf("start %s: %v", name, err)
	}
	p := &Process{Process: started, t: t, name: name}
	t.Cleanup(p.finish)
	return p
}

func (p *Process) finish() {
	p.Kill()
	log := p.Log()
	if at := crashReport.FindStringIndex(log); at != nil {
		lines := strings.Split(log[at[0]:], "\n")
		p.t.Errorf("%s crashed:\n%s", p.name, strings.Join(lines[:min(len(lines), shownLogLines)], "\n"))
		log = log[:at[0]]
	}
	if p.t.Failed() && !p.Quiet {
		lines := strings.Split(log, "\n")
		p.t.Logf("the end of the output of %s:\n%s", p.name, strings.Join(lines[max(0, len(lines)-shownLogLines):], "\n"))
	}
}

// Wait waits for the process to end, and returns its exit code, which is -1 if a signal ended it.
func (p *Process) Wait() int {
	p.t.Helper()
	if !p.EndsInTime() {
		p.t.Fatalf("waited %v for %s to exit", must.Timeout, p.name)
	}
	return p.Cmd.ProcessState.ExitCode()
}

// Signal sends a signal to the process, which must be running.
func (p *Process) Signal(signal os.Signal) {
	p.t.Helper()
	if err := p.Cmd.Process.Signal(signal); err != nil && p.Exited() {
		p.t.Fatalf("signal %s: it has ended with %v", p.name, p.Cmd.ProcessState)
	} else if err != nil {
		p.t.Fatalf("signal %s: %v", p.name, err)
	}
}

// Stop asks the process to end with SIGTERM, or kills it on a system without that, and returns as Wait does.
func (p *Process) Stop() int {
	p.t.Helper()
	if !p.Terminate() {
		p.t.Fatalf("waited %v for %s to stop", must.Timeout, p.name)
	}
	return p.Wait()
}

// StopCleanly is Stop for a process that must then exit with 0.
func (p *Process) StopCleanly() {
	p.t.Helper()
	if code := p.Stop(); code != 0 && runtime.GOOS != "windows" {
		p.t.Errorf("after SIGTERM, %s exited with %d", p.name, code)
	}
}

// Eventually is must.Eventually, except that it fails at once if the process ends.
func (p *Process) Eventually(what string, check func() error) {
	p.t.Helper()
	must.Eventually(p.t, what, func() error {
		exited, err := p.Exited(), check()
		if exited && err != nil {
			p.t.Fatalf("%s ended (%v) during the wait for %s", p.name, p.Cmd.ProcessState, what)
		}
		return err
	})
}

// WaitForLog waits until the output matches a regular expression, and returns the first match and its groups.
func (p *Process) WaitForLog(pattern string) []string {
	p.t.Helper()
	match, err := p.Match(context.Background(), pattern)
	if err != nil {
		p.t.Fatalf("%s: %v", p.name, err)
	}
	return match
}

const connectionStringLine = `(?m)^(DefaultEndpointsProtocol=.*)\n`

// WaitForConnectionString returns the first one that the process prints.
func (p *Process) WaitForConnectionString() string {
	p.t.Helper()
	return p.WaitForLog(connectionStringLine)[1]
}
