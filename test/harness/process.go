package harness

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"trestle/test/must"
)

const shownLogLines = 100

// Process is one run of a command. Its methods belong on the test's own goroutine.
type Process struct {
	// Quiet keeps the output out of a failed test's log, but for a crash.
	Quiet bool

	t       testing.TB
	name    string
	cmd     *exec.Cmd
	logPath string
	exited  chan struct{}
}

var crashReport = regexp.MustCompile(`(?m)^(panic: |fatal error: |WARNING: DATA RACE)`)

// Start runs cmd, with both of its outputs going to its Log. The test fails if the process panics or has a data race.
func Start(t testing.TB, name string, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{t: t, name: name, cmd: cmd, logPath: filepath.Join(t.TempDir(), "log"), exited: make(chan struct{})}
	log, err := os.Create(p.logPath)
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		t.Fatalf("start %s: %v", name, err)
	}
	go func() {
		_ = cmd.Wait() // ProcessState keeps the result.
		close(p.exited)
	}()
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

// Pid returns the process's id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Log returns all that the process has printed so far.
func (p *Process) Log() string {
	log, err := os.ReadFile(p.logPath)
	if err != nil {
		p.t.Errorf("read the output of %s: %v", p.name, err)
	}
	return string(log)
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Wait waits for the process to end, and returns its exit code, which is -1 if a signal ended it.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(must.Timeout):
		p.t.Fatalf("waited %v for %s to exit", must.Timeout, p.name)
	}
	return p.cmd.ProcessState.ExitCode()
}

// Signal sends a signal to the process, which must be running.
func (p *Process) Signal(signal os.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(signal); err != nil {
		p.t.Fatalf("signal %s: %v", p.name, err)
	}
}

// Kill ends the process as kill -9 does, if it is running, and waits until it is gone.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // It fails only if the process has ended already.
	<-p.exited
}

// Stop asks the process to end with SIGTERM, or kills it on a system without that, and returns as Wait does.
func (p *Process) Stop() int {
	p.t.Helper()
	if err := p.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		p.Kill()
	}
	return p.Wait()
}

// Eventually is must.Eventually, except that it fails at once if the process ends.
func (p *Process) Eventually(what string, check func() error) {
	p.t.Helper()
	must.Eventually(p.t, what, func() error {
		exited, err := p.Exited(), check()
		if exited && err != nil {
			p.t.Fatalf("%s ended (%v) during the wait for %s", p.name, p.cmd.ProcessState, what)
		}
		return err
	})
}

// WaitForLog waits until the output matches a regular expression, and returns the first match and its groups.
func (p *Process) WaitForLog(pattern string) (match []string) {
	p.t.Helper()
	expression := regexp.MustCompile(pattern)
	p.Eventually(p.name+" to print "+pattern, func() error {
		if match = expression.FindStringSubmatch(p.Log()); match == nil {
			return errors.New("it has not")
		}
		return nil
	})
	return match
}
