// Package copying runs "trestle copy" between real servers. The tests against Azurite need Node.js,
// so they have the build tag "azurite" and run with "make test-azurite".
package copying

import (
	"cmp"
	"net/url"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"

	"trestle/client"
	"trestle/test/harness"
	"trestle/test/must"
)

func TestMain(m *testing.M) { harness.Main(m) }

// node is a development server. Tests fill and read it over gRPC, which a copy doesn't use.
type node struct {
	harness.Endpoint
	*client.Client
}

func startNode(t testing.TB, flags ...string) node {
	t.Helper()
	if len(flags) == 0 {
		flags = []string{"--in-memory"}
	}
	return connect(t, harness.StartDev(t, flags...).Endpoint)
}

func connect(t testing.TB, e harness.Endpoint) node { return node{e, harness.Client(t, e)} }

// sas returns a connection string with a signature that "trestle sas" makes from args.
func sas(t *testing.T, e harness.Endpoint, args ...string) string {
	t.Helper()
	token, err := harness.Command(t, nil, append([]string{"sas", "--connection-string", e.ConnectionString()}, args...)...).Output()
	must.OK(t, err)
	// With an AccountName, some clients would ignore the endpoint.
	return "AccountName=" + e.Account + ";TableEndpoint=" + e.REST() + ";SharedAccessSignature=" + strings.TrimSpace(string(token))
}

func azureTable(t *testing.T, e harness.Endpoint, table string) *aztables.Client {
	t.Helper()
	key, err := aztables.NewSharedKeyCredential(e.Account, e.Key)
	must.OK(t, err)
	c, err := aztables.NewClientWithSharedKey(e.REST()+"/"+table, key, nil)
	must.OK(t, err)
	return c
}

// copier runs copies from one account to another, which share their checkpoints.
type copier struct {
	t                     testing.TB
	from, to, checkpoints string
}

func newCopier(t testing.TB, from, to string) copier { return copier{t, from, to, t.TempDir()} }

func (c copier) command(args ...string) *exec.Cmd {
	c.t.Helper()
	for _, text := range []string{c.from, c.to} {
		account, err := client.ParseAccount(text)
		must.OK(c.t, err)
		if endpoint, err := url.Parse(account.TableEndpoint); err != nil || endpoint.Hostname() != harness.Host {
			c.t.Fatalf("%v is not on this machine", account)
		}
	}
	env := []string{"TRESTLE_COPY_FROM=" + c.from, "TRESTLE_COPY_TO=" + c.to}
	return harness.Command(c.t, env, append([]string{"copy", "--checkpoints", c.checkpoints}, args...)...)
}

type outcome struct {
	t              testing.TB
	stdout, stderr string
}

// run fails the test unless the command exits with the code, and keeps the credentials to itself.
func (c copier) run(code int, args ...string) outcome {
	c.t.Helper()
	var stdout, stderr strings.Builder
	cmd := c.command(args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	must.OK(c.t, cmd.Start())
	defer time.AfterFunc(5*must.Timeout, func() { _ = cmd.Process.Kill() }).Stop()
	err := cmd.Wait()
	if cmd.ProcessState.ExitCode() != code {
		c.t.Fatalf("copy %q ended with %v, want exit status %d; it printed:\n%s%s", args, err, code, &stdout, &stderr)
	}
	c.wantNoSecret(stdout.String() + stderr.String())
	return outcome{c.t, stdout.String(), stderr.String()}
}

func (c copier) wantNoSecret(text string) {
	c.t.Helper()
	for _, connection := range []string{c.from, c.to} {
		_, key, _ := strings.Cut(connection, "AccountKey=")
		_, signature, _ := strings.Cut(connection, "sig=")
		secret := cmp.Or(key, signature)[:24]
		unescaped, _ := url.PathUnescape(secret) // It is empty if the cut fell inside an escape.
		if strings.Contains(text, secret) || unescaped != "" && strings.Contains(text, unescaped) {
			c.t.Errorf("a credential is in %q", text)
		}
	}
}

func (o outcome) says(wanted ...string) outcome {
	o.t.Helper()
	for _, want := range wanted {
		if !strings.Contains(o.stderr, want) {
			o.t.Errorf("want %q in:\n%s", want, o.stderr)
		}
	}
	return o
}
