// Package cli_test runs the trestle command as its users do.
package cli_test

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"

	"trestle/client"
	"trestle/server/secret"
	"trestle/test/harness"
	"trestle/test/must"
)

func TestMain(m *testing.M) { harness.Main(m) }

const connectionStringPattern = `(?m)^DefaultEndpointsProtocol=.*\n`

var secretEnv = []string{"TRESTLE_CLUSTER_SECRET=" + secret.Generate()}

func freePort(t *testing.T) string { return strconv.Itoa(harness.Ports(t)) }

func writeFile(t *testing.T, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	must.OK(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// run runs a command to its end, with its two outputs apart.
func run(t *testing.T, env []string, args ...string) (stdout, stderr string, err error) {
	t.Helper()
	var out, errOut bytes.Buffer
	cmd := harness.Command(t, env, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = t.TempDir(), &out, &errOut
	must.OK(t, cmd.Start())
	defer time.AfterFunc(must.Timeout, func() { _ = cmd.Process.Kill() }).Stop()
	err = cmd.Wait()
	return out.String(), errOut.String(), err
}

// wantRefusal runs a command that must fail with one line, on standard error, that holds want.
func wantRefusal(t *testing.T, want string, env []string, args ...string) {
	t.Helper()
	stdout, stderr, err := run(t, env, args...)
	exit, _ := errors.AsType[*exec.ExitError](err)
	if exit == nil || exit.ExitCode() != 1 || stdout != "" ||
		!strings.HasPrefix(stderr, "trestle: ") || !strings.Contains(stderr, want) || strings.Count(stderr, "\n") != 1 {
		t.Errorf("trestle %q: got %v, output %q and errors %q; want exit status 1 and one line with %q", args, err, stdout, stderr, want)
	}
}

// initialize runs "trestle init", and returns all that it prints on standard output.
func initialize(t *testing.T, env []string, args ...string) string {
	t.Helper()
	stdout, stderr, err := run(t, env, append([]string{"init"}, args...)...)
	if err != nil || strings.Count(stdout, "\n") != 1 {
		t.Fatalf("trestle init: got %v, output %q and errors %q", err, stdout, stderr)
	}
	return strings.TrimSpace(stdout)
}

// start runs a command in the background until its output matches a pattern, and returns the match.
func start(t *testing.T, pattern string, env []string, args ...string) (*harness.Process, string) {
	t.Helper()
	p := harness.Start(t, "trestle "+args[0], harness.Command(t, env, args...))
	t.Cleanup(func() { p.Stop() })
	return p, strings.TrimSpace(p.WaitForLog(pattern)[0])
}

func startDev(t *testing.T, flags ...string) (dev *harness.Process, connectionString string) {
	t.Helper()
	return start(t, connectionStringPattern, nil, append([]string{"dev"}, flags...)...)
}

func startServe(t *testing.T, env []string, flags ...string) *harness.Process {
	t.Helper()
	p, _ := start(t, "msg=listening", env, append([]string{"serve"}, flags...)...)
	return p
}

func wantCleanStop(t *testing.T, p *harness.Process) {
	t.Helper()
	if code := p.Stop(); code != 0 && os.PathSeparator == '/' { // Windows has no SIGTERM.
		t.Errorf("the exit code after SIGTERM is %d", code)
	}
}

// azureTable returns the official SDK's client of the tests' table. It never retries.
func azureTable(t *testing.T, connectionString string, transport policy.Transporter) *aztables.Client {
	t.Helper()
	options := azcore.ClientOptions{Transport: transport, Retry: policy.RetryOptions{MaxRetries: -1}}
	service, err := aztables.NewServiceClientFromConnectionString(connectionString, &aztables.ClientOptions{ClientOptions: options})
	must.OK(t, err)
	return service.NewClient("notes")
}

const note = `{"PartitionKey": "p", "RowKey": "r", "Text": "kept"}`

// writeNote makes a table with one entity, over REST.
func writeNote(t *testing.T, connectionString string, transport policy.Transporter) {
	t.Helper()
	table := azureTable(t, connectionString, transport)
	_, err := table.CreateTable(t.Context(), nil)
	must.OK(t, err)
	_, err = table.AddEntity(t.Context(), []byte(note), nil)
	must.OK(t, err)
}

// wantNote reads that entity back, over gRPC.
func wantNote(t *testing.T, connectionString string, options ...client.Option) {
	t.Helper()
	c, err := client.New(connectionString, options...)
	must.OK(t, err)
	defer c.Close()
	e, err := c.Table("notes").Get(t.Context(), "p", "r")
	if err != nil || e.Get("Text") != "kept" {
		t.Fatalf("read %v and %v, want the note", e, err)
	}
}

func isListening(host string, port int) bool {
	conn, err := net.DialTimeout("tcp", net.JoinHostPort(host, strconv.Itoa(port)), must.Timeout)
	return err == nil && conn.Close() == nil
}

func waitUntilClosed(t *testing.T, ports ...int) {
	t.Helper()
	must.Eventually(t, "the ports to close", func() error {
		for _, port := range ports {
			if isListening(harness.Host, port) {
				return fmt.Errorf("%d is open", port)
			}
		}
		return nil
	})
}

// wantHosts checks which of two loopback addresses each of a node's five ports is on.
func wantHosts(t *testing.T, port int, hosts [5]string) {
	t.Helper()
	for offset, want := range hosts {
		for _, host := range []string{harness.Host, otherHost} {
			if got := isListening(host, port+offset); got != (host == want) {
				t.Errorf("port +%d should be on %s, but listening on %s is %v", offset, want, host, got)
			}
		}
	}
}

const otherHost = "127.0.0.2"

func needOtherHost(t *testing.T) {
	t.Helper()
	listener, err := net.Listen("tcp", otherHost+":0")
	if err != nil {
		t.Skipf("this system has only one loopback address: %v", err)
	}
	must.OK(t, listener.Close())
}
