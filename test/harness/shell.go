package harness

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"trestle/test/internal/process"
	"trestle/test/must"
)

// commandTimeout allows for a command that moves a large table on a busy machine.
const commandTimeout = 5 * must.Timeout

// Shell runs the trestle command as a user does. A command sees none of the TRESTLE_ variables of the test's own process.
type Shell struct {
	// Binary is the command's path, or "" for the one built from this source.
	Binary string
	// Input is each command's standard input.
	Input string

	t   testing.TB
	env []string
}

// Env has variables for every shell. Only TestMain may set it.
var Env []string

// NewShell returns a shell with some variables, each as NAME=VALUE.
func NewShell(t testing.TB, env ...string) Shell { return Shell{t: t, env: slices.Concat(Env, env)} }

// With returns a shell with more variables, which override any of the same name.
func (s Shell) With(env ...string) Shell {
	s.env = slices.Concat(s.env, env)
	return s
}

// Command prepares a command.
func (s Shell) Command(args ...string) *exec.Cmd {
	s.t.Helper()
	if s.Binary == "" {
		s.Binary = Binary(s.t)
	}
	return s.command(args...)
}

func (s Shell) command(args ...string) *exec.Cmd {
	cmd := exec.Command(s.Binary, args...)
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "TRESTLE_") }), s.env...)
	if s.Input != "" {
		cmd.Stdin = strings.NewReader(s.Input)
	}
	cmd.SysProcAttr = process.EndWithParent()
	return cmd
}

// Start runs a command in the background.
func (s Shell) Start(args ...string) *Process {
	s.t.Helper()
	return Start(s.t, "trestle "+args[0], s.Command(args...))
}

// Result is how a command ended. Code is -1 if a signal ended it.
type Result struct {
	Code           int
	Stdout, Stderr string
}

func (r Result) String() string {
	return fmt.Sprintf("exit code %d, after printing:\n%s%s", r.Code, r.Stdout, r.Stderr)
}

// Err returns nil if the command succeeded.
func (r Result) Err() error {
	if r.Code != 0 {
		return fmt.Errorf("the command ended with %v", r)
	}
	return nil
}

// Try runs a command to its end, in an empty directory.
func (s Shell) Try(args ...string) Result {
	s.t.Helper()
	var stdout, stderr strings.Builder
	cmd := s.Command(args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.t.TempDir(), &stdout, &stderr
	must.OK(s.t, cmd.Start())
	defer time.AfterFunc(commandTimeout, func() { _ = cmd.Process.Kill() }).Stop()
	_ = cmd.Wait() // ProcessState keeps the result.
	return Result{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

// Exits runs a command that must end with the given code.
func (s Shell) Exits(code int, args ...string) Result {
	s.t.Helper()
	r := s.Try(args...)
	if r.Code != code {
		s.t.Fatalf("trestle %q: want exit code %d, got %v", args, code, r)
	}
	return r
}

// Run runs a command that must succeed, and returns its standard output without the final newline.
func (s Shell) Run(args ...string) string {
	s.t.Helper()
	return strings.TrimSuffix(s.Exits(0, args...).Stdout, "\n")
}

// Refuses runs a command that must fail with one line, on standard error, that holds want.
func (s Shell) Refuses(want string, args ...string) {
	s.t.Helper()
	r := s.Try(args...)
	if r.Code != 1 || r.Stdout != "" || !strings.HasPrefix(r.Stderr, "trestle: ") || !strings.Contains(r.Stderr, want) || strings.Count(r.Stderr, "\n") != 1 {
		s.t.Errorf("trestle %q: want exit code 1 and one line with %q, got %v", args, want, r)
	}
}

// JSON runs a command with --json, and decodes its output.
func JSON[T any](s Shell, args ...string) (result T) {
	s.t.Helper()
	must.OK(s.t, json.Unmarshal([]byte(s.Run(append(args, "--json")...)), &result))
	return result
}

// Output runs any program, which must succeed, and returns its standard output.
func Output(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s%s", cmd, err, stdout, &stderr)
	}
	return string(stdout)
}
