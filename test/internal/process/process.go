// Package process runs servers as child processes, for the test harness and for the benchmarks.
package process

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"syscall"
	"time"

	"trestle/test/must"
)

// Process is one run of a command.
type Process struct {
	Cmd *exec.Cmd
	// Done is closed when the process has ended.
	Done chan struct{}

	logPath string
}

// Start runs cmd, with both of its outputs going to a new file.
func Start(cmd *exec.Cmd, logPath string) (*Process, error) {
	log, err := os.Create(logPath)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &Process{cmd, make(chan struct{}), logPath}
	go func() {
		_ = cmd.Wait() // ProcessState keeps the result.
		close(p.Done)
	}()
	return p, nil
}

// Pid returns the process's id.
func (p *Process) Pid() int { return p.Cmd.Process.Pid }

// Log returns all that the process has printed so far.
func (p *Process) Log() string { return string(must.Get(os.ReadFile(p.logPath))) }

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.Done:
		return true
	default:
		return false
	}
}

// Match waits until the output matches a regular expression, and returns the first match and its groups.
func (p *Process) Match(ctx context.Context, pattern string) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, must.Timeout)
	defer cancel()
	for expression := regexp.MustCompile(pattern); ; time.Sleep(must.PollInterval) {
		exited := p.Exited()
		switch match := expression.FindStringSubmatch(p.Log()); {
		case match != nil:
			return match, nil
		case exited:
			return nil, fmt.Errorf("the process ended (%v) without printing %s", p.Cmd.ProcessState, pattern)
		case ctx.Err() != nil:
			return nil, fmt.Errorf("wait for the process to print %s: %w", pattern, ctx.Err())
		}
	}
}

// Kill ends the process as kill -9 does, if it is running, and waits until it is gone.
func (p *Process) Kill() {
	_ = p.Cmd.Process.Kill() // It fails only if the process has ended already.
	<-p.Done
}

// Terminate sends SIGTERM and waits for the process to end. On a system without SIGTERM it kills the process.
// It also kills one that takes too long, and then returns false.
func (p *Process) Terminate() (inTime bool) {
	defer p.Kill()
	return p.Cmd.Process.Signal(syscall.SIGTERM) != nil || p.EndsInTime()
}

// EndsInTime waits for the process to end, for at most must.Timeout.
func (p *Process) EndsInTime() bool {
	select {
	case <-p.Done:
		return true
	case <-time.After(must.Timeout):
		return false
	}
}
